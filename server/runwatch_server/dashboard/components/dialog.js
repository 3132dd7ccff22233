import { refresh } from "../hooks/use-poll.js";
import { route } from "../lib/router.js";
import { Store, useStore } from "../lib/store.js";
import { html, useLayoutEffect, useRef, useState } from "../lib/ui.js";
import { Field, submitted } from "./field.js";
import { Problem } from "./problem.js";
import { notify } from "./toast.js";

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {Children} [body]
 * @property {import("./field.js").FieldProps[]} [fields]
 * @property {string} confirm The button that does it.
 * @property {boolean} [danger]
 * @property {(values: Record<string, string>, report: (progress: string) => void) => Promise<string>} run
 *   Gives what to say afterwards. If it throws, the dialog stays, and it may be run again.
 */

const asked = new Store(/** @type {Question | undefined} */ (undefined));
route.subscribe(() => asked.set(undefined));

/** @param {Question} question */
export const ask = (question) => asked.set(question);

export function Dialog() {
  const question = useStore(asked);
  const element = useRef(/** @type {HTMLDialogElement | null} */ (null));
  const [state, setState] = useState(/** @type {{busy?: string, error?: Error}} */ ({}));
  useLayoutEffect(() => {
    setState({});
    if (question) element.current?.showModal();
    else element.current?.close();
  }, [question]);

  /** @param {SubmitEvent} event */
  async function submit(event) {
    const values = submitted(event);
    if (!question || state.busy) return;
    /** Closing the dialog stops long work before its next step. @param {string} busy */
    function report(busy) {
      if (asked.value !== question) throw new Error(`Stopped before ${busy}.`);
      setState({ busy });
    }
    setState({ busy: "Working…" });
    try {
      notify(await question.run(values, report));
      if (asked.value === question) close();
    } catch (caught) {
      const error = /** @type {Error} */ (caught);
      if (asked.value === question) setState({ error });
      else notify(error.message);
    }
    refresh();
  }

  const close = () => asked.set(undefined);
  return html`<dialog ref=${element} aria-labelledby="question" onCancel=${close} onClose=${() => element.current?.open || close()}>
    ${
      question &&
      html`<form onSubmit=${submit}>
      <h2 id="question">${question.title}</h2>
      ${question.body && html`<div class="dialog-body">${question.body}</div>`}
      ${question.fields?.map((field) => html`<${Field} ...${field} />`)}
      ${state.error && html`<${Problem} error=${state.error} advice="" />`}
      <footer>
        <button type="button" onClick=${close}>${state.busy ? "Close" : "Go back"}</button>
        <button class=${question.danger ? "danger solid" : "primary"} aria-disabled=${Boolean(state.busy)}>
          ${state.busy ?? question.confirm}
        </button>
      </footer>
    </form>`
    }
  </dialog>`;
}

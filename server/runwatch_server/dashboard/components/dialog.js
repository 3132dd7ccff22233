import { requireSamePerson } from "../api/client.js";
import { session, sessionSignal } from "../api/session.js";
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
const close = () => asked.set(undefined);
route.subscribe(close);
session.subscribe(close);

/** @param {Question} question */
export const ask = (question) => asked.set(question);

export function Dialog() {
  const question = useStore(asked);
  const element = useRef(/** @type {HTMLDialogElement | null} */ (null));
  const running = useRef(/** @type {Question | undefined} */ (undefined));
  const [state, setState] = useState(/** @type {{busy?: string, error?: Error}} */ ({}));
  useLayoutEffect(() => {
    setState({});
    const dialog = element.current;
    if (!question) dialog?.close();
    else if (!dialog?.open) dialog?.showModal();
    // A question that follows another starts at its first control, so a second Enter confirms nothing.
    else /** @type {HTMLElement} */ (dialog.querySelector("input, button")).focus();
  }, [question]);
  useLayoutEffect(() => {
    if (state.error) element.current?.lastElementChild?.scrollIntoView({ block: "end" });
  }, [state.error]);

  /** @param {SubmitEvent} event */
  async function submit(event) {
    const values = submitted(event);
    if (!question || asked.value !== question || running.current === question) return;
    running.current = question;
    const signedIn = sessionSignal();
    /** Closing the dialog stops long work before its next step. @param {string} busy */
    function report(busy) {
      if (asked.value !== question) throw new Error(`Stopped before ${busy}.`);
      setState({ busy });
    }
    setState({ busy: "Working…" });
    try {
      await requireSamePerson();
      const outcome = await question.run(values, report);
      signedIn.throwIfAborted();
      notify(outcome);
      if (asked.value === question) close();
    } catch (caught) {
      const error = /** @type {Error} */ (caught);
      if (asked.value === question) setState({ error });
      else if (!signedIn.aborted) notify(error.message);
    }
    if (running.current === question) running.current = undefined;
    refresh();
  }

  // Progress and errors appear beside and below the buttons, so that neither button ever moves.
  return html`<dialog ref=${element} aria-labelledby="question" onCancel=${close} onClose=${() => element.current?.open || close()}>
    ${
      question &&
      html`<form key=${question} onSubmit=${submit}>
      <h2 id="question">${question.title}</h2>
      ${question.body && html`<div class="dialog-body">${question.body}</div>`}
      ${question.fields?.map((field) => html`<${Field} ...${field} />`)}
      <footer>
        <span class="clip" aria-live="polite">${state.busy}</span>
        <button type="button" onClick=${close}>${state.busy ? "Close" : "Go back"}</button>
        <button class=${question.danger ? "danger solid" : "primary"} aria-disabled=${Boolean(state.busy)}>
          ${question.confirm}
        </button>
      </footer>
      ${state.error && html`<${Problem} error=${state.error} advice="" />`}
    </form>`
    }
  </dialog>`;
}

import { ApiError, call, list } from "../api/client.js";
import { go, groupHref, href, operationHref, route } from "../lib/router.js";
import { html, useEffect, useRef } from "../lib/ui.js";
import { submitted } from "./field.js";
import { Icon } from "./icon.js";
import { notify } from "./toast.js";

/** Where some text leads: to an operation, a group, or the work of that name. @param {string} text */
async function destination(text) {
  if (/^[\w.:-]{1,128}$/.test(text)) {
    if ((await list({ filter: { ids: [text] } }, 1)).operations.length) return operationHref(text);
    try {
      await call("Status/GetGroup", { groupId: text });
      return groupHref(text);
    } catch (error) {
      if (!(error instanceof ApiError && error.reason === "NOT_FOUND")) throw error;
    }
  }
  const { operations } = await list({ filter: { names: [text] } }, 1);
  if (operations.length) return href("operations", { name: text });
  throw new Error(
    `No operation, group or name in this scope is “${text}”. Enter all of it, in its own case.`,
  );
}

export function JumpBox() {
  const input = useRef(/** @type {HTMLInputElement | null} */ (null));
  useEffect(() => {
    const focus = (/** @type {KeyboardEvent} */ event) => {
      if (
        event.key !== "/" ||
        document.activeElement?.matches("input:not([type=checkbox]), select")
      )
        return;
      event.preventDefault();
      input.current?.focus();
    };
    addEventListener("keydown", focus);
    return () => removeEventListener("keydown", focus);
  }, []);

  /** @param {SubmitEvent} event */
  async function jump(event) {
    const { text } = submitted(event);
    const view = route.value;
    try {
      const link = text && (await destination(text));
      if (route.value !== view) return;
      if (link) go(link);
      input.current?.form?.reset();
    } catch (error) {
      if (route.value === view) notify(/** @type {Error} */ (error).message);
    }
  }

  return html`<form class="jump" role="search" onSubmit=${jump}>
    <${Icon} name="search" />
    <input ref=${input} name="text" aria-label="Jump to an id, group or name" placeholder="Jump to an id, group or name" autocomplete="off" autocapitalize="off" />
    <kbd aria-hidden="true">/</kbd>
  </form>`;
}

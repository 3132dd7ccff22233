import { html, useId } from "../lib/ui.js";

/**
 * @typedef {object} FieldProps
 * @property {string} name
 * @property {string} label
 * @property {string} [value] What it holds at first.
 * @property {string} [hint]
 * @property {string} [placeholder]
 * @property {"text" | "password" | "checkbox"} [type]
 * @property {boolean} [required]
 * @property {boolean} [autofocus]
 * @property {string[]} [suggestions]
 */

/** @param {FieldProps} props */
export function Field({ label, value, hint, suggestions, type = "text", ...input }) {
  const id = useId();
  return html`<div class="field field-${type}">
    <label for=${id}>${label}</label>
    <input id=${id} type=${type} defaultValue=${value} autocomplete="off" autocapitalize="off"
      aria-describedby=${hint && `${id}-hint`} list=${suggestions && `${id}-list`} ...${input} />
    ${hint && html`<small id="${id}-hint">${hint}</small>`}
    ${suggestions && html`<datalist id="${id}-list">${suggestions.map((each) => html`<option value=${each} />`)}</datalist>`}
  </div>`;
}

/** Stops a form's submission, and gives its values, trimmed. @param {Event} event */
export function submitted(event) {
  event.preventDefault();
  const data = new FormData(/** @type {HTMLFormElement} */ (event.currentTarget));
  return Object.fromEntries([...data].map(([name, value]) => [name, String(value).trim()]));
}

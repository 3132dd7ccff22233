import { html, useId } from "../lib/ui.js";

/** @param {{label: string, value: string, options: string[][], onChange: (value: string) => void}} props */
export function Select({ label, value, options, onChange }) {
  const id = useId();
  const change = (/** @type {{currentTarget: HTMLSelectElement}} */ event) =>
    onChange(event.currentTarget.value);
  return html`<div class="field">
    <label for=${id}>${label}</label>
    <select id=${id} value=${value} onChange=${change}>
      ${options.map(([key, text = key]) => html`<option key=${key} value=${key}>${text}</option>`)}
    </select>
  </div>`;
}

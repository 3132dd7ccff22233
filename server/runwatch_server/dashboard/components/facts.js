import { html } from "../lib/ui.js";

/** Pairs of a name and a value. Those without a value are left out. @param {{facts: [string, unknown][]}} props */
export function Facts({ facts }) {
  return html`<dl class="facts">
    ${facts.map(([name, value]) => (value ? html`<div><dt>${name}</dt><dd>${value}</dd></div>` : null))}
  </dl>`;
}

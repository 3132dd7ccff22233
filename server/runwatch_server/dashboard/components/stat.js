import { html } from "../lib/ui.js";

/** @param {{label: string, value?: Children, unit?: string, href?: string, children?: Children}} props */
export function Stat({ label, value, unit, href, children }) {
  return html`<${href ? "a" : "div"} class="stat" href=${href}>
    <span class="stat-label">${label}</span>
    <span class="stat-value"><span>${value ?? "–"}</span>${unit && html` <span class="unit">${unit}</span>`}</span>
    <span class="stat-note">${children}</span>
  <//>`;
}

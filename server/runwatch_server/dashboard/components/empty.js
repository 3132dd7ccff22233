import { html } from "../lib/ui.js";
import { Command } from "./command.js";

/** @param {{title: string, command?: string, children?: Children}} props */
export function Empty({ title, command, children }) {
  return html`<div class="empty">
    <strong>${title}</strong>
    ${children && html`<p>${children}</p>`}
    ${command && html`<${Command} text=${command} />`}
  </div>`;
}

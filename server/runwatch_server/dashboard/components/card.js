import { html } from "../lib/ui.js";

/** @param {{title: string, note?: Children, tools?: Children, holds?: boolean, kind?: string, children: Children}} props */
export function Card({ title, note, tools, holds, kind = "", children }) {
  return html`<section class="card ${kind}" aria-label=${title} data-holds=${holds ? "" : undefined}>
    <header>
      <h2>${title}</h2>
      ${note && html`<span class="note">${note}</span>`}
      ${tools && html`<div class="tools">${tools}</div>`}
    </header>
    ${children}
  </section>`;
}

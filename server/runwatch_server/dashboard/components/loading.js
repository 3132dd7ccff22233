import { html } from "../lib/ui.js";

export function Loading() {
  return html`<p class="loading" aria-busy="true">Loading…</p>`;
}

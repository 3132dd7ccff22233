import { html } from "../lib/ui.js";

/** @param {{fraction: number, label: string, tone?: string}} props */
export function Bar({ fraction, label, tone = "running" }) {
  const percent = Math.max(0, Math.min(1, fraction)) * 100;
  return html`<span class="bar tone-${tone}" role="progressbar" aria-label=${label} aria-valuenow=${Math.floor(percent)}>
    <span style=${{ width: `${percent}%` }}></span>
  </span>`;
}

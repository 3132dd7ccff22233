import { dollars, roundedDollars } from "../lib/money.js";
import { html } from "../lib/ui.js";

/** @param {{value: bigint}} props */
export function Money({ value }) {
  return html`<span class="money" title=${dollars(value, 6)}>${roundedDollars(value)}</span>`;
}

import { amount, dollars } from "../lib/money.js";
import { html } from "../lib/ui.js";

const LARGE = amount("100000");

/** Dollars, with what is finer than a cent in a fainter type. @param {{value: bigint}} props */
export function Money({ value }) {
  const places = value < LARGE ? 4 : 2;
  const text = dollars(value, places);
  const cents = text.length - places + 2;
  return html`<span class="money" title=${dollars(value, 6)}>
    ${text.slice(0, cents)}<span class="fine">${text.slice(cents)}</span>
  </span>`;
}

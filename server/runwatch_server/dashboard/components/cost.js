import { Money } from "./money.js";
import { points } from "../lib/money.js";
import { costOf, pointsOf } from "../lib/operation.js";
import { html } from "../lib/ui.js";

/** An operation's dollars, or its points if it has only those. @param {{operation: Operation, now: number}} props */
export function Cost({ operation, now }) {
  const cost = costOf(operation, now);
  if (cost) return html`<${Money} value=${cost} />`;
  if (!operation.generation) return html`<span class="faint">–</span>`;
  return html`<span class="money">${points(pointsOf(operation))} <span class="fine">pts</span></span>`;
}

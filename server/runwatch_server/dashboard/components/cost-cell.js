import { amount, roundedDollars } from "../lib/money.js";
import { costOf, rateText } from "../lib/operation.js";
import { html } from "../lib/ui.js";
import { Cost } from "./cost.js";

/** @param {{operation: Operation, now: number}} props */
export function CostCell({ operation, now }) {
  const own =
    amount(operation.tree?.costUsd) > 0n && `own ${roundedDollars(costOf(operation, now))}`;
  const note = [own, rateText(operation)].filter(Boolean).join(" · ");
  return html`<td class="col-cost number">
    <${Cost} operation=${operation} now=${now} />
    ${note && html`<small class="clip" title=${note}>${note}</small>`}
  </td>`;
}

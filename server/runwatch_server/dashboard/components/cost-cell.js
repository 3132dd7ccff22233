import { amount, dollars } from "../lib/money.js";
import { costOf } from "../lib/operation.js";
import { html } from "../lib/ui.js";
import { Cost } from "./cost.js";

/** @param {{operation: Operation, now: number}} props */
export function CostCell({ operation, now }) {
  return html`<td class="col-cost number">
    <${Cost} operation=${operation} now=${now} />
    ${amount(operation.tree?.costUsd) > 0n && html`<small class="clip">own ${dollars(costOf(operation, now), 4)}</small>`}
  </td>`;
}

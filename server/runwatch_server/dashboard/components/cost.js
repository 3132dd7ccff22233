import { Money } from "./money.js";
import { points, pointsUnit } from "../lib/money.js";
import { pointsOf } from "../lib/operation.js";
import { treeCostOf, treePointsOf } from "../lib/tree.js";
import { html } from "../lib/ui.js";

/**
 * The dollars of an operation and all below it, or the points if there are only those.
 * @param {{operation: Operation, now?: number, bare?: boolean}} props Bare is for a column of trees' totals, which need no mark.
 */
export function Cost({ operation, now, bare }) {
  const cost = treeCostOf(operation, now);
  const charged = bare || operation.tree ? treePointsOf(operation) : pointsOf(operation);
  if (!cost && !charged && !operation.generation) return html`<span class="faint">–</span>`;
  const figure = cost
    ? html`<${Money} value=${cost} />`
    : html`<span class="money">${points(charged)} <span class="fine">${pointsUnit(charged)}</span></span>`;
  if (bare || !operation.tree) return figure;
  return html`<span><span class="fine" title="With all that is below it">tree</span> ${figure}</span>`;
}

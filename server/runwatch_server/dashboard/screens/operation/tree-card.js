import { BudgetBar } from "../../components/budget-bar.js";
import { Card } from "../../components/card.js";
import { Money } from "../../components/money.js";
import { Stat } from "../../components/stat.js";
import { StateBar } from "../../components/state-bar.js";
import { count } from "../../lib/format.js";
import { amount, exactDollars, pointsText } from "../../lib/money.js";
import { stateLabel, STATES } from "../../lib/operation.js";
import { href } from "../../lib/router.js";
import {
  countIn,
  rootIdOf,
  sizeOf,
  treeCostOf,
  treePointsOf,
  unfinishedIn,
} from "../../lib/tree.js";
import { html } from "../../lib/ui.js";
import { rowsOf } from "../../lib/waterfall.js";
import { Waterfall } from "./waterfall.js";

/**
 * The tree that an operation is in, if it is in one.
 * @param {object} props
 * @param {Operation} props.operation
 * @param {import("../../api/live-tree.js").LiveTree} props.tree
 * @param {number} props.now
 */
export function TreeCard({ operation, tree, now }) {
  const [top] = tree.path;
  if (!top?.tree && !top?.parentId) return null;
  const all = html`<a href=${href("operations", { root: rootIdOf(top) })}>List the whole tree</a>`;
  const shown = rowsOf(tree).filter(({ omitted }) => !omitted).length;
  const note = [
    top.parentId && "Work above this part has been deleted, so the totals are of this part.",
    shown < sizeOf(top) && `Showing ${count(shown)} of ${count(sizeOf(top))}.`,
  ];
  return html`<${Card} title="Tree" kind="tree" note=${note.filter(Boolean).join(" ")} tools=${all}>
    ${top.tree && html`<${Totals} top=${top} />`}
    <${Waterfall} operation=${operation} tree=${tree} now=${now} />
  <//>`;
}

/** @param {{top: Operation}} props */
function Totals({ top }) {
  const [cost, charged, budget] = [treeCostOf(top), treePointsOf(top), top.policy?.budgetUsd];
  const states = STATES.filter((state) => countIn(top, [state])).map(
    (state) => `${count(countIn(top, [state]))} ${stateLabel(state).toLowerCase()}`,
  );
  const money = [
    budget ? `Budget ${exactDollars(budget)}` : "No budget for the whole",
    charged && `${pointsText(charged)}, before any later refunds`,
  ];
  return html`<div class="stats">
    <${Stat} label="Tree's progress" value=${count(sizeOf(top) - unfinishedIn(top))} unit="of ${count(sizeOf(top))} ended">
      <${StateBar} group=${top.tree} />${states.join(" · ")}
    <//>
    <${Stat} label="Tree's cost" value=${html`<${Money} value=${cost} />`}>
      ${budget && html`<${BudgetBar} used=${cost} budget=${amount(budget)} />`}${money.filter(Boolean).join(" · ")}
    <//>
  </div>`;
}

import { Bar } from "../../components/bar.js";
import { BudgetBar } from "../../components/budget-bar.js";
import { Money } from "../../components/money.js";
import { Stat } from "../../components/stat.js";
import { duration, label, word } from "../../lib/format.js";
import {
  amount,
  exactDollars,
  points,
  pointsText,
  pointsUnit,
  roundedDollars,
} from "../../lib/money.js";
import {
  costOf,
  isOver,
  machineUp,
  pointsOf,
  progressOf,
  queuedTimeOf,
  runtimeOf,
  stateOf,
} from "../../lib/operation.js";
import { treeCostOf, treePointsOf } from "../../lib/tree.js";
import { html } from "../../lib/ui.js";

/** @param {{operation: Operation, now: number}} props */
export function Figures({ operation, now }) {
  const { policy = {}, attempt = 1, done, generation, tree } = operation;
  const { fraction, text } = progressOf(operation) ?? {};
  const [cost, runtime] = [treeCostOf(operation, now), runtimeOf(operation, now)];
  const rate = machineUp(operation)?.costPerHour;
  const costLabel = tree ? "Cost with all below" : isOver(operation) ? "Cost" : "Cost so far";
  const costNotes = [
    tree && `Its own: ${roundedDollars(costOf(operation, now))}`,
    tree && treePointsOf(operation) && `${pointsText(treePointsOf(operation))} in all`,
    policy.budgetUsd && `Budget ${exactDollars(policy.budgetUsd)}`,
    rate && `${exactDollars(rate)} an hour`,
    operation.lateSpendUsd && `${exactDollars(operation.lateSpendUsd)} reported late`,
  ];
  const settlement = generation?.settlement;
  const limit =
    policy.maxRuntime && `At most ${duration(parseFloat(policy.maxRuntime) * 1000)} an attempt`;
  const queued = queuedTimeOf(operation, now);
  const timeNotes = [
    queued && `${duration(queued)} queued`,
    limit || (runtime === undefined ? "Not begun" : "No time limit"),
  ];
  const retries = (policy.maxAttempts ?? 1) - attempt;

  return html`<div class="stats">
    <${Stat} label="Progress" value=${fraction === undefined ? text : `${Math.floor(fraction * 100)}%`}>
      ${
        fraction === undefined
          ? text
            ? "No total was given"
            : "None reported"
          : html`<${Bar} fraction=${fraction} tone=${stateOf(operation)} label="Progress" />${text}`
      }
    <//>
    ${
      settlement && !costOf(operation, now) && !policy.budgetUsd
        ? html`<${Stat} label="Charged" value=${points(pointsOf(operation))} unit=${pointsUnit(pointsOf(operation))}>
          ${amount(settlement.refundedLaterPoints) ? `After a refund of ${points(amount(settlement.refundedLaterPoints))}` : label(word(settlement.status, "SETTLEMENT_STATUS"))}
        <//>`
        : html`<${Stat} label=${costLabel} value=${html`<${Money} value=${cost} />`}>
          ${policy.budgetUsd && html`<${BudgetBar} used=${cost} budget=${amount(policy.budgetUsd)} />`}
          ${costNotes.filter(Boolean).join(" · ") || (operation.parentId ? "No budget of its own" : "No budget")}
        <//>`
    }
    <${Stat} label="Time running" value=${runtime === undefined ? undefined : duration(runtime)}>
      ${timeNotes.filter(Boolean).join(" · ")}
    <//>
    <${Stat} label="Attempt" value=${attempt} unit="of ${policy.maxAttempts ?? 1}">
      ${done ? "" : retries ? `${retries} more if this one fails` : "No retry if it fails"}
    <//>
  </div>`;
}

import { Bar } from "../../components/bar.js";
import { BudgetBar } from "../../components/budget-bar.js";
import { Stat } from "../../components/stat.js";
import { groupProgress, StateBar } from "../../components/state-bar.js";
import { count, moment } from "../../lib/format.js";
import { isPaused, spentBy } from "../../lib/group.js";
import { amount, exactDollars, pointsText, roundedDollars } from "../../lib/money.js";
import { html } from "../../lib/ui.js";
import { byWhom } from "../../lib/wording.js";

/** @param {{group: Group}} props */
export function GroupFigures({ group }) {
  const { counts = {}, limits = {}, active = 0, superseded } = group;
  const { ended, total } = groupProgress(group);
  const { maxParallel, budgetUsd } = limits;
  const used = spentBy(group);
  const left = amount(budgetUsd) - used;
  const charged = amount(group.netChargedPoints);
  const failed = (counts.failed ?? 0) + (counts.timed_out ?? 0);
  const deleted = Object.values(group.deleted ?? {}).reduce((all, some) => all + some, 0);
  const outcomes = [
    `${count(counts.succeeded)} succeeded`,
    failed && `${count(failed)} failed`,
    superseded && `${count(superseded)} rerun`,
    deleted && `${count(deleted)} deleted`,
  ];
  const slots = [
    isPaused(group) ? "Paused" : !maxParallel && "No limit",
    `${count(counts.queued)} waiting`,
  ];
  const money = [
    budgetUsd
      ? left > 0n
        ? `${roundedDollars(left)} left`
        : "Raise it to let waiting members start"
      : "No budget",
    charged && `${pointsText(charged)} charged`,
  ];
  return html`<div class="stats three">
    <${Stat} label="Progress" value=${count(ended)} unit="of ${count(total)} ended">
      <${StateBar} group=${group} />${outcomes.filter(Boolean).join(" · ")}
    <//>
    <${Stat} label="Slots in use" value=${count(active)} unit=${maxParallel ? `of ${count(maxParallel)}` : ""}>
      ${maxParallel ? html`<${Bar} fraction=${active / maxParallel} label="Slots in use" />` : ""}${slots.filter(Boolean).join(" · ")}
    <//>
    <${Stat} label=${budgetUsd ? "Budget used" : "Cost"} value=${roundedDollars(used)} unit=${budgetUsd && `of ${exactDollars(budgetUsd)}`}>
      ${budgetUsd && html`<${BudgetBar} used=${used} budget=${amount(budgetUsd)} />`}${money.filter(Boolean).join(" · ")}
    <//>
  </div>
  ${group.changedAt && html`<p class="faint">Limits last changed ${moment(group.changedAt)}${byWhom(group.changedBy, group.changedOnBehalfOf)}.</p>`}`;
}

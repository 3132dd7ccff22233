import { Activity } from "../../components/activity.js";
import { Cost } from "../../components/cost.js";
import { OperationLink } from "../../components/operation-link.js";
import { StateBadge } from "../../components/state-badge.js";
import { duration } from "../../lib/format.js";
import { rateText, runtimeOf, stateOf } from "../../lib/operation.js";
import { html } from "../../lib/ui.js";

/** @param {{operation: Operation, now: number}} props */
export function RunningRow({ operation, now }) {
  return html`<li class="running-row">
    <${StateBadge} state=${stateOf(operation)} compact />
    <${OperationLink} operation=${operation} />
    <${Activity} operation=${operation} now=${now} />
    <span class="figures">
      <${Cost} operation=${operation} now=${now} />
      <small>${[rateText(operation), duration(runtimeOf(operation, now) ?? 0)].filter(Boolean).join(" · ")}</small>
    </span>
  </li>`;
}

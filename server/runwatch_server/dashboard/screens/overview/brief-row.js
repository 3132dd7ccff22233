import { ChildMark } from "../../components/child-mark.js";
import { Cost } from "../../components/cost.js";
import { Reason } from "../../components/reason.js";
import { StateBadge } from "../../components/state-badge.js";
import { Time } from "../../components/time.js";
import { briefReason } from "../../lib/explain.js";
import { stateOf, titleOf } from "../../lib/operation.js";
import { operationHref } from "../../lib/router.js";
import { treeCostOf } from "../../lib/tree.js";
import { html } from "../../lib/ui.js";

/** An operation and the reason for its state. @param {{operation: Operation, now: number, supply?: import("../../lib/shortage.js").Supply}} props */
export function BriefRow({ operation, now, supply }) {
  const reason = briefReason(operation, now, supply);
  return html`<li class="brief-row">
    <${StateBadge} state=${stateOf(operation)} compact />
    <span class="two-lines">
      <a class="operation-link" href=${operationHref(operation.id)}>
        <span class="clip"><${ChildMark} operation=${operation} /><strong>${titleOf(operation)}</strong> <span class="id">${operation.id}</span></span>
      </a>
      <span class="clip reason" title=${reason}><${Reason} operation=${operation} text=${reason} /></span>
    </span>
    <span class="figures">
      ${treeCostOf(operation, now) > 0n && html`<${Cost} operation=${operation} now=${now} />`}
      <small><${Time} at=${operation.stateChangedAt ?? operation.createdAt} /></small>
    </span>
  </li>`;
}

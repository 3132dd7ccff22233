import { can } from "../api/session.js";
import { duration, moment, shortMoment } from "../lib/format.js";
import { pendingApproval, runtimeOf, stateOf } from "../lib/operation.js";
import { groupHref } from "../lib/router.js";
import { html } from "../lib/ui.js";
import { Activity } from "./activity.js";
import { CostCell } from "./cost-cell.js";
import { DecisionButtons } from "./decision-buttons.js";
import { OperationLink } from "./operation-link.js";
import { StateBadge } from "./state-badge.js";
import { Time } from "./time.js";

/** @param {{operation: Operation, now: number, supply?: import("../lib/shortage.js").Supply, by: "createdAt" | "endedAt", selected: boolean, onSelect?: () => void}} props */
export function OperationRow({ operation, now, supply, by, selected, onSelect }) {
  const runtime = runtimeOf(operation, now);
  const { id, groupId, endedAt } = operation;
  const ended =
    by === "endedAt" &&
    endedAt &&
    html`<time class="ended" datetime=${endedAt} title=${moment(endedAt)}>${shortMoment(endedAt)}</time>`;
  return html`<tr class=${selected ? "selected" : ""}>
    ${onSelect && html`<td class="pick"><input type="checkbox" aria-label="Select ${id}" checked=${selected} onChange=${onSelect} /></td>`}
    <td class="col-name"><${OperationLink} operation=${operation} /></td>
    <td class="col-state">
      <${StateBadge} state=${stateOf(operation)} />
      ${pendingApproval(operation) && can("approve") && html`<span class="decision"><${DecisionButtons} operation=${operation} /></span>`}
      ${ended && html`<small class="narrow-only">${ended}</small>`}
    </td>
    <td class="col-activity"><${Activity} operation=${operation} now=${now} supply=${supply} /></td>
    <td class="col-group">${groupId && html`<a class="clip quiet" href=${groupHref(groupId)}>${groupId}</a>`}</td>
    <td class="col-created number">${ended || html`<${Time} at=${operation.createdAt} />`}</td>
    <td class="col-runtime number">${runtime === undefined ? "–" : duration(runtime)}</td>
    <${CostCell} operation=${operation} now=${now} />
  </tr>`;
}

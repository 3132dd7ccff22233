import { can } from "../../api/session.js";
import { DecisionButtons } from "../../components/decision-buttons.js";
import { StateBadge } from "../../components/state-badge.js";
import { relative } from "../../lib/format.js";
import { pendingApproval, stateOf, titleOf } from "../../lib/operation.js";
import { operationHref } from "../../lib/router.js";
import { html } from "../../lib/ui.js";

/** @param {{operation: Operation, now: number}} props */
export function ApprovalRow({ operation, now }) {
  // A row that is held stays after it has been answered.
  const { prompt, key, requestedAt, expiresAt } = operation.run?.approvals?.at(-1) ?? {};
  const expiry = expiresAt ? ` · expires ${relative(expiresAt, now)}` : "";
  return html`<li class="approval-row">
    <${StateBadge} state=${stateOf(operation)} compact />
    <a class="operation-link" href=${operationHref(operation.id)}>
      <strong class="clip">${prompt || key}</strong>
      <span class="clip reason">${titleOf(operation)} <span class="id">${operation.id}</span> · asked ${relative(requestedAt, now)}${expiry}</span>
    </a>
    <span class="tools">
      ${
        pendingApproval(operation)
          ? can("approve") && html`<${DecisionButtons} operation=${operation} />`
          : html`<small>No longer waiting</small>`
      }
    </span>
  </li>`;
}

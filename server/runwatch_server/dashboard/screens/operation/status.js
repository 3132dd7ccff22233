import { askToCancel, askToRefund, canCancel, canRefund } from "../../actions/operations.js";
import { askToRerun, canRerun } from "../../actions/rerun.js";
import { can } from "../../api/session.js";
import { DecisionButtons } from "../../components/decision-buttons.js";
import { Icon } from "../../components/icon.js";
import { StateBadge } from "../../components/state-badge.js";
import { Time } from "../../components/time.js";
import { useClosedGroups } from "../../hooks/use-closed-groups.js";
import { useSupply } from "../../hooks/use-supply.js";
import { explain } from "../../lib/explain.js";
import { moment, plural } from "../../lib/format.js";
import { pendingApproval, stateOf } from "../../lib/operation.js";
import { silenceWarning } from "../../lib/silence.js";
import { unfinishedBelow } from "../../lib/tree.js";
import { html } from "../../lib/ui.js";

/** The state, the reason for it, and what to do next. @param {{operation: Operation, now: number}} props */
export function Status({ operation, now }) {
  const state = stateOf(operation);
  const { reason, next, link } = explain(operation, now, useSupply([operation], now));
  const silence = silenceWarning(operation);
  const closed = useClosedGroups(canRerun(operation) ? [operation] : [])(operation);
  const long = reason.length > 200;
  const { failure, job, done, windingDownUntil } = operation;
  const below = done ? unfinishedBelow(operation) : 0;
  return html`<section class="status tone-${state}" aria-label="Status">
    <div class="status-text">
      <p class="status-line">
        <span role="status"><${StateBadge} state=${state} /></span>
        <${Time} at=${operation.stateChangedAt ?? operation.createdAt} />
        ${failure && html`<code>${failure.code}${job?.exitCode ? ` ${job.exitCode}` : ""}</code>`}
      </p>
      <p class="status-reason ${long ? "long" : ""}" tabindex=${long ? 0 : undefined}>${reason}</p>
      ${silence && html`<p class="status-next"><strong class="silent">${silence}:</strong> It has made no report and no output.</p>`}
      ${windingDownUntil && html`<p class="status-next"><strong>Winding down:</strong> Its worker may take until ${moment(windingDownUntil)} to stop. Meanwhile it keeps any slot and locks.</p>`}
      ${below > 0 && html`<p class="status-next"><strong>Below it:</strong> ${plural(below, "operation has", "operations have")} not ended.</p>`}
      ${closed && html`<p class="status-next"><strong>No rerun:</strong> Its group is closed, and takes no new members.</p>`}
      ${next && !closed && html`<p class="status-next"><strong>Next:</strong> ${next} ${link && html`<a href=${link.href}>${link.text}</a>`}</p>`}
    </div>
    <div class="tools">
      ${canCancel(operation) && html`<button class="danger" onClick=${() => askToCancel([operation])}>${done ? "Cancel work below" : "Cancel"}</button>`}
      ${pendingApproval(operation) && can("approve") && html`<${DecisionButtons} operation=${operation} />`}
      ${canRefund(operation) && html`<button onClick=${() => askToRefund(operation)}>Refund</button>`}
      ${canRerun(operation) && html`<button class=${failure ? "primary" : ""} disabled=${closed} onClick=${() => askToRerun([operation])}><${Icon} name="rerun" />Rerun</button>`}
    </div>
  </section>`;
}

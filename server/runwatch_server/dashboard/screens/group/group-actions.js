import { askForLimits } from "../../actions/group-limits.js";
import { askToCancelGroup, askToPause, askToResume } from "../../actions/groups.js";
import { askToRerunFailures } from "../../actions/rerun.js";
import { can } from "../../api/session.js";
import { Icon } from "../../components/icon.js";
import { isPaused } from "../../lib/group.js";
import { html } from "../../lib/ui.js";

/** @param {{group: Group, idle: boolean}} props Idle: nothing below any member is unfinished. */
export function GroupActions({ group, idle }) {
  const { counts = {}, limits, done, closed } = group;
  const failures = Boolean(counts.failed || counts.timed_out);
  // Resuming, and pausing a group that has slots, override what another caller may have set.
  const pausable = can("cancel") || !(isPaused(group) || limits?.maxParallel);
  return html`<div class="tools">
    ${
      can("submit") &&
      html`
      ${failures && !closed && html`<button onClick=${() => askToRerunFailures(group)}><${Icon} name="rerun" />Rerun failures</button>`}
      <button onClick=${() => askForLimits(group)}>Change limits</button>
      ${
        pausable &&
        (isPaused(group)
          ? html`<button class="primary" onClick=${() => askToResume(group)}>Resume</button>`
          : !done && html`<button onClick=${() => askToPause(group)}>Pause</button>`)
      }`
    }
    ${can("cancel") && !(done && idle) && html`<button class="danger" onClick=${() => askToCancelGroup(group)}>Cancel group</button>`}
  </div>`;
}

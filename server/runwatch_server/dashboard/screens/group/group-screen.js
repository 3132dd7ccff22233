import { ApiError, call } from "../../api/client.js";
import { reachOfGroup } from "../../api/reach.js";
import { Empty } from "../../components/empty.js";
import { Loading } from "../../components/loading.js";
import { Problem } from "../../components/problem.js";
import { chosenStates, StateFilter } from "../../components/state-filter.js";
import { useHold } from "../../hooks/use-hold.js";
import { usePoll } from "../../hooks/use-poll.js";
import { useSelection } from "../../hooks/use-selection.js";
import { useTitle } from "../../hooks/use-title.js";
import { attempt, readStates } from "../../lib/filter.js";
import { isPaused } from "../../lib/group.js";
import { href, route } from "../../lib/router.js";
import { unfinishedIn } from "../../lib/tree.js";
import { html } from "../../lib/ui.js";
import { Curves } from "./curves.js";
import { GroupActions } from "./group-actions.js";
import { GroupFigures } from "./group-figures.js";
import { MemberTable } from "./member-table.js";
import { Plot } from "./plot.js";
import { useComparison } from "./use-comparison.js";

/** @param {Group} group */
function condition(group) {
  const { closed, budgetReachedAt, done } = group;
  if (closed) return "closed";
  if (budgetReachedAt) return "budget reached";
  if (isPaused(group)) return "paused";
  return done ? "done" : "";
}

/** @param {{id: string}} props */
export function GroupScreen({ id }) {
  useTitle(id);
  const selection = useSelection();
  const held = useHold() || selection.ids.size > 0;
  const states = chosenStates();
  const { value: wanted = [], mistake } = attempt(() => readStates(states));
  const { comparison, error: refusal } = useComparison({ groupId: id, states: wanted }, held);
  const { rows = [], page } = comparison ?? {};
  // A group that was not found exists once it has a member.
  const { value, error } = usePoll(
    (signal) => call("Status/GetGroup", { groupId: id }, signal),
    id,
    { wake: rows.length > 0 },
  );
  const group = value?.group;
  // A group's counts leave out the members' descendants, so members that are not shown are read once.
  const hidden = Boolean(
    group?.done && (states.length || route.value.query.has("page") || page?.next),
  );
  const reach = usePoll(
    async (signal) => (hidden ? reachOfGroup(id, signal) : undefined),
    [id, hidden],
    { settled: true },
  );
  const idle = !reach.value?.all && !rows.some(({ operation }) => unfinishedIn(operation));
  const reset = html`Correct it, or <a href=${href(`groups/${id}`)}>go to the default view</a>.`;
  const empty = page?.total
    ? html`<${Empty} title="There are no more members" />`
    : states.length
      ? html`<${Empty} title="No member is in that state" />`
      : group?.deleted
        ? html`<${Empty} title="Its members have been deleted" />`
        : html`<${Empty} title="No members yet" command="runwatch exec --group=${id} -- sleep 30">Work joins a group when it is created.<//>`;

  return html`<div class="heading titled">
      <nav class="crumbs" aria-label="Breadcrumb"><a href=${href("operations")}>Operations</a></nav>
      <h1 title=${id}>${id}</h1>
      <span class="tag">group</span>
      ${group && condition(group) && html`<span class="tag ${group.done ? "" : "warning"}">${condition(group)}</span>`}
      ${group && html`<${GroupActions} group=${group} idle=${idle} />`}
    </div>
    ${error && html`<${Problem} error=${error} />`}
    ${!error && !group && html`<${Loading} />`}
    ${
      group &&
      html`<${GroupFigures} group=${group} />
      ${comparison?.metrics.length ? html`<div class="comparison"><${Curves} comparison=${comparison} /><${Plot} comparison=${comparison} /></div>` : null}
      <${StateFilter} counts=${group.counts ?? {}} />
      <div class="card">
        ${
          mistake || refusal
            ? html`<${Problem} error=${mistake ?? refusal} advice=${mistake || (refusal instanceof ApiError && refusal.reason === "INVALID_FIELD") ? reset : undefined} />`
            : comparison
              ? html`<${MemberTable} comparison=${comparison} selection=${selection} empty=${empty} />`
              : html`<${Loading} />`
        }
      </div>`
    }`;
}

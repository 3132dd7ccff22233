import { askToCancel, askToRerun, canCancel, canRerun } from "../actions/operations.js";
import { clock } from "../api/connection.js";
import { can } from "../api/session.js";
import { useSupply } from "../hooks/use-supply.js";
import { count, plural } from "../lib/format.js";
import { route } from "../lib/router.js";
import { useStore } from "../lib/store.js";
import { html } from "../lib/ui.js";
import { Loading } from "./loading.js";
import { OperationRow } from "./operation-row.js";
import { Pager } from "./pager.js";
import { Problem } from "./problem.js";
import { notify } from "./toast.js";

/**
 * The first list of `live`, with what can be done to a selection of it.
 * @param {object} props
 * @param {import("../api/live-lists.js").LiveLists} props.live
 * @param {ReturnType<typeof import("../hooks/use-selection.js").useSelection>} props.selection
 * @param {Children} props.empty
 * @param {boolean} [props.grouped] All are in one group, which needs no column.
 */
export function OperationTable({ live, selection, empty, grouped = false }) {
  const now = useStore(clock);
  const supply = useSupply(live.lists[0].shown, now);
  if (live.error) return html`<${Problem} error=${live.error} />`;
  if (!live.loaded) return html`<${Loading} />`;
  const [{ shown, unseen, more }] = live.lists;
  const next = more ? () => live.nextPageToken().catch(stay) : undefined;
  if (!shown.length) return html`${empty}<${Pager} />`;

  const picked = shown.filter(({ id = "" }) => selection.ids.has(id));
  const [stoppable, repeatable] = [picked.filter(canCancel), picked.filter(canRerun)];
  const selectable = can("cancel") || can("submit");
  const all = picked.length === shown.length;
  const toggleAll = () => selection.set(all ? [] : shown.map(({ id = "" }) => id));
  const clear = () => selection.set([]);
  const reveal = () => {
    live.release();
    selection.set(
      live.lists[0].shown.map(({ id = "" }) => id).filter((id) => selection.ids.has(id)),
    );
    live.changed();
  };
  return html`<div class="table-bar">
      <span>${picked.length ? html`<strong>${count(picked.length)} selected</strong>` : `${plural(shown.length, "operation")}${more ? " on this page" : ""}, newest first`}</span>
      ${
        picked.length > 0 &&
        html`
        ${can("cancel") && html`<button class="danger" disabled=${!stoppable.length} onClick=${() => askToCancel(stoppable, clear)}>Cancel ${stoppable.length || ""}</button>`}
        ${can("submit") && html`<button disabled=${!repeatable.length} onClick=${() => askToRerun(repeatable, clear)}>Rerun ${repeatable.length || ""}</button>`}
        <button class="ghost" onClick=${clear}>Clear</button>`
      }
      ${unseen > 0 && html`<button class="news" onClick=${reveal}>Show ${unseen} new</button>`}
    </div>
    <table class="operations ${selectable ? "selectable" : ""}" aria-label="Operations" data-holds>
      <thead>
        <tr>
          ${selectable && html`<td class="pick"><input type="checkbox" aria-label="Select all" checked=${all} indeterminate=${picked.length > 0 && !all} onChange=${toggleAll} /></td>`}
          <th class="col-name">Operation</th>
          <th class="col-state">State</th>
          <th class="col-activity">Progress or reason</th>
          ${!grouped && html`<th class="col-group">Group</th>`}
          <th class="col-created number">Created</th>
          <th class="col-runtime number">Duration</th>
          <th class="col-cost number">Cost</th>
        </tr>
      </thead>
      <tbody>
        ${shown.map((operation) => {
          const { id = "" } = operation;
          return html`<${OperationRow} key=${id} operation=${operation} now=${now} supply=${supply} grouped=${grouped}
            selected=${selection.ids.has(id)} onSelect=${selectable && (() => selection.toggle(id))} />`;
        })}
      </tbody>
    </table>
    <${Pager} next=${next} />`;
}

/** Gives the token of this page, since that of the next could not be had. @param {Error} error */
function stay(error) {
  notify(error.message);
  return route.value.query.get("page") ?? "";
}

import { clock } from "../api/connection.js";
import { useSupply } from "../hooks/use-supply.js";
import { plural } from "../lib/format.js";
import { route } from "../lib/router.js";
import { useStore } from "../lib/store.js";
import { html } from "../lib/ui.js";
import { Loading } from "./loading.js";
import { OperationRow } from "./operation-row.js";
import { Pager } from "./pager.js";
import { Problem } from "./problem.js";
import { canSelect, SelectAll, SelectionBar } from "./selection.js";
import { notify } from "./toast.js";

/**
 * The first list of `live`, with what can be done to a selection of it.
 * @param {object} props
 * @param {import("../api/live-lists.js").LiveLists} props.live
 * @param {import("../hooks/use-selection.js").Selection} props.selection
 * @param {Children} props.empty
 */
export function OperationTable({ live, selection, empty }) {
  const now = useStore(clock);
  const supply = useSupply(live.lists[0].shown, now);
  if (live.error) return html`<${Problem} error=${live.error} />`;
  if (!live.loaded) return html`<${Loading} />`;
  const [{ shown, unseen, more, by }] = live.lists;
  const next = more ? () => live.nextPageToken().catch(stay) : undefined;
  if (!shown.length) return html`${empty}<${Pager} />`;

  const selectable = canSelect();
  const reveal = () => {
    live.release();
    selection.set(
      live.lists[0].shown.map(({ id = "" }) => id).filter((id) => selection.ids.has(id)),
    );
    live.changed();
  };
  const summary = `${plural(shown.length, "operation")}${more ? " on this page" : ""}, ${by === "endedAt" ? "latest ending" : "newest"} first`;
  return html`<${SelectionBar} operations=${shown} selection=${selection} summary=${summary}>
      ${unseen > 0 && html`<button class="news" onClick=${reveal}>Show ${unseen} new</button>`}
    <//>
    <table class="operations ${selectable ? "selectable" : ""}" aria-label="Operations" data-holds>
      <thead>
        <tr>
          ${selectable && html`<${SelectAll} operations=${shown} selection=${selection} />`}
          <th class="col-name">Operation</th>
          <th class="col-state">State</th>
          <th class="col-activity">Progress or reason</th>
          <th class="col-group">Group</th>
          <th class="col-created number">${by === "endedAt" ? "Ended" : "Created"}</th>
          <th class="col-runtime number">Ran for</th>
          <th class="col-cost number">Cost</th>
        </tr>
      </thead>
      <tbody>
        ${shown.map((operation) => {
          const { id = "" } = operation;
          return html`<${OperationRow} key=${id} operation=${operation} now=${now} supply=${supply} by=${by}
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

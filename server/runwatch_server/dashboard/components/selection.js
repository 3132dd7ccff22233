// Selecting the rows of a table, and what can be done to them.
import { askToCancel, canCancel } from "../actions/operations.js";
import { askToRerun, canRerun } from "../actions/rerun.js";
import { can } from "../api/session.js";
import { useClosedGroups } from "../hooks/use-closed-groups.js";
import { count } from "../lib/format.js";
import { html } from "../lib/ui.js";

/** @typedef {{operations: Operation[], selection: import("../hooks/use-selection.js").Selection}} Rows */

export const canSelect = () => can("cancel") || can("submit");

/** @param {Rows} rows */
const selected = ({ operations, selection }) =>
  operations.filter(({ id = "" }) => selection.ids.has(id));

/** @param {Rows} props */
export function SelectAll({ operations, selection }) {
  const { length } = selected({ operations, selection });
  const all = length === operations.length;
  const toggle = () => selection.set(all ? [] : operations.map(({ id = "" }) => id));
  return html`<td class="pick"><input type="checkbox" aria-label="Select all" checked=${all} indeterminate=${length > 0 && !all} onChange=${toggle} /></td>`;
}

/** @param {Rows & {summary: string, children?: Children}} props The summary is shown while nothing is selected. */
export function SelectionBar({ operations, selection, summary, children }) {
  const picked = selected({ operations, selection });
  const [stoppable, finished] = [picked.filter(canCancel), picked.filter(canRerun)];
  const inClosedGroup = useClosedGroups(finished);
  const repeatable = finished.filter((operation) => !inClosedGroup(operation));
  const clear = () => selection.set([]);
  return html`<div class="table-bar">
    ${
      picked.length
        ? html`<span><strong>${count(picked.length)} selected</strong></span>
          ${can("cancel") && html`<button class="danger" disabled=${!stoppable.length} onClick=${() => askToCancel(stoppable, clear)}>Cancel ${stoppable.length || ""}</button>`}
          ${can("submit") && html`<button disabled=${!repeatable.length} onClick=${() => askToRerun(repeatable, clear)}>Rerun ${repeatable.length || ""}</button>`}
          <button class="ghost" onClick=${clear}>Clear</button>`
        : html`<span title=${summary}>${summary}</span>`
    }
    ${children}
  </div>`;
}

import { Bar } from "../../components/bar.js";
import { StateBadge } from "../../components/state-badge.js";
import { Time } from "../../components/time.js";
import { capital, count, plural } from "../../lib/format.js";
import { html } from "../../lib/ui.js";
import { placesInUse, takes, workerState } from "../../lib/workers.js";

/** The state of operations whose sign each state of workers borrows. @type {Record<string, string>} */
const SIGNS = {
  idle: "queued",
  working: "running",
  full: "awaiting_approval",
  draining: "cancelled",
};

/** @param {{worker: ListedWorker & {gone?: boolean}, chosen: boolean}} props */
export function WorkerRow({ worker, chosen }) {
  const { name, places, waiting, startedAt, lastHeardAt, gone } = worker;
  const [state, used, work] = [workerState(worker), placesInUse(worker), capital(takes(worker))];
  const load = places ? `${count(used)} of ${plural(places, "place")}` : `${count(used)} active`;
  return html`<tr class=${chosen ? "selected" : ""} aria-current=${chosen ? "true" : undefined}>
    <td class="col-worker">
      <strong class="clip" title=${name}>${name || "No name"}</strong>
      <small class="clip">Started <${Time} at=${startedAt} /></small>
    </td>
    <td class="col-doing">${gone ? html`<small>Left this list</small>` : html`<${StateBadge} state=${SIGNS[state]} text=${capital(state)} />`}</td>
    <td class="col-takes"><span title=${work}>${work}</span></td>
    <td class="col-load ${gone ? "outdated" : ""}">
      <span class="clip">${load}${waiting ? ` · ${count(waiting)} waiting` : ""}</span>
      ${places && html`<${Bar} fraction=${used / places} tone=${SIGNS[state]} label="Places in use" />`}
    </td>
    <td class="col-heard number"><span class="narrow-only">Heard </span><${Time} at=${lastHeardAt} /></td>
  </tr>`;
}

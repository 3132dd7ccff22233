import { call } from "../../api/client.js";
import { Empty } from "../../components/empty.js";
import { Loading } from "../../components/loading.js";
import { Pager } from "../../components/pager.js";
import { Problem } from "../../components/problem.js";
import { useHeldRows } from "../../hooks/use-held-rows.js";
import { usePoll } from "../../hooks/use-poll.js";
import { useTitle } from "../../hooks/use-title.js";
import { plural } from "../../lib/format.js";
import { route } from "../../lib/router.js";
import { html } from "../../lib/ui.js";
import { WorkerRow } from "./worker-row.js";

const PAGE_WORKERS = 100;

export function WorkersScreen() {
  useTitle("Workers");
  const { query } = route.value;
  const request = { pageSize: PAGE_WORKERS, pageToken: query.get("page") ?? undefined };
  const { value, error } = usePoll(
    (signal) => call("Worker/ListWorkers", request, signal),
    request,
  );
  // Workers may share a name.
  const held = useHeldRows(value?.workers, (each) => `${each.name} ${each.startedAt}`, request);

  function content() {
    if (error) return html`<${Problem} error=${error} />`;
    if (!value) return html`<${Loading} />`;
    const [workers, { nextPageToken }] = [held.rows, value];
    if (!workers.length && request.pageToken) {
      return html`<${Empty} title="No more workers" /><${Pager} />`;
    }
    if (!workers.length) {
      return html`<${Empty} title="No workers are here" command="runwatch exec -- sleep 30">
        A worker appears when it first asks for work, and stays until it leaves or has not been heard for a minute. A command that runs as a job is one too.
      <//>`;
    }
    const paged = nextPageToken || request.pageToken;
    return html`<div class="table-bar">
        <span>${plural(value.workers?.length, "worker")}${paged ? " on this page" : ""}, by name</span>
        ${held.note && html`<span class="note">${held.note}</span>`}
      </div>
      <table class="workers" aria-label="Workers" data-holds>
        <thead>
          <tr>
            <th class="col-worker">Worker</th>
            <th class="col-doing">State</th>
            <th class="col-takes">Takes</th>
            <th class="col-load">Load</th>
            <th class="col-heard number">Last heard</th>
          </tr>
        </thead>
        <tbody>
          ${workers.map((worker) => html`<${WorkerRow} worker=${worker} chosen=${worker.name === query.get("name")} />`)}
        </tbody>
      </table>
      <${Pager} next=${nextPageToken && (() => nextPageToken)} />`;
  }

  return html`<div class="heading"><h1>Workers</h1></div><div class="card">${content()}</div>`;
}

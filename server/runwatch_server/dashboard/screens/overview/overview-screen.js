import { clock } from "../../api/connection.js";
import { Card } from "../../components/card.js";
import { Empty } from "../../components/empty.js";
import { Loading } from "../../components/loading.js";
import { Problem } from "../../components/problem.js";
import { heldNote } from "../../hooks/use-held-rows.js";
import { useHeldElements } from "../../hooks/use-hold.js";
import { useLiveLists } from "../../hooks/use-live-lists.js";
import { useTitle } from "../../hooks/use-title.js";
import { word } from "../../lib/format.js";
import { stateEnums } from "../../lib/operation.js";
import { useStore } from "../../lib/store.js";
import { html } from "../../lib/ui.js";
import { ActiveGroups } from "./active-groups.js";
import { ApprovalRow } from "./approval-row.js";
import { BriefRow } from "./brief-row.js";
import { ListCard } from "./list-card.js";
import { RunningRow } from "./running-row.js";
import { Totals } from "./totals.js";

/** @type {import("../../lib/live-list.js").Selection[]} */
const LISTS = [
  { states: stateEnums("awaiting_approval"), limit: 5 },
  { states: stateEnums("running", "starting"), limit: 10 },
  { states: stateEnums("queued"), limit: 5 },
  { states: stateEnums("failed", "timed_out"), limit: 5, by: "endedAt" },
];

/**
 * The counts of the lists that are known whole, which are fresher than the server's totals.
 * @param {import("../../lib/live-list.js").LiveList[]} lists
 */
const wholeCounts = (lists) =>
  Object.fromEntries(
    lists
      .filter(({ truncated }) => !truncated)
      .flatMap(({ states, rows }) =>
        states.map((state) => [
          word(state, "STATE"),
          rows.filter((row) => row.state === state).length,
        ]),
      ),
  );

/** @param {{overview?: Overview}} props */
export function OverviewScreen({ overview }) {
  useTitle("Overview");
  const held = useHeldElements();
  const live = useLiveLists({}, LISTS, { held: held.length > 0 });
  const now = useStore(clock);
  const [approvals, running, waiting, failed] = live.lists;
  // The approvals are above the other lists, so nothing that changes below them moves their rows.
  if (held.length && held.every((element) => element.matches(".attention"))) {
    approvals.append();
    live.release([running, waiting, failed]);
  }
  const counts = { ...overview?.counts, ...(live.loaded && wholeCounts(live.lists)) };
  const shared = { counts, now };
  const unseen = live.lists.reduce((all, each) => all + each.unseen, 0);
  const unused = overview && !Object.values(overview.counts ?? {}).some(Number);

  function lists() {
    if (live.error) return html`<${Problem} error=${live.error} />`;
    if (!live.loaded) return html`<${Loading} />`;
    if (unused && live.lists.every(({ shown }) => !shown.length)) {
      return html`<${Card} title="Getting started">
        <${Empty} title="No work here yet" command="runwatch exec --cost-per-hour 2.40 -- sleep 30">
          Run any command as a job, and it appears here at once, with its cost.
        <//>
      <//>`;
    }
    return html`
      ${approvals.shown.length > 0 && html`<${ListCard} title="Needs approval" kind="attention" list=${approvals} Row=${ApprovalRow} ...${shared} />`}
      <div class="columns">
        <div class="stack">
          <${ListCard} title="Running" list=${running} Row=${RunningRow} empty="Nothing is running." ...${shared} />
          <${ActiveGroups} operations=${[...running.shown, ...waiting.shown]} />
        </div>
        <div class="stack">
          <${ListCard} title="Waiting" list=${waiting} Row=${BriefRow} empty="Nothing is waiting." ...${shared} />
          <${ListCard} title="Failed lately" list=${failed} Row=${BriefRow} empty="Nothing has failed." ...${shared} />
        </div>
      </div>`;
  }

  return html`<div class="heading">
      <h1>Overview</h1>
      ${unseen > 0 && html`<span class="note held clip">${heldNote(unseen)}</span>`}
    </div>
    <${Totals} overview=${overview && { ...overview, counts }} />
    ${lists()}`;
}

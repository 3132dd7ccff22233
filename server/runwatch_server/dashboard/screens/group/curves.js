import { call } from "../../api/client.js";
import { Card } from "../../components/card.js";
import { curvesOf, LineChart } from "../../components/line-chart.js";
import { Problem } from "../../components/problem.js";
import { Select } from "../../components/select.js";
import { usePoll } from "../../hooks/use-poll.js";
import { figure } from "../../lib/format.js";
import { labelOf, metricOf } from "../../lib/member.js";
import { go, hrefWith, operationHref } from "../../lib/router.js";
import { html, useMemo, useRef } from "../../lib/ui.js";

const POINTS = 300;
// A browser has six connections, and the rest of the page needs some.
const AT_ONCE = 3;

/** @typedef {import("../../lib/member.js").Member} Member */
/** @typedef {Map<string, {metric: string, written?: string, points: Point[]}>} Answers */

/**
 * Reads one metric of each member, unless it has had no point since it was last read.
 * @param {Member[]} members @param {string} metric @param {Answers} before @param {AbortSignal} signal
 */
async function readSeries(members, metric, before, signal) {
  /** @type {Answers} */
  const answers = new Map();
  /** @param {Member} member */
  async function read({ id, metrics }) {
    const [known, written] = [before.get(id), metrics.get(metric)?.points];
    if (!written) return;
    if (known?.metric === metric && known.written === written) return answers.set(id, known);
    const request = { id, names: [metric], maxPoints: POINTS };
    const { series } = await call("Output/GetMetrics", request, signal).catch((error) => {
      // A member that has just been erased leaves the table with the next read.
      if (error.reason !== "NOT_FOUND") throw error;
      return { series: [] };
    });
    answers.set(id, { metric, written, points: series?.[0]?.points ?? [] });
  }
  for (let place = 0; place < members.length; place += AT_ONCE)
    await Promise.all(members.slice(place, place + AT_ONCE).map(read));
  return answers;
}

/** @param {import("./use-comparison.js").GroupComparison} comparison */
function noteOf({ choices: { ticks, best, statistic }, page, charted }) {
  if (ticks) return html`<a href=${hrefWith({ chart: "" })}>Chart the best</a>`;
  if (page.total === undefined) return "The newest on this page";
  return (
    charted.length > 1 &&
    best &&
    `The ${charted.length} with the ${best.descending ? "highest" : "lowest"} ${statistic} value`
  );
}

/** One metric of the ticked members, on one chart. @param {{comparison: import("./use-comparison.js").GroupComparison}} props */
export function Curves({ comparison }) {
  const { charted, colours, settings, metrics, choices } = comparison;
  const { metric = "" } = choices;
  // The old lines stay while others load.
  const last = useRef(/** @type {Answers} */ (new Map()));
  const ids = charted.map(({ id }) => id);
  const { value, error } = usePoll(
    (signal) => readSeries(charted, metric, last.current, signal),
    [metric, ids.toSorted()],
  );
  last.current = value ?? last.current;
  const curves = useMemo(
    () =>
      charted.flatMap((member) =>
        curvesOf(
          labelOf(member, settings) || member.id,
          last.current.get(member.id)?.points ?? [],
          colours.get(member.id),
        ),
      ),
    [last.current, String(ids), settings],
  );
  const options = [...new Set([...metrics, metric])].map((name) => [name]);
  const tools = html`<${Select} label="Metric" value=${metric} options=${options} onChange=${(/** @type {string} */ name) => go(hrefWith({ metric: name, page: "" }))} />`;
  const reported = charted.some((member) => member.metrics.has(metric));
  const missing = reported
    ? value && "Their points are no longer kept."
    : choices.ticks?.length === 0
      ? "Tick members in the table's Chart column."
      : `None of these members has reported ${metric}.`;
  return html`<${Card} title="Curves" note=${noteOf(comparison)} tools=${tools}>
    <div class="curves">
      ${
        error
          ? html`<${Problem} error=${error} />`
          : curves.length
            ? html`<${LineChart} label="${metric} by step, for each member" curves=${curves} height=${280} />`
            : html`<p class="nothing">${missing}</p>`
      }
      <ul class="legend">
        ${charted.map((member) => {
          const [{ id }, label, written] = [
            member,
            labelOf(member, settings),
            metricOf(member, metric, "last"),
          ];
          return html`<li key=${id}>
            <i class="swatch series-${colours.get(id)}"></i>
            <a class="two-lines quiet" href=${operationHref(id)} title="${label} ${id}">
              <span class="label">${label || id}</span>${label && html` <span class="clip id">${id}</span>`}
            </a>
            <span class="number">${written === undefined ? "–" : figure(written)}</span>
          </li>`;
        })}
      </ul>
    </div>
  <//>`;
}

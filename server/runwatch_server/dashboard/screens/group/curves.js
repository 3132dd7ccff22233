import { call } from "../../api/client.js";
import { Card } from "../../components/card.js";
import { COLOURS, curveOf, LineChart } from "../../components/line-chart.js";
import { Problem } from "../../components/problem.js";
import { Select } from "../../components/select.js";
import { usePoll } from "../../hooks/use-poll.js";
import { figure } from "../../lib/format.js";
import { go, hrefWith, operationHref, route } from "../../lib/router.js";
import { html, useRef } from "../../lib/ui.js";

const POINTS = 300;
const FEWEST_POINTS = 2;
// A browser has six connections, and the rest of the page needs some.
const AT_ONCE = 3;

/** @param {Operation[]} members */
const batches = (members) =>
  members.flatMap((_, place) => (place % AT_ONCE ? [] : [members.slice(place, place + AT_ONCE)]));

/** @typedef {Map<string, Series[]>} Answers */
/** @typedef {import("../../components/line-chart.js").Curve} Curve */

/** A member keeps its colour while others come and go. @param {Operation[]} members @param {Curve[]} drawn */
function coloursOf(members, drawn) {
  const kept = drawn.filter(({ name }) => members.some(({ id }) => id === name));
  const free = [...Array(COLOURS).keys()].filter(
    (each) => !kept.some(({ colour }) => colour === each),
  );
  return new Map(
    members.map(({ id }) => [id, kept.find(({ name }) => name === id)?.colour ?? free.shift()]),
  );
}

/**
 * Reads one metric of each member. The answers about finished members are kept for the next round.
 * @param {Operation[]} members @param {string | null} chosen @param {{settled: Answers, curves: Curve[]} | undefined} before @param {AbortSignal} signal
 */
async function readCurves(members, chosen, before, signal) {
  /** @type {Answers} */
  const settled = new Map();
  /** @param {Operation} member @param {string[]} names @param {number} maxPoints */
  async function read({ id, done }, names, maxPoints) {
    const key = JSON.stringify([id, names]);
    const series =
      before?.settled.get(key) ??
      (await call("Output/GetMetrics", { id, names, maxPoints }, signal)).series ??
      [];
    if (done) settled.set(key, series);
    return series;
  }

  // The members of a group mostly report the same metrics, so a few are asked for their names.
  const found = new Set(chosen ? [chosen] : []);
  for (const batch of batches(members)) {
    const answers = await Promise.all(batch.map((member) => read(member, [], FEWEST_POINTS)));
    for (const { name = "" } of answers.flat()) found.add(name);
    if (answers.flat().length) break;
  }
  const names = [...found].sort();
  const metric = chosen ?? names.find((name) => /loss/i.test(name)) ?? names[0];
  const colours = coloursOf(members, before?.curves ?? []);
  /** @type {Curve[]} */
  const curves = [];
  for (const batch of metric ? batches(members) : []) {
    const answers = await Promise.all(batch.map((member) => read(member, [metric], POINTS)));
    for (const [place, [series]] of answers.entries()) {
      const { id = "" } = batch[place];
      if (series) curves.push(curveOf(id, series.points ?? [], colours.get(id)));
    }
  }
  return { names, metric, curves, settled };
}

/** One metric of the members, on one chart. @param {{members: Operation[], more: boolean}} props */
export function Curves({ members, more }) {
  const chosen = route.value.query.get("metric");
  const last = useRef(
    /** @type {Awaited<ReturnType<typeof readCurves>> | undefined} */ (undefined),
  );
  const { value, error } = usePoll(
    (signal) => readCurves(members.toReversed(), chosen, last.current, signal),
    [chosen, members.length],
  );
  // The old chart stays while another loads, so that the table below does not move.
  last.current = value ?? last.current;
  if (error) return html`<${Card} title="Curves"><${Problem} error=${error} /><//>`;
  if (!last.current?.metric) return null;
  const { names, metric, curves } = last.current;
  const tools = html`<${Select} label="Metric" value=${chosen ?? metric} options=${names.map((name) => [name])} onChange=${(/** @type {string} */ name) => go(hrefWith({ metric: name }))} />`;
  return html`<${Card} title="Curves" note=${more && `The latest ${members.length} members that have begun`} tools=${tools}>
    ${
      curves.length
        ? html`<div class="curves">
          <${LineChart} label="${metric} by step, for each member" curves=${curves} height=${280} />
          <ul class="legend">
            ${curves.map(
              ({ name, colour, values }) => html`<li key=${name}>
              <i class="swatch series-${colour}"></i>
              <a class="clip quiet" href=${operationHref(name)}>${name}</a>
              <span class="number">${figure(values.at(-1) ?? NaN)}</span>
            </li>`,
            )}
          </ul>
        </div>`
        : html`<p class="nothing">None of these members has reported ${metric}.</p>`
    }
  <//>`;
}

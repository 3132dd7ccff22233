import { call } from "../../api/client.js";
import { Card } from "../../components/card.js";
import { curvesOf, LineChart } from "../../components/line-chart.js";
import { Problem } from "../../components/problem.js";
import { usePoll } from "../../hooks/use-poll.js";
import { count, figure } from "../../lib/format.js";
import { html, useMemo, useState } from "../../lib/ui.js";

const SHOWN = 6;
const POINTS = 400;

/** @param {{id: string, done?: boolean}} props */
export function Metrics({ id, done }) {
  const [all, setAll] = useState(false);
  const { value, error } = usePoll(
    (signal) => call("Output/GetMetrics", { id, maxPoints: POINTS }, signal),
    id,
    { settled: done },
  );
  const charts = useMemo(
    () =>
      (value?.series ?? []).map(({ name = "", points = [] }) => ({
        name,
        last: points.at(-1),
        curves: curvesOf(name, points),
      })),
    [value],
  );
  if (error) return html`<${Card} title="Metrics"><${Problem} error=${error} /><//>`;
  if (!charts.length) return null;
  const more =
    !all &&
    charts.length > SHOWN &&
    html`<button class="ghost" onClick=${() => setAll(true)}>Show all ${charts.length}</button>`;
  return html`<${Card} title="Metrics" tools=${more}>
    <div class="metrics">
      ${charts.slice(0, all ? undefined : SHOWN).map(
        ({ name, last, curves }) => html`<figure key=${name}>
          <figcaption>
            <span class="clip">${name}</span>
            <strong>${figure(Number(last?.value ?? 0))}</strong>
            <small>at step ${count(last?.step)}</small>
          </figcaption>
          <${LineChart} label="${name} by step" curves=${curves} height=${150} />
        </figure>`,
      )}
    </div>
  <//>`;
}

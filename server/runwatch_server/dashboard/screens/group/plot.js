import { Card } from "../../components/card.js";
import { ScatterPlot } from "../../components/scatter-plot.js";
import { Select } from "../../components/select.js";
import { chosenStates } from "../../components/state-filter.js";
import { count, figure } from "../../lib/format.js";
import { labelOf, metricOf, settingText, settingTitle } from "../../lib/member.js";
import { dollars, placesFor } from "../../lib/money.js";
import { stateOf } from "../../lib/operation.js";
import { go, hrefWith, operationHref, route } from "../../lib/router.js";
import { treeCostOf } from "../../lib/tree.js";
import { html, useMemo } from "../../lib/ui.js";

const COST = "cost";
const MOST_OPTIONS = 200;

/** A member's place along the plot, and its wording. @param {import("../../lib/member.js").Member} member @param {string} key */
function across({ operation, settings }, key) {
  if (key !== COST) return { x: settings.get(key), text: settingText(settings.get(key)) };
  const cost = treeCostOf(operation);
  return { x: Number(cost) / 1e18, text: dollars(cost, placesFor(cost)) };
}

/** A metric against an input or the cost, with a point for each member. @param {{comparison: import("./use-comparison.js").GroupComparison}} props */
export function Plot({ comparison: { known, settings, metrics, colours, choices, page } }) {
  const { query } = route.value;
  const { statistic, metric = "" } = choices;
  const x =
    query.get("x") ||
    (settings.find((key) => /[:._](lr|learning.?rate)$/i.test(key)) ?? settings[0] ?? COST);
  const states = chosenStates();
  const y = query.get("y") || metric;
  const titleOf = (/** @type {string} */ key) =>
    key === COST ? "cost in dollars" : settingTitle(key);
  const [xTitle, yTitle] = [titleOf(x), `${statistic} ${y}`];
  const points = useMemo(
    () =>
      [...known.values()]
        .filter(({ operation }) => !states.length || states.includes(stateOf(operation)))
        .flatMap((member) => {
          const [{ id }, place, value = NaN] = [
            member,
            across(member, x),
            metricOf(member, y, statistic),
          ];
          if (place.x === undefined || !Number.isFinite(value)) return [];
          const facts = [
            [xTitle, place.text],
            [yTitle, figure(value)],
          ];
          const note = labelOf(
            member,
            settings.filter((key) => key !== x),
          );
          return {
            name: id,
            href: operationHref(id),
            colour: colours.get(id),
            x: place.x,
            y: value,
            note,
            facts,
          };
        }),
    [known, settings, x, yTitle, String([...colours])],
  );
  const xOptions = [...new Set([...settings.slice(0, MOST_OPTIONS), COST, x])].map((key) => [
    key,
    titleOf(key),
  ]);
  const yOptions = [...new Set([...metrics, y])].map((name) => [name]);
  const tools = html`<${Select} label="Plot" value=${y} options=${yOptions} onChange=${(/** @type {string} */ y) => go(hrefWith({ y }))} />
    <span class="faint" aria-hidden="true">against</span>
    <${Select} label="Against" value=${x} options=${xOptions} onChange=${(/** @type {string} */ x) => go(hrefWith({ x }))} />`;
  const note =
    points.length !== page.total &&
    `${count(points.length)} of ${page.total === undefined ? "over 10,000" : count(page.total)}`;
  return html`<${Card} title="Plot" note=${note} tools=${tools}>
    <div class="plot">
      ${
        points.length
          ? html`<${ScatterPlot} points=${points} xTitle=${xTitle} yTitle=${yTitle} />`
          : html`<p class="nothing">No member has both ${xTitle} and a finite ${y}.</p>`
      }
    </div>
  <//>`;
}

import { Card } from "../../components/card.js";
import { Empty } from "../../components/empty.js";
import { Stat } from "../../components/stat.js";
import { FILTERS } from "../../lib/filter.js";
import { count, plural } from "../../lib/format.js";
import { amount, dollars, placesFor, points, pointsUnit, share, sum } from "../../lib/money.js";
import { periodText } from "../../lib/period.js";
import { groupHref, href, route } from "../../lib/router.js";
import { html, useMemo } from "../../lib/ui.js";
import { arrange, dateLabel, keyLabel, monthsOf } from "../../lib/usage.js";
import { StackedBars } from "./stacked-bars.js";

const STACKED = 8;
const LISTED = 100;

/** The filters that the report has from the URL. */
const filters = () =>
  Object.fromEntries([...FILTERS, "state"].map((name) => [name, route.value.query.getAll(name)]));

/** Where to see the work behind a row. @param {string[]} by @param {string[]} values */
function linkOf(by, values) {
  if (!by.length || values.includes("") || by.includes("spend_key")) return undefined;
  if (by.join() === "group") return groupHref(values[0]);
  const chosen = filters();
  for (const [place, word] of by.entries()) {
    const value = values[place];
    if (word === "root_name") Object.assign(chosen, { name: [value], roots: ["only"] });
    else if (word.startsWith("tag:")) chosen.tag.push(`${keyLabel(word)}:${value}`);
    else chosen[word] = [value];
  }
  return href("operations", chosen);
}

/**
 * @param {object} props
 * @param {{rows: UsageRow[], total: UsageRow}} props.usage
 * @param {string[]} props.by
 * @param {import("../../lib/period.js").Period} props.period
 * @param {boolean} props.monthly
 * @param {boolean} props.wide It covers several scopes, which no list of operations does.
 * @param {boolean} props.inPoints
 */
export function SpendReport({ usage, by, period, monthly, wide, inPoints }) {
  const field = inPoints ? "netChargedPoints" : "costUsd";
  const { totals, bars } = useMemo(() => {
    const dates = period.days?.map((day) => (monthly ? day.slice(0, 7) : day));
    const all = dates ? [...new Set(dates)] : monthsOf(usage.rows);
    return arrange(usage.rows, by, field, all, STACKED);
  }, [usage, field]);
  const covered = `${periodText(period)} (${period.zone})`;
  if (!totals.length) {
    const filtered = Object.values(filters()).some((values) => values.length);
    const title = `${inPoints ? "No points were charged" : "Nothing was spent"} in this period`;
    const advice = filtered
      ? "Only work that matches the filters is counted."
      : inPoints
        ? "Generation tasks are paid for in points."
        : "Work has a cost once it has a machine with a rate, or reports what it spends.";
    const command = filtered || inPoints ? "" : "runwatch exec --cost-per-hour 2.40 -- sleep 30";
    return html`<div class="card"><${Empty} title=${title} command=${command}>The period is ${covered}. ${advice}<//></div>`;
  }
  const total = amount(usage.total[field]);
  const peak = bars.reduce((most, each) => (each.total > most.total ? each : most));
  const places = placesFor(peak.total || total);
  const format = (/** @type {bigint} */ value) =>
    inPoints ? points(value) : dollars(value, places);
  const figure = (/** @type {bigint} */ value) => ({
    value: format(value),
    unit: inPoints ? pointsUnit(value) : "",
  });
  const nameOf = (/** @type {string[]} */ values) =>
    values
      .map(
        (value, place) => value || (by[place] === "spend_key" ? "(machines, or no key)" : "(none)"),
      )
      .join(" · ") || "All";
  const names = totals.slice(0, STACKED).map(({ values }) => nameOf(values));
  const step = monthly ? "month" : "day";
  const elapsed = bars.filter(({ date }) => date <= period.today).length || 1;
  const rest = totals.slice(LISTED);

  return html`<div class="stats three">
      <${Stat} label="Total" ...${figure(total)}>From ${plural(usage.total.operations, "operation")}<//>
      <${Stat} label=${monthly ? "Monthly average" : "Daily average"} ...${figure(total / BigInt(elapsed))}>Over ${plural(elapsed, step)}<//>
      <${Stat} label="Highest ${step}" ...${figure(peak.total)}>${dateLabel(peak.date, "full")}<//>
    </div>
    <${Card} title="By ${step}" note=${covered}><${StackedBars} bars=${bars} step=${step} names=${names} format=${format} inPoints=${inPoints} /><//>
    <div class="card">
      <table class="breakdown" aria-label="Totals">
        <thead><tr><th>${by.map(keyLabel).join(" · ") || "Work"}</th><th class="wide-only"><span class="hidden">Proportion</span></th><th class="number wide-only">Share</th><th class="number">${inPoints ? "Points" : "Cost"}</th></tr></thead>
        <tbody>
          ${totals.slice(0, LISTED).map(({ id, values, total: value }, place) => {
            const link = wide ? undefined : linkOf(by, values);
            const colour = `series-${place < STACKED ? place : "rest"}`;
            return html`<tr key=${id}>
              <td><span class="keyed"><i class="swatch ${colour}"></i><${link ? "a" : "span"} class="clip quiet" href=${link} title=${nameOf(values)}>${nameOf(values)}<//></span></td>
              <td class="wide-only"><span class="share ${colour}" style=${{ width: `${Math.max(0, share(value, totals[0].total)) * 100}%` }}></span></td>
              <td class="number faint wide-only">${(share(value, total) * 100).toFixed(1)}%</td>
              <td class="number">${format(value)}</td>
            </tr>`;
          })}
          ${rest.length > 0 && html`<tr><td class="faint">${count(rest.length)} more, in the CSV</td><td class="wide-only" colspan="2"></td><td class="number">${format(sum(rest.map((each) => each.total)))}</td></tr>`}
        </tbody>
      </table>
    </div>`;
}

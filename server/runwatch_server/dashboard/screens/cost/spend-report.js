import { Card } from "../../components/card.js";
import { Empty } from "../../components/empty.js";
import { Stat } from "../../components/stat.js";
import { count, label, plural } from "../../lib/format.js";
import { amount, dollars, placesFor, points, share, sum } from "../../lib/money.js";
import { groupHref, href } from "../../lib/router.js";
import { html, useMemo } from "../../lib/ui.js";
import { arrange, dayLabel } from "../../lib/usage.js";
import { StackedBars } from "./stacked-bars.js";

const STACKED = 8;
const LISTED = 100;

/** Where to see the work behind a key. @param {string} by @param {string} key */
function linkOf(by, key) {
  if (!key || by === "spend_key") return undefined;
  if (by === "group") return groupHref(key);
  if (by === "root_name") return href("operations", { name: key, roots: "only" });
  return href(
    "operations",
    by.startsWith("tag:") ? { tag: `${by.slice(4)}:${key}` } : { [by]: key },
  );
}

/**
 * @param {object} props
 * @param {{rows: UsageRow[], total: UsageRow}} props.usage
 * @param {string} props.by
 * @param {{days: string[], elapsed: number}} props.period
 * @param {boolean} props.inPoints
 */
export function SpendReport({ usage, by, period, inPoints }) {
  const field = inPoints ? "netChargedPoints" : "costUsd";
  const { keys, days } = useMemo(
    () => arrange(usage.rows, by, field, period.days, STACKED),
    [usage, field],
  );
  if (!keys.length) {
    return html`<div class="card">
      ${
        inPoints
          ? html`<${Empty} title="No points were charged in this period">Generation tasks are paid for in points.<//>`
          : html`<${Empty} title="Nothing was spent in this period" command="runwatch exec --cost-per-hour 2.40 -- sleep 30">Work has a cost once it has a machine with a rate, or reports what it spends.<//>`
      }
    </div>`;
  }
  const total = amount(usage.total[field]);
  const peak = days.reduce((most, each) => (each.total > most.total ? each : most));
  const places = placesFor(peak.total || total);
  const format = (/** @type {bigint} */ value) =>
    inPoints ? points(value) : dollars(value, places);
  const nameOf = (/** @type {string} */ key) =>
    key || (!by ? "All" : by === "spend_key" ? "(machines, or no key)" : "(none)");
  const names = keys.slice(0, STACKED).map(([key]) => nameOf(key));
  const unit = inPoints ? "points" : "";
  const heading = by.startsWith("tag:") ? by.slice(4) : label(by || "key");
  const rest = keys.slice(LISTED);

  return html`<div class="stats three">
      <${Stat} label="Total" value=${format(total)} unit=${unit}>From ${plural(usage.total.operations, "operation")}<//>
      <${Stat} label="Daily average" value=${format(total / BigInt(period.elapsed || 1))} unit=${unit}>Over ${plural(period.elapsed, "day")}<//>
      <${Stat} label="Highest day" value=${format(peak.total)} unit=${unit}>${dayLabel(peak.day, { dateStyle: "full" })}<//>
    </div>
    <${Card} title="By day"><${StackedBars} days=${days} names=${names} format=${format} /><//>
    <div class="card">
      <table class="breakdown" aria-label="Totals">
        <thead><tr><th>${heading}</th><th class="wide-only"><span class="hidden">Proportion</span></th><th class="number wide-only">Share</th><th class="number">${inPoints ? "Points" : "Cost"}</th></tr></thead>
        <tbody>
          ${keys.slice(0, LISTED).map(([key, value], place) => {
            const [link, colour] = [linkOf(by, key), `series-${place < STACKED ? place : "rest"}`];
            return html`<tr key=${key}>
              <td><span class="keyed"><i class="swatch ${colour}"></i><${link ? "a" : "span"} class="clip quiet" href=${link}>${nameOf(key)}<//></span></td>
              <td class="wide-only"><span class="share ${colour}" style=${{ width: `${Math.max(0, share(value, keys[0][1])) * 100}%` }}></span></td>
              <td class="number faint wide-only">${(share(value, total) * 100).toFixed(1)}%</td>
              <td class="number">${format(value)}</td>
            </tr>`;
          })}
          ${rest.length > 0 && html`<tr><td class="faint">${count(rest.length)} more, in the CSV</td><td class="wide-only" colspan="2"></td><td class="number">${format(sum(rest.map(([, value]) => value)))}</td></tr>`}
        </tbody>
      </table>
    </div>`;
}

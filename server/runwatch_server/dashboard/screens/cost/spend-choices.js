// The controls of the report of cost. They stay usable when the URL has a mistake.
import { clock } from "../../api/connection.js";
import { FilterFields } from "../../components/filter-fields.js";
import { Select } from "../../components/select.js";
import { StateFilter } from "../../components/state-filter.js";
import { UrlField } from "../../components/url-field.js";
import { attempt, FILTERS, listed } from "../../lib/filter.js";
import { readPeriod, recentMonths } from "../../lib/period.js";
import { go, hrefWith, route } from "../../lib/router.js";
import { html, useState } from "../../lib/ui.js";
import { dateLabel, KEY_LABELS, keyLabel, readKeys } from "../../lib/usage.js";
import { dayAt, LOCAL_ZONE } from "../../lib/zone.js";

const ZONES = [...new Set(["UTC", LOCAL_ZONE, ...Intl.supportedValuesOf("timeZone")])];
const UNITS = [
  ["", "Dollars"],
  ["points", "Points"],
];
const STEPS = [
  ["", "Day"],
  ["month", "Month"],
];
const ACROSS = [
  ["", "This one"],
  ["workspace", "All workspaces"],
  ["environment", "All environments"],
  ["workspace,environment", "All of both"],
];

/**
 * A value that only the URL has is added to the options.
 * @param {string} label @param {string} value @param {string[][]} options
 * @param {(value: string) => import("../../lib/router.js").Changes} changes
 */
function select(label, value, options, changes) {
  const all = options.some(([key]) => key === value) ? options : [...options, [value]];
  return html`<${Select} label=${label} options=${all} value=${value} onChange=${(/** @type {string} */ chosen) => go(hrefWith(changes(chosen)))} />`;
}

export function SpendChoices() {
  const { query } = route.value;
  const now = clock.value;
  const period = attempt(() => readPeriod(query, now)).value;
  const dated = query.has("start") || query.has("end");
  const choice = period?.choice ?? (dated ? "custom" : (query.get("period") ?? "30d"));
  const periods = [
    ...[30, 7, 14, 90].map((days) => [`${days}d`, `Last ${days} days`]),
    ...recentMonths(period?.today ?? dayAt(now, "UTC"), 12).map((month) => [
      month,
      dateLabel(month, "full"),
    ]),
    ["all", "All time"],
    ["custom", "Other dates"],
  ];

  const { keys = listed(query, "by"), step = "" } = attempt(() => readKeys(query)).value ?? {};
  const oneTag = keys.length === 1 && keys[0].startsWith("tag:");
  const splits = [...KEY_LABELS, ["tag:", "A tag"], ["none", "Nothing"]];
  if (keys.length > 1) splits.push([keys.join(), keys.map(keyLabel).join(" and ")]);
  const by = (/** @type {string} */ time, /** @type {string} */ split) =>
    [time, split].filter(Boolean).join();
  const steps = period && !period.days ? STEPS.slice(1) : STEPS;

  return html`${select("Period", choice, periods, (period) => ({ period, month: "", start: "", end: "" }))}
    ${
      choice === "custom" &&
      html`<${UrlField} name="start" label="From" placeholder="2026-03-01, or 7d" />
      <${UrlField} name="end" label="Until, not including" placeholder="Now" />`
    }
    ${select(
      "Time zone",
      period?.zone ?? query.get("zone") ?? "UTC",
      ZONES.map((zone) => [zone]),
      (zone) => ({ zone }),
    )}
    ${select("A bar for each", step === "month" ? step : steps[0][0], steps, (time) => ({ by: by(time, keys.join() || "none") }))}
    ${select("Stack by", oneTag ? "tag:" : keys.join() || "none", splits, (split) => ({ by: by(step, split) }))}
    ${oneTag && html`<${UrlField} name="by" label="The tag's key" placeholder="Such as team" show=${() => keyLabel(keys[0])} store=${(/** @type {string} */ key) => by(step, `tag:${key}`)} />`}
    ${select("Unit", query.get("unit") === "points" ? "points" : "", UNITS, (unit) => ({ unit }))}`;
}

/** It starts open if the URL has a filter, and says so while closed, so that no part is taken for the whole. */
export function SpendFilters() {
  const { query } = route.value;
  const names = [...FILTERS, "state", "across"];
  const chosen = names.filter((name) => query.get(name)).length;
  const [open] = useState(chosen > 0);
  const clear = hrefWith(Object.fromEntries(names.map((name) => [name, ""])));
  return html`<details class="more-filters" open=${open}>
    <summary>Filters${chosen > 0 && html`: <strong>${chosen} in use</strong>`}</summary>
    <div class="stack">
      <${StateFilter} />
      <div class="filters">
        <${FilterFields} />
        ${select("Scope", listed(query, "across").join(), ACROSS, (across) => ({ across }))}
        <a class="button ghost" href=${clear}>Clear filters</a>
      </div>
    </div>
  </details>`;
}

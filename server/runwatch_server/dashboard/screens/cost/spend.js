import { call } from "../../api/client.js";
import { clock } from "../../api/connection.js";
import { Empty } from "../../components/empty.js";
import { Icon } from "../../components/icon.js";
import { Loading } from "../../components/loading.js";
import { Problem } from "../../components/problem.js";
import { Select } from "../../components/select.js";
import { UrlField } from "../../components/url-field.js";
import { usePoll } from "../../hooks/use-poll.js";
import { downloadCsv, textCell } from "../../lib/download.js";
import { go, href, hrefWith, route } from "../../lib/router.js";
import { html } from "../../lib/ui.js";
import { dayLabel, readPeriod, recentMonths } from "../../lib/usage.js";
import { SpendReport } from "./spend-report.js";

const KEYS = [
  ["name", "Name"],
  ["root_name", "Root name"],
  ["kind", "Kind"],
  ["group", "Group"],
  ["account", "Account"],
  ["spend_key", "Spend key"],
  ["tag", "A tag"],
];
const UNITS = [
  ["", "Dollars"],
  ["points", "Points"],
];
const LOCAL_ZONE = new Intl.DateTimeFormat().resolvedOptions().timeZone;

/** @param {Calls["Usage/GetUsage"][0]} request @param {AbortSignal} signal */
async function readUsage(request, signal) {
  let page = await call("Usage/GetUsage", request, signal);
  let rows = page.rows ?? [];
  while (page.nextPageToken) {
    page = await call("Usage/GetUsage", { ...request, pageToken: page.nextPageToken }, signal);
    rows = rows.concat(page.rows ?? []);
  }
  return { rows, total: page.total ?? {} };
}

/** The columns are those of `runwatch cost --csv`. @param {UsageRow[]} rows @param {string[]} words @param {string} name */
function save(rows, words, name) {
  const lines = rows.map(
    ({ keys = {}, costUsd = "0", netChargedPoints = "0", operations = "0" }) => [
      ...words.map((word) => textCell(keys[word])),
      ...[costUsd, netChargedPoints, operations],
    ],
  );
  downloadCsv(name, [
    [...words.map((word) => textCell(word)), "cost_usd", "net_charged_points", "operations"],
    ...lines,
  ]);
}

export function Spend() {
  const chosen = (/** @type {string} */ name) => route.value.query.get(name)?.trim() ?? "";
  const select = (
    /** @type {string} */ name,
    /** @type {string} */ label,
    /** @type {string[][]} */ options,
  ) =>
    html`<${Select} label=${label} options=${options} value=${chosen(name) || options[0][0]} onChange=${(/** @type {string} */ value) => go(hrefWith({ [name]: value }))} />`;
  const [key, tag, span] = [chosen("by") || "name", chosen("tag"), chosen("period") || "30d"];
  const utc = chosen("zone") === "utc";
  const period = readPeriod(span, clock.value, utc);
  const by = key === "tag" ? tag && `tag:${tag}` : key;
  const groupBy = by ? ["day", by] : ["day"];
  const request = {
    start: period?.start,
    end: period?.end,
    groupBy,
    timeZone: utc ? "UTC" : LOCAL_ZONE,
  };
  const { value, error } = usePoll(async (signal) => period && readUsage(request, signal), request);

  const periods = [
    ...[30, 7, 14, 90].map((days) => [`${days}d`, `Last ${days} days`]),
    ...recentMonths(clock.value, utc, 12).map((month) => [
      month,
      dayLabel(month, { month: "long", year: "numeric" }),
    ]),
  ];
  if (period && !periods.some(([name]) => name === span)) periods.push([span]);

  function report() {
    if (!period)
      return html`<${Empty} title="That is no period">Choose one above, or <a href=${href("cost")}>see the last 30 days</a>.<//>`;
    if (error) return html`<${Problem} error=${error} />`;
    if (!value) return html`<${Loading} />`;
    return html`<${SpendReport} usage=${value} by=${by} period=${period} inPoints=${chosen("unit") === "points"} />`;
  }

  const name = `runwatch-cost-${period?.days[0]}-to-${period?.days.at(-1)}.csv`;
  return html`<div class="filters">
      ${select("period", "Period", periods)}
      ${select("by", "Stack by", KEYS)}
      ${key === "tag" && html`<${UrlField} name="tag" label="The tag's key" placeholder="Such as team" />`}
      ${select("unit", "Unit", UNITS)}
      ${
        LOCAL_ZONE !== "UTC" &&
        select("zone", "Time zone", [
          ["", LOCAL_ZONE],
          ["utc", "UTC"],
        ])
      }
      <button class="push" disabled=${!value?.rows.length} onClick=${() => save(value?.rows ?? [], groupBy, name)}><${Icon} name="download" />Download CSV</button>
    </div>
    ${report()}`;
}

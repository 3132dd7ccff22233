import { call } from "../../api/client.js";
import { clock } from "../../api/connection.js";
import { Icon } from "../../components/icon.js";
import { Loading } from "../../components/loading.js";
import { Problem } from "../../components/problem.js";
import { chosenStates } from "../../components/state-filter.js";
import { notify } from "../../components/toast.js";
import { usePoll } from "../../hooks/use-poll.js";
import { downloadCsv, textCell } from "../../lib/download.js";
import { attempt, listed, readFilter, readStates } from "../../lib/filter.js";
import { capital } from "../../lib/format.js";
import { periodText, readPeriod } from "../../lib/period.js";
import { currentScope, href, route } from "../../lib/router.js";
import { html, useMemo } from "../../lib/ui.js";
import { readKeys } from "../../lib/usage.js";
import { plainError } from "../../lib/wording.js";
import { SpendChoices, SpendFilters } from "./spend-choices.js";
import { SpendReport } from "./spend-report.js";

/** @param {Calls["Usage/GetUsage"][0]} request @param {AbortSignal} [signal] */
async function readUsage(request, signal) {
  let page = await call("Usage/GetUsage", request, signal);
  let rows = page.rows ?? [];
  while (page.nextPageToken) {
    page = await call("Usage/GetUsage", { ...request, pageToken: page.nextPageToken }, signal);
    rows = rows.concat(page.rows ?? []);
  }
  return { rows, total: page.total ?? {} };
}

/**
 * The columns are those of `runwatch cost --csv`.
 * @param {UsageRow[]} rows @param {string[]} words @param {import("../../lib/period.js").Period} period
 */
function save(rows, words, period) {
  const name = `runwatch cost ${periodText(period)} ${period.zone}`.replace(/[ /:]/g, "-");
  const lines = rows.map(
    ({ keys = {}, costUsd = "0", netChargedPoints = "0", operations = "0" }) => [
      ...words.map((word) => textCell(keys[word])),
      ...[costUsd, netChargedPoints, operations],
    ],
  );
  downloadCsv(`${name}.csv`, [
    [...words.map((word) => textCell(word)), "cost_usd", "net_charged_points", "operations"],
    ...lines,
  ]);
}

/** The report that the URL names. @param {URLSearchParams} query @param {number} typedAt */
function readReport(query, typedAt) {
  const [period, { keys, step }] = [readPeriod(query, clock.value, typedAt), readKeys(query)];
  const by = keys.filter((word) => word !== "tag:");
  const timestamp = (/** @type {number | undefined} */ time) =>
    time === undefined ? undefined : new Date(time).toISOString();
  const across = listed(query, "across").filter((part) => Object.hasOwn(currentScope(), part));
  const request = {
    start: timestamp(period.start),
    end: timestamp(period.end),
    groupBy: [step ?? (period.days ? "day" : "month"), ...by],
    timeZone: period.zone,
    filter: { ...readFilter(query), states: readStates(chosenStates()) },
    scope: { ...currentScope(), ...Object.fromEntries(across.map((part) => [part, "*"])) },
  };
  return {
    period,
    by,
    request,
    monthly: step === "month" || !period.days,
    wide: across.length > 0,
  };
}

export function Spend() {
  const { query } = route.value;
  // An age such as 2h is counted from when it was given, so that the report holds still.
  const typedAt = useMemo(() => clock.value, [query.get("start"), query.get("end")]);
  const { value: report, mistake } = attempt(() => readReport(query, typedAt));
  const { value: usage, error } = usePoll(
    async (signal) => report && readUsage(report.request, signal),
    report?.request ?? "",
  );

  // A click that also applies a typed filter comes before the new report, so it reads its own.
  async function download() {
    try {
      const { request, period } = report ?? readReport(query, typedAt);
      save((await readUsage(request)).rows, request.groupBy, period);
    } catch (caught) {
      notify(`Nothing was downloaded. ${capital(plainError(/** @type {Error} */ (caught)))}`);
    }
  }

  function content() {
    const reset = html`Correct it, or <a href=${href("cost")}>see the last 30 days</a>.`;
    if (mistake) return html`<${Problem} error=${mistake} advice=${reset} />`;
    if (error) return html`<${Problem} error=${error} />`;
    if (!usage) return html`<${Loading} />`;
    return html`<${SpendReport} ...${report} usage=${usage} inPoints=${query.get("unit") === "points"} />`;
  }

  return html`<div class="filters">
      <${SpendChoices} />
      <button class="push" onClick=${download}><${Icon} name="download" />Download CSV</button>
    </div>
    <${SpendFilters} />
    ${content()}`;
}

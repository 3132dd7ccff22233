import { call } from "../../api/client.js";
import { Card } from "../../components/card.js";
import { Empty } from "../../components/empty.js";
import { Loading } from "../../components/loading.js";
import { Pager } from "../../components/pager.js";
import { Problem } from "../../components/problem.js";
import { Stat } from "../../components/stat.js";
import { useHeldRows } from "../../hooks/use-held-rows.js";
import { usePoll } from "../../hooks/use-poll.js";
import { label, moment, word } from "../../lib/format.js";
import { PAGE_ROWS } from "../../lib/live-list.js";
import { alignedPoints, amount, points, pointsUnit } from "../../lib/money.js";
import { operationHref, route } from "../../lib/router.js";
import { html } from "../../lib/ui.js";
import { byWhom } from "../../lib/wording.js";

/** @param {string} [text] */
const figure = (text) => ({ value: points(amount(text)), unit: pointsUnit(amount(text)) });

/** @param {{account: string}} props It is empty for the scope's own balance. */
export function Statement({ account }) {
  const request = {
    account,
    pageSize: PAGE_ROWS,
    pageToken: route.value.query.get("page") ?? undefined,
  };
  const { value, error } = usePoll(async (signal) => {
    const [{ balance = {} }, page] = await Promise.all([
      call("Credit/GetBalance", { account }, signal),
      call("Credit/ListEntries", request, signal),
    ]);
    return { balance, ...page };
  }, request);
  // An entry has no id, and never changes.
  const held = useHeldRows(
    value?.entries,
    (entry) => `${entry.at} ${entry.remainingPoints}`,
    request,
  );
  if (error) return html`<${Problem} error=${error} />`;
  if (!value) return html`<${Loading} />`;
  const { balance, entries, nextPageToken } = value;
  if (!entries && !account) return null;
  if (!entries) {
    return html`<div class="card">
      <${Empty} title="It has never had points">If you expected some, check the name. It must match in full, in its own case.<//>
    </div>`;
  }
  const aligned = alignedPoints(
    held.rows.flatMap((entry) => [entry.points, entry.remainingPoints].map(amount)),
  );
  return html`<div class="stack">
    <div class="stats three">
      <${Stat} label="Remaining" ...${figure(balance.remainingPoints)} />
      <${Stat} label="Granted" ...${figure(balance.grantedPoints)} />
      <${Stat} label="Charged, less refunds" ...${figure(balance.netChargedPoints)} />
    </div>
    <${Card} title="Statement" note=${held.note || (!account && "Work without an account")}>
      <table class="statement" aria-label="Entries" data-holds>
        <thead><tr><th>Entry</th><th class="purpose">For</th><th class="number">Points</th><th class="number">Balance</th></tr></thead>
        <tbody>
          ${held.rows.map((entry) => {
            const moved = amount(entry.points);
            const note = [entry.reason, byWhom(entry.actor, entry.onBehalfOf).trim()]
              .filter(Boolean)
              .join(" · ");
            return html`<tr>
              <td>${label(word(entry.kind, "ENTRY_KIND"))}<small class="clip">${moment(entry.at ?? 0)}</small></td>
              <td class="purpose">
                ${entry.operationId && html`<a href=${operationHref(entry.operationId)}>${entry.operationId}</a>`}
                <small>${note}</small>
              </td>
              <td class="number ${moved > 0n ? "gain" : ""}">${moved > 0n ? "+" : ""}${aligned(moved)}</td>
              <td class="number">${aligned(amount(entry.remainingPoints))}</td>
            </tr>`;
          })}
        </tbody>
      </table>
      <${Pager} next=${nextPageToken && (() => nextPageToken)} />
    <//>
  </div>`;
}

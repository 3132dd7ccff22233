import { call } from "../../api/client.js";
import { Card } from "../../components/card.js";
import { Empty } from "../../components/empty.js";
import { Loading } from "../../components/loading.js";
import { Pager } from "../../components/pager.js";
import { Problem } from "../../components/problem.js";
import { useHeldRows } from "../../hooks/use-held-rows.js";
import { usePoll } from "../../hooks/use-poll.js";
import { limitOf } from "../../lib/account.js";
import { count } from "../../lib/format.js";
import { PAGE_ROWS } from "../../lib/live-list.js";
import { alignedPoints, amount } from "../../lib/money.js";
import { hrefWith, route } from "../../lib/router.js";
import { html } from "../../lib/ui.js";

/** The scope's balances, each with its account's active work and limit. @param {{chosen: string}} props */
export function Balances({ chosen }) {
  const request = {
    pageSize: PAGE_ROWS,
    pageToken: route.value.query.get("accounts") ?? undefined,
  };
  const { value, error } = usePoll(async (signal) => {
    const { balances = [], nextPageToken } = await call("Credit/ListBalances", request, signal);
    const names = balances.flatMap(({ account }) => account ?? []);
    const { accounts = [] } = names.length
      ? await call("Credit/ListAccounts", { accounts: names }, signal)
      : {};
    return { balances, accounts, nextPageToken };
  }, request);
  const { rows: balances, note } = useHeldRows(value?.balances, ({ account }) => account, request);
  if (error) return html`<${Problem} error=${error} />`;
  if (!value) return html`<${Loading} />`;
  const { accounts, nextPageToken } = value;
  const aligned = alignedPoints(balances.map(({ remainingPoints }) => amount(remainingPoints)));
  return html`<${Card} title="Balances" kind="balances" note=${note || "In points"}>
    ${
      balances.length || request.pageToken
        ? html`<ul class="choices" data-holds>
          ${balances.map(({ account: name = "", remainingPoints, gone }) => {
            const account = accounts.find((each) => each.name === name);
            return html`<li key=${name}>
              <a href=${hrefWith({ account: name, page: "" })} aria-current=${name === chosen ? "true" : undefined}>
                <span class="two-lines">
                  <span class="clip" title=${name}>${name || "(no account)"}</span>
                  ${gone && html`<small class="clip">Left this page</small>`}
                  ${account && html`<small class="clip">${count(account.active)} active · ${limitOf(account)}</small>`}
                </span>
                <span class="number">${!gone && aligned(amount(remainingPoints))}</span>
              </a>
            </li>`;
          })}
        </ul>`
        : html`<${Empty} title="No account has points yet" command="runwatch credits grant 100 --account ACCOUNT">Generation tasks are charged to a balance of credit points.<//>`
    }
    <${Pager} parameter="accounts" next=${nextPageToken && (() => nextPageToken)} />
  <//>`;
}

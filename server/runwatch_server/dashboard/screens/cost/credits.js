import { call } from "../../api/client.js";
import { Card } from "../../components/card.js";
import { Empty } from "../../components/empty.js";
import { Loading } from "../../components/loading.js";
import { Pager } from "../../components/pager.js";
import { Problem } from "../../components/problem.js";
import { UrlField } from "../../components/url-field.js";
import { usePoll } from "../../hooks/use-poll.js";
import { PAGE_ROWS } from "../../lib/live-list.js";
import { alignedPoints, amount } from "../../lib/money.js";
import { hrefWith, route } from "../../lib/router.js";
import { html } from "../../lib/ui.js";
import { Statement } from "./statement.js";

/** The scope's balances, and the statement of one of them. */
export function Credits() {
  const { query } = route.value;
  const account = query.get("account") ?? "";
  const request = { pageSize: PAGE_ROWS, pageToken: query.get("accounts") ?? undefined };
  const { value, error } = usePoll(
    (signal) => call("Credit/ListBalances", request, signal),
    request,
  );
  if (error) return html`<${Problem} error=${error} />`;
  if (!value) return html`<${Loading} />`;
  const { balances = [], nextPageToken } = value;
  if (!balances.length && !account && !request.pageToken) {
    return html`<div class="card">
      <${Empty} title="No account has points yet" command="runwatch credits grant 100 --account ACCOUNT">Generation tasks are charged to a balance of credit points.<//>
    </div>`;
  }
  const aligned = alignedPoints(balances.map(({ remainingPoints }) => amount(remainingPoints)));
  return html`<div class="columns side-first">
    <${Card} title="Balances" note="In points">
      <div class="inset"><${UrlField} name="account" label="Look up an account" placeholder="Its whole name, then Enter" /></div>
      <ul class="choices">
        ${balances.map(
          (balance) => html`<li key=${balance.account}>
          <a href=${hrefWith({ account: balance.account, page: "" })} aria-current=${(balance.account ?? "") === account ? "true" : undefined}>
            <span class="clip">${balance.account ?? "(no account)"}</span>
            <span class="number">${aligned(amount(balance.remainingPoints))}</span>
          </a>
        </li>`,
        )}
      </ul>
      <${Pager} parameter="accounts" next=${nextPageToken && (() => nextPageToken)} />
    <//>
    <${Statement} account=${account} />
  </div>`;
}

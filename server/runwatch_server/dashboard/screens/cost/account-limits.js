import { call } from "../../api/client.js";
import { Card } from "../../components/card.js";
import { Empty } from "../../components/empty.js";
import { Loading } from "../../components/loading.js";
import { Pager } from "../../components/pager.js";
import { Problem } from "../../components/problem.js";
import { useHold } from "../../hooks/use-hold.js";
import { usePoll } from "../../hooks/use-poll.js";
import { limitOf } from "../../lib/account.js";
import { count } from "../../lib/format.js";
import { PAGE_ROWS } from "../../lib/live-list.js";
import { hrefWith, route } from "../../lib/router.js";
import { html } from "../../lib/ui.js";

/** The default limit, and the accounts that have active work or a limit of their own. */
export function AccountLimits() {
  const request = { pageSize: PAGE_ROWS, pageToken: route.value.query.get("limits") ?? undefined };
  const held = useHold();
  /** @param {AbortSignal} signal @returns {Promise<Calls["Credit/ListAccounts"][1]>} */
  async function read(signal) {
    if (!held || !value?.accounts) return call("Credit/ListAccounts", request, signal);
    // Accounts come and go with their work, so rows that must hold still are read by name.
    const accounts = value.accounts.map(({ name = "" }) => name);
    const page = await call("Credit/ListAccounts", { accounts }, signal);
    return { ...page, nextPageToken: value.nextPageToken };
  }
  const { value, error } = usePoll(read, request);
  if (error) return html`<${Problem} error=${error} />`;
  if (!value) return html`<${Loading} />`;
  const { accounts, defaultMaxParallel: limit, nextPageToken } = value;
  const note =
    limit === undefined
      ? "No default limit"
      : `Default limit: ${count(limit)}${limit ? " for each account" : ", which pauses accounts"}`;
  return html`<${Card} title="Limits and active work" note=${note}>
    ${
      accounts
        ? html`<table class="breakdown limits" aria-label="Accounts" data-holds>
          <thead><tr><th>Account</th><th class="number">Active</th><th>Limit</th></tr></thead>
          <tbody>
            ${accounts.map(
              (account) => html`<tr key=${account.name}>
                <td><a class="clip" href=${hrefWith({ account: account.name, page: "" })} title=${account.name}>${account.name}</a></td>
                <td class="number">${count(account.active)}</td>
                <td>${limitOf(account)}</td>
              </tr>`,
            )}
          </tbody>
        </table>`
        : html`<${Empty} title="No ${request.pageToken ? "further " : ""}account has active work or a limit of its own" command="runwatch account ACCOUNT --max-parallel 2">The account '*' sets the default limit.<//>`
    }
    <${Pager} parameter="limits" next=${nextPageToken && (() => nextPageToken)} />
  <//>`;
}

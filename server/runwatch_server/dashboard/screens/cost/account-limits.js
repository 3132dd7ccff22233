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
import { hrefWith, route } from "../../lib/router.js";
import { html } from "../../lib/ui.js";

/** The default limit, and the accounts that have active work or a limit of their own. */
export function AccountLimits() {
  const request = { pageSize: PAGE_ROWS, pageToken: route.value.query.get("limits") ?? undefined };
  const { value, error } = usePoll(read, request);
  const held = useHeldRows(value?.accounts, ({ name }) => name, request, value?.others);

  /** @param {AbortSignal} signal @returns {Promise<Calls["Credit/ListAccounts"][1] & {others?: Account[]}>} */
  async function read(signal) {
    const page = await call("Credit/ListAccounts", request, signal);
    // Accounts come and go with their work, so a row that has left may still be held on the screen.
    const listed = new Set(page.accounts?.map(({ name }) => name));
    const accounts = held.rows.map(({ name = "" }) => name).filter((name) => !listed.has(name));
    const others = accounts.length ? await call("Credit/ListAccounts", { accounts }, signal) : {};
    return { ...page, others: others.accounts };
  }

  if (error) return html`<${Problem} error=${error} />`;
  if (!value) return html`<${Loading} />`;
  const { defaultMaxParallel: limit, nextPageToken } = value;
  const note =
    limit === undefined
      ? "No default limit"
      : `Default limit: ${count(limit)}${limit ? " for each account" : ", which pauses accounts"}`;
  return html`<${Card} title="Limits and active work" note=${held.note || note}>
    ${
      held.rows.length
        ? html`<table class="breakdown limits" aria-label="Accounts" data-holds>
          <thead><tr><th>Account</th><th class="number">Active</th><th>Limit</th></tr></thead>
          <tbody>
            ${held.rows.map(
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

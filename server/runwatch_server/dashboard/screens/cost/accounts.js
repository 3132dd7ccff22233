import { UrlField } from "../../components/url-field.js";
import { route } from "../../lib/router.js";
import { html, useLayoutEffect } from "../../lib/ui.js";
import { AccountLimits } from "./account-limits.js";
import { AccountSlots } from "./account-slots.js";
import { Balances } from "./balances.js";
import { Statement } from "./statement.js";

/**
 * The scope's accounts, or one of them. Limits and balances are two lists, since each is paged in
 * the database's own order of names, by which the page could not merge them.
 */
export function Accounts() {
  const account = route.value.query.get("account") ?? "";
  useLayoutEffect(() => void scrollTo(0, 0), [account]);
  return html`<div class="columns side-first accounts">
    <${UrlField} name="account" label="Look up an account" placeholder="Its whole name, then Enter" />
    <div class="stack">
      ${account ? html`<${AccountSlots} name=${account} />` : html`<${AccountLimits} />`}
      <${Statement} account=${account} />
    </div>
    <${Balances} chosen=${account} />
  </div>`;
}

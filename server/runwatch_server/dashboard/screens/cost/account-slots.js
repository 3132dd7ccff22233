import { call } from "../../api/client.js";
import { Bar } from "../../components/bar.js";
import { Problem } from "../../components/problem.js";
import { Stat } from "../../components/stat.js";
import { usePoll } from "../../hooks/use-poll.js";
import { limitOf } from "../../lib/account.js";
import { count } from "../../lib/format.js";
import { href } from "../../lib/router.js";
import { html } from "../../lib/ui.js";

/** An account's name, and its active work against its limit. @param {{name: string}} props */
export function AccountSlots({ name }) {
  const { value, error } = usePoll(
    (signal) => call("Credit/ListAccounts", { accounts: [name] }, signal),
    name,
  );
  if (error) return html`<${Problem} error=${error} />`;
  const account = value?.accounts?.[0];
  const { active = 0, maxParallel } = account ?? {};
  return html`<div class="heading titled">
      <h2 class="clip" title=${name}>${name}</h2>
      <div class="tools">
        <a href=${href("operations", { account: name })}>See its operations</a>
      </div>
    </div>
    <div class="stats">
      <${Stat} label="Active work" value=${account && count(active)} unit=${maxParallel ? `of ${count(maxParallel)}` : ""}>
        ${maxParallel ? html`<${Bar} fraction=${active / maxParallel} label="Slots in use" />` : ""}${account && limitOf(account)}
      <//>
    </div>`;
}

import { call } from "../../api/client.js";
import { can } from "../../api/session.js";
import { Card } from "../../components/card.js";
import { Empty } from "../../components/empty.js";
import { Loading } from "../../components/loading.js";
import { Problem } from "../../components/problem.js";
import { StateBadge } from "../../components/state-badge.js";
import { usePoll } from "../../hooks/use-poll.js";
import { useTitle } from "../../hooks/use-title.js";
import { href, route } from "../../lib/router.js";
import { html } from "../../lib/ui.js";
import { Deliveries } from "./deliveries.js";
import { Endpoint } from "./endpoint.js";

/** Each webhook, and whether it has failed deliveries. @param {AbortSignal} signal */
async function readWebhooks(signal) {
  const found = [];
  let pageToken;
  do {
    /** @type {Calls["Webhook/ListWebhooks"][1]} */
    const page = await call("Webhook/ListWebhooks", { pageToken }, signal);
    for (const webhook of page.webhooks ?? []) {
      const { deliveries } = await call(
        "Webhook/ListDeliveries",
        { webhookId: webhook.id, state: "DELIVERY_STATE_FAILED", pageSize: 1 },
        signal,
      );
      found.push({ webhook, failing: Boolean(deliveries) });
    }
    pageToken = page.nextPageToken;
  } while (pageToken);
  return found;
}

/** The state whose sign it borrows, and its words. @param {Webhook} webhook @param {boolean} hasFailed */
function healthOf({ disabled, failingSince }, hasFailed) {
  if (disabled) return ["cancelled", "Disabled"];
  if (failingSince) return ["failed", "Failing"];
  return hasFailed ? ["failed", "Has failed deliveries"] : ["succeeded", "No failed deliveries"];
}

export function WebhooksScreen() {
  useTitle("Webhooks");
  const { value, error } = usePoll(
    async (signal) => (can("admin") ? readWebhooks(signal) : []),
    "",
  );

  function content() {
    if (!can("admin")) {
      return html`<div class="card"><${Empty} title="This token may not see webhooks">Sign in with one that has the permission admin.<//></div>`;
    }
    if (error) return html`<${Problem} error=${error} />`;
    if (!value) return html`<${Loading} />`;
    if (!value.length) {
      return html`<div class="card">
        <${Empty} title="No webhooks yet" command="runwatch webhook add https://example.com/hook">A webhook posts to your service when work ends or needs an approval.<//>
      </div>`;
    }
    const id = route.value.query.get("webhook") ?? value[0].webhook.id;
    const chosen = value.find(({ webhook }) => webhook.id === id);
    return html`<div class="columns side-first">
      <${Card} title="Endpoints">
        <ul class="choices">
          ${value.map(({ webhook, failing }) => {
            const [state, text] = healthOf(webhook, failing);
            return html`<li key=${webhook.id}>
              <a class="tall" href=${href("webhooks", { webhook: webhook.id })} aria-current=${webhook.id === id ? "true" : undefined}>
                <span class="clip" title=${webhook.url}>${webhook.url?.replace(/^https?:\/\//, "")}</span>
                <${StateBadge} state=${state} text=${text} />
              </a>
            </li>`;
          })}
        </ul>
      <//>
      ${
        chosen
          ? html`<div class="stack" key=${id}><${Endpoint} ...${chosen} /><${Deliveries} ...${chosen} /></div>`
          : html`<div class="card"><${Empty} title="That webhook is not in this scope">Choose one from the list.<//></div>`
      }
    </div>`;
  }

  return html`<div class="heading"><h1>Webhooks</h1></div>${content()}`;
}

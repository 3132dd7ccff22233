import { askToRedeliver } from "../../actions/webhooks.js";
import { call } from "../../api/client.js";
import { Card } from "../../components/card.js";
import { Loading } from "../../components/loading.js";
import { Pager } from "../../components/pager.js";
import { Problem } from "../../components/problem.js";
import { StateBadge } from "../../components/state-badge.js";
import { Time } from "../../components/time.js";
import { useHeldRows } from "../../hooks/use-held-rows.js";
import { useHold } from "../../hooks/use-hold.js";
import { usePoll } from "../../hooks/use-poll.js";
import { label, plural, word } from "../../lib/format.js";
import { PAGE_ROWS } from "../../lib/live-list.js";
import { hrefWith, operationHref, route } from "../../lib/router.js";
import { html, useState } from "../../lib/ui.js";

/** The state of operations whose sign each state of deliveries borrows. @type {Record<string, string>} */
const SIGNS = { failed: "failed", pending: "queued", delivered: "succeeded" };

/** @param {{webhook: Webhook, failing: boolean}} props */
export function Deliveries({ webhook, failing }) {
  const { query } = route.value;
  const [usual] = useState(failing ? "failed" : "all");
  const shown = query.get("state") ?? usual;
  const state = /** @type {Delivery["state"]} */ (
    shown === "all" ? undefined : `DELIVERY_STATE_${shown.toUpperCase()}`
  );
  const request = {
    webhookId: webhook.id,
    state,
    pageSize: PAGE_ROWS,
    pageToken: query.get("page") ?? undefined,
  };
  const holding = useHold();
  const { value, error } = usePoll(async (signal) => {
    const page = await call("Webhook/ListDeliveries", request, signal);
    // A row that is held may have changed its state, and a delivery cannot be read by its id.
    const latest = { webhookId: webhook.id, pageSize: 4 * PAGE_ROWS };
    const others = holding ? await call("Webhook/ListDeliveries", latest, signal) : {};
    return { ...page, others: others.deliveries };
  }, request);
  const held = useHeldRows(value?.deliveries, ({ id }) => id, request, value?.others);
  const tools = html`<nav class="segments" aria-label="Deliveries by state">
    ${["all", ...Object.keys(SIGNS)].map((name) => html`<a href=${hrefWith({ state: name, page: "" })} aria-current=${name === shown ? "true" : undefined}>${label(name)}</a>`)}
  </nav>`;

  return html`<${Card} title="Deliveries" note=${held.note} tools=${tools}>
    ${error ? html`<${Problem} error=${error} />` : !value && html`<${Loading} />`}
    ${value && !held.rows.length && html`<p class="nothing">No ${state ? shown : ""} deliveries in the last 30 days.</p>`}
    ${
      held.rows.length > 0 &&
      html`<ul class="rows" data-holds>
      ${held.rows.map((delivery) => {
        const { id, operationId, lastStatus, lastError, attempts, nextAttemptAt } = delivery;
        const name = word(delivery.state, "DELIVERY_STATE");
        const retrying = name === "pending" && attempts && (lastError || lastStatus);
        const answer = lastError || (lastStatus ? `HTTP ${lastStatus}` : "Not sent yet");
        return html`<li key=${id} class="delivery-row">
          ${delivery.gone ? html`<small>Left this list</small>` : html`<${StateBadge} state=${retrying ? "timed_out" : SIGNS[name]} text=${retrying ? "Retrying" : label(name)} />`}
          <span class="two-lines">
            <span class="clip">${delivery.type}</span>
            ${operationId && html`<a class="clip id" href=${operationHref(operationId)}>${operationId}</a>`}
          </span>
          <span class="two-lines">
            <span class="clip" title=${answer}>${answer}</span>
            <small class="clip"><${Time} at=${delivery.createdAt} /> · ${plural(attempts, "attempt")}${nextAttemptAt && html` · next <${Time} at=${nextAttemptAt} />`}</small>
          </span>
          <button onClick=${() => askToRedeliver(webhook, id)}>Resend</button>
        </li>`;
      })}
    </ul>`
    }
    <${Pager} next=${value?.nextPageToken && (() => value.nextPageToken)} />
  <//>`;
}

import { call } from "../api/client.js";
import { ask } from "../components/dialog.js";
import { plural } from "../lib/format.js";

/** @param {Webhook} webhook @param {string} [deliveryId] By default, all that have failed. */
export function askToRedeliver({ id, url, disabled }, deliveryId) {
  ask({
    title: deliveryId ? "Send this delivery again?" : "Send all failed deliveries again?",
    body: `Each keeps its id, so that ${url} can tell a repeat.${disabled ? " This also enables the webhook." : ""}`,
    confirm: "Send again",
    async run() {
      const { queued } = await call("Webhook/Redeliver", { webhookId: id, deliveryId });
      return `Queued ${plural(queued, "delivery", "deliveries")}.`;
    },
  });
}

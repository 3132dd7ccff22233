import { call, requestId } from "../api/client.js";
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
      const sent = Number(queued ?? 0)
        ? `Queued ${plural(queued, "delivery", "deliveries")}.`
        : "Nothing was queued, because no delivery was left to send again.";
      return disabled ? `The webhook is enabled. ${sent}` : sent;
    },
  });
}

/** @param {Webhook} webhook @param {(secret: string) => void} show */
export function askToRotate({ id }, show) {
  const request = { id, requestId: requestId() };
  ask({
    title: "Rotate this webhook's secret?",
    body: "For 24 hours, requests are signed with both the old secret and the new one. Give the receiver the new one in that time.",
    fields: [
      {
        name: "now",
        label: "Stop signing with old secrets now",
        type: "checkbox",
        hint: "Deliveries then fail, and are tried again, until the receiver has the new one.",
      },
    ],
    confirm: "Rotate",
    async run({ now }) {
      const overlap = now ? "0s" : undefined;
      const { secret = "" } = await call("Webhook/RotateWebhookSecret", { ...request, overlap });
      show(secret);
      return "Rotated the secret.";
    },
  });
}

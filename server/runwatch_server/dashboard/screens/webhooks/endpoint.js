import { askToRedeliver, askToRotate } from "../../actions/webhooks.js";
import { Card } from "../../components/card.js";
import { CopyButton } from "../../components/copy-button.js";
import { Facts } from "../../components/facts.js";
import { Problem } from "../../components/problem.js";
import { moment, word } from "../../lib/format.js";
import { html, useState } from "../../lib/ui.js";

/** @param {Filter} filter */
const conditions = ({
  ids = [],
  kinds = [],
  states = [],
  names = [],
  groupId,
  account,
  tags = {},
}) =>
  Object.entries({
    id: ids.join(", "),
    kind: kinds.map((kind) => word(kind, "KIND")).join(", "),
    state: states.map((state) => word(state, "STATE")).join(", "),
    name: names.join(", "),
    group: groupId,
    account,
    tags: Object.entries(tags)
      .map((tag) => tag.join(":"))
      .join(", "),
  }).flatMap(([name, value]) => (value ? `${name}: ${value}` : []));

/** @param {string[]} texts */
const tags = (texts) =>
  texts.length &&
  html`<span class="tags">${texts.map((text) => html`<span class="tag">${text}</span>`)}</span>`;

/** @param {{webhook: Webhook, failing: boolean}} props */
export function Endpoint({ webhook, failing }) {
  const { disabled, failingSince, lastError, gaps = [], previousSecretExpiresAt: expiry } = webhook;
  const [secret, setSecret] = useState("");
  const rotate = html`<button onClick=${() => askToRotate(webhook, setSecret)}>Rotate secret</button>`;
  const resend =
    (failing || disabled) &&
    html`<button class="primary" onClick=${() => askToRedeliver(webhook)}>${disabled ? "Enable and resend" : "Resend all failed"}</button>`;
  const facts = [
    ["URL", webhook.url],
    ["Id", html`<span class="id">${webhook.id}</span>`],
    ["Sends", tags(webhook.types ?? [])],
    ["About", tags(conditions(webhook.filter ?? {})) || "All operations"],
    ["Created", moment(webhook.createdAt ?? 0)],
    [
      "New secret",
      secret &&
        html`Give it to the receiver. It is not shown again.
          <div class="command"><code>${secret}</code><${CopyButton} text=${secret} what="the secret" /></div>`,
    ],
    [
      "Old secret",
      expiry && `${Date.parse(expiry) > Date.now() ? "Signs" : "Signed"} until ${moment(expiry)}`,
    ],
    [
      "Was disabled",
      gaps.length &&
        gaps.map(
          ({ start = "", end }) =>
            html`<div>${moment(start)} to ${end ? moment(end) : "now"}</div>`,
        ),
    ],
  ];
  return html`<${Card} title="Endpoint" tools=${[rotate, resend]}>
    ${disabled && html`<${Problem} error=${new Error(`Disabled, because ${webhook.disabledReason}`)} advice="Mend the receiver, then enable it. Until then, nothing is queued for it." />`}
    ${!disabled && failingSince && html`<${Problem} error=${new Error(`Failing since ${moment(failingSince)}: ${lastError}`)} advice="Its deliveries are being tried again." />`}
    <${Facts} facts=${facts} />
  <//>`;
}

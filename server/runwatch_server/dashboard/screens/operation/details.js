import { Card } from "../../components/card.js";
import { Facts } from "../../components/facts.js";
import { Time } from "../../components/time.js";
import { duration, moment } from "../../lib/format.js";
import { accountHref, groupHref, href, operationHref } from "../../lib/router.js";
import { silenceOf, stallTimeoutOf } from "../../lib/silence.js";
import { html } from "../../lib/ui.js";

/** @param {string | undefined} text @param {string} target */
const link = (text, target) => text && html`<a href=${target}>${text}</a>`;

/** @param {{operation: Operation}} props */
export function Details({ operation }) {
  const { id, name, parentId, groupId, account, holder, rerunOf, rerunAs, policy } = operation;
  const source = operation.generation?.spec?.lineage?.parentId;
  const tags = Object.entries(operation.tags ?? {})
    .sort()
    .map(
      ([key, value]) =>
        html`<a class="tag" href=${href("operations", { tag: `${key}:${value}` })}>${key}: ${value}</a>`,
    );
  const when = (/** @type {string | undefined} */ time) => time && moment(time);
  const [silence, stallTimeout] = [silenceOf(operation), stallTimeoutOf(operation)];
  const facts = [
    ["Name", link(name, href("operations", { name }))],
    ["Parent", link(parentId, operationHref(parentId))],
    ["Children", operation.tree && link("List them", href("operations", { parent: id }))],
    ["Group", link(groupId, groupHref(groupId))],
    ["Account", link(account, accountHref(account))],
    [
      "Worker",
      holder
        ? link(holder.worker, href("workers", { name: holder.worker }))
        : operation.attempts?.at(-1)?.worker,
    ],
    ["Last heard", holder?.lastHeardAt && html`<${Time} at=${holder.lastHeardAt} />`],
    ["Silent for", silence !== undefined && duration(silence)],
    ["Stalls after", stallTimeout && `${duration(stallTimeout)} of silence`],
    ["Created", when(operation.createdAt)],
    ["Started", when(operation.startedAt)],
    ["Ended", when(operation.endedAt)],
    ["Checkpoint", !operation.generation && (operation.hasCheckpoint ? "Saved" : "None")],
    ["Timeout", policy?.timeout && duration(parseFloat(policy.timeout) * 1000)],
    ["Priority", operation.priority],
    ["Locks", operation.locks?.join(", ")],
    ["Rerun of", link(rerunOf, operationHref(rerunOf))],
    ["Rerun as", link(rerunAs, operationHref(rerunAs))],
    ["Derived from", link(source, operationHref(source))],
    ["Tags", tags.length && html`<span class="tags">${tags}</span>`],
  ];
  return html`<${Card} title="Details"><${Facts} facts=${facts} /><//>`;
}

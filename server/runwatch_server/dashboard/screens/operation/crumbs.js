import { titleOf } from "../../lib/operation.js";
import { groupHref, href, operationHref } from "../../lib/router.js";
import { html } from "../../lib/ui.js";

/** @param {Operation} operation */
const link = (operation) =>
  html`<a key=${operation.id} href=${operationHref(operation.id)} title="${titleOf(operation)} ${operation.id}">${titleOf(operation)}</a>`;

/** @param {string} [id] */
const deleted = (id) => html`<span title=${id}>Deleted: ${id}</span>`;

/** What is known above an operation whose parent is deleted. @param {Operation} top @param {Operation} [root] */
function beyond({ parentId, rootId }, root) {
  if (parentId === rootId) return deleted(parentId);
  return html`${root?.tree ? link(root) : deleted(rootId)}<span title="Any levels between these are unknown">…</span>${deleted(parentId)}`;
}

/**
 * The way to an operation: its ancestors, and its group.
 * @param {{operation?: Operation, tree: import("../../api/live-tree.js").LiveTree}} props
 */
export function Crumbs({ operation, tree }) {
  const path = operation ? tree.path : [];
  const [top] = path;
  return html`<nav class="crumbs" aria-label="Breadcrumb">
    <a href=${href("operations")}>Operations</a>
    ${top?.parentId && beyond(top, tree.known.get(top.rootId ?? ""))}
    ${path.slice(0, -1).map(link)}
    ${operation?.groupId && html`<a href=${groupHref(operation.groupId)}>${operation.groupId}</a>`}
  </nav>`;
}

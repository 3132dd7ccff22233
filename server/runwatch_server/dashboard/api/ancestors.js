import { byId } from "../lib/tree.js";
import { listIds } from "./client.js";

/**
 * Adds the ancestors of some operations to `known`, with at most one call for each level.
 * @param {Operation[]} operations
 * @param {Map<string, Operation>} known
 * @param {AbortSignal} signal
 * @param {string[]} [asked] Ids that have been asked for, and are deleted unless they are known.
 */
export async function readAncestors(operations, known, signal, asked = []) {
  const seen = new Set();
  for (let level = operations; level.length;) {
    const ids = [...new Set(level.flatMap(({ parentId }) => parentId ?? []))].filter(
      (id) => !seen.has(id),
    );
    const unread = ids.filter((id) => !known.has(id) && !asked.includes(id));
    for (const [id, parent] of byId(await listIds(unread, signal))) known.set(id, parent);
    for (const id of ids) seen.add(id);
    level = ids.flatMap((id) => known.get(id) ?? []);
  }
}

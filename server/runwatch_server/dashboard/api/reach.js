// How much a cancel would stop.
import { ancestorsOf, byId, rootIdOf, unfinishedIn } from "../lib/tree.js";
import { readAncestors } from "./ancestors.js";
import { call, list, listIds } from "./client.js";

const MOST_MEMBERS = 1000;

/**
 * @typedef {object} Reach
 * @property {number} named The unfinished operations among those that the cancel names.
 * @property {number} all Those, and the unfinished ones below any that it names.
 * @property {boolean} [partial] Not everything was read, so `all` is a lower bound.
 */

/** @param {string[]} ids @param {AbortSignal} signal @returns {Promise<Reach>} */
export const reachOfIds = async (ids, signal) => reachOf(await listIds(ids, signal), signal);

/** @param {string | undefined} groupId @param {AbortSignal} signal @returns {Promise<Reach>} */
export async function reachOfGroup(groupId, signal) {
  const { operations, nextPageToken } = await list({ filter: { groupId } }, MOST_MEMBERS, signal);
  const reach = await reachOf(operations, signal);
  if (!nextPageToken) return reach;
  const { group } = await call("Status/GetGroup", { groupId }, signal);
  const named = unfinishedIn({ tree: { counts: group?.counts } });
  // A member that was not read may be below one that was, so the two counts cannot be added.
  return { named, all: Math.max(named, reach.all), partial: true };
}

/** @param {Operation[]} operations @param {AbortSignal} signal @returns {Promise<Reach>} */
async function reachOf(operations, signal) {
  const live = operations.filter(unfinishedIn);
  const parents = live.filter(({ tree }) => tree);
  const mayBeCovered = live.filter((each) =>
    parents.some((parent) => parent !== each && rootIdOf(parent) === each.rootId),
  );
  const known = byId(operations);
  await readAncestors(mayBeCovered, known, signal);
  const tops = live.filter((each) => !ancestorsOf(each, known).some((up) => parents.includes(up)));
  return {
    named: live.filter(({ done }) => !done).length,
    all: tops.reduce((all, top) => all + unfinishedIn(top), 0),
  };
}

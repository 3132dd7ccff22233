// Reads the members of a group with their inputs and metrics, in the server's order.
import { PAGE_ROWS } from "../lib/live-list.js";
import { memberOf } from "../lib/member.js";
import { stateEnums, STATES } from "../lib/operation.js";
import { ApiError, call, list } from "./client.js";
import { serverNow } from "./connection.js";

/** @typedef {import("../lib/member.js").Member} Member */
/** @typedef {{orderBy: string, descending: boolean}} Order */
/** @typedef {{members: Member[], total?: number, first?: number, next?: string}} Page Only a ranked one has a total. */

// Inputs may be large, so the sample is bounded in answers as well as in rows.
const [SAMPLE_ROWS, SAMPLE_ANSWERS] = [500, 4];
const BEGUN = stateEnums(...STATES.filter((state) => state !== "queued"));

/** @param {Calls["Output/Compare"][0]} request @param {AbortSignal} signal */
async function compare(request, signal) {
  const readAt = serverNow();
  const { rows = [], remainingIds = [], total = 0 } = await call("Output/Compare", request, signal);
  return { members: rows.map((row) => memberOf(row, readAt)), remainingIds, total };
}

/** Gives nothing if more match than the server ranks. @param {Calls["Output/Compare"][0]} request @param {AbortSignal} signal */
const rank = (request, signal) =>
  compare(request, signal).catch((error) => {
    if (!(error instanceof ApiError && error.reason === "LIMIT_EXCEEDED")) throw error;
  });

/**
 * Those of the ids that are in the group, in the same order.
 * @param {string | undefined} groupId @param {string[]} ids @param {Member[]} fresh These need no read. @param {AbortSignal} signal
 */
export async function readMembers(groupId, ids, fresh, signal) {
  const found = new Map(fresh.map((member) => [member.id, member]));
  for (let unread = ids.filter((id) => !found.has(id)); unread.length;) {
    const { members, remainingIds } = await compare({ filter: { groupId, ids: unread } }, signal);
    for (const member of members) found.set(member.id, member);
    unread = remainingIds;
  }
  return ids.flatMap((id) => found.get(id) ?? []);
}

/**
 * One page in the given order, or with the newest first if there are too many to rank.
 * @param {Filter} filter @param {Order} order @param {string} page Its number, or a token of List. @param {AbortSignal} signal
 * @returns {Promise<Page>}
 */
export async function readPage(filter, order, page, signal) {
  const number = /^[1-9]\d{0,2}$/.test(page) ? Number(page) : 0;
  const first = Math.max(0, number - 1) * PAGE_ROWS;
  const ranked = await rank({ filter, ...order, limit: first + PAGE_ROWS }, signal);
  if (!ranked) return readNewest(filter, number ? "" : page, signal);
  const { members, remainingIds, total } = ranked;
  const ids = [...members.map(({ id }) => id), ...remainingIds].slice(first);
  const next = first + PAGE_ROWS < total ? String(first / PAGE_ROWS + 2) : undefined;
  return { members: await readMembers(filter.groupId, ids, members, signal), total, first, next };
}

/** @param {Filter} filter @param {string} pageToken @param {AbortSignal} signal */
async function readNewest(filter, pageToken, signal) {
  const { operations, nextPageToken } = await list({ filter, pageToken }, PAGE_ROWS, signal);
  const ids = operations.map(({ id = "" }) => id);
  return { members: await readMembers(filter.groupId, ids, [], signal), next: nextPageToken };
}

/** The first few in an order, or none if there are too many to rank. @param {Filter} filter @param {Order} order @param {number} limit @param {AbortSignal} signal */
export async function readFirst(filter, order, limit, signal) {
  const { members = [], remainingIds = [] } =
    (await rank({ filter, ...order, limit }, signal)) ?? {};
  return [...members, ...(await readMembers(filter.groupId, remainingIds, [], signal))];
}

/**
 * The members from which the columns and the plot are made. The oldest are taken, since those are
 * the first to have metrics.
 * @param {Filter} filter @param {AbortSignal} signal
 */
export async function readSample(filter, signal) {
  const ranked = await rank({ filter, limit: SAMPLE_ROWS }, signal);
  if (!ranked) {
    const begun = { ...filter, states: filter.states?.length ? filter.states : BEGUN };
    return (await readNewest(begun, "", signal)).members;
  }
  const { members } = ranked;
  for (
    let answers = 1, ids = ranked.remainingIds;
    ids.length && answers < SAMPLE_ANSWERS;
    answers++
  ) {
    const answer = await compare({ filter: { ...filter, ids } }, signal);
    members.push(...answer.members);
    ids = answer.remainingIds;
  }
  return members;
}

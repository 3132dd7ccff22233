import { call } from "../api/client.js";
import { isOffered } from "../lib/shortage.js";
import { usePoll } from "./use-poll.js";

const MOST_WORKERS = 200;

/**
 * Follows the workers, who come and go with no event, while any of this work waits for one.
 * @param {Operation[]} operations @param {number} now
 * @returns {import("../lib/shortage.js").Supply | undefined}
 */
export function useSupply(operations, now) {
  const offered = operations.filter((operation) => isOffered(operation, now));
  const read = async (/** @type {AbortSignal} */ signal) => {
    if (!offered.length) return undefined;
    const page = await call("Worker/ListWorkers", { pageSize: MOST_WORKERS }, signal);
    const supply = { workers: page.workers ?? [], whole: !page.nextPageToken };
    if (supply.whole || offered.length > 1) return supply;
    // Only a Get answers for the workers beyond the page. It brings the input, so lists go without.
    const { operation } = await call("Status/Get", { id: offered[0].id }, signal);
    return { ...supply, unwanted: operation?.blocker?.noWorker ? operation.id : undefined };
  };
  return usePoll(read, offered.length > 0, { settled: !offered.length }).value;
}

import { ApiError, call } from "../api/client.js";
import { usePoll } from "./use-poll.js";

/**
 * Tells whether an operation's group is closed, and would therefore refuse its rerun.
 * @param {Operation[]} operations Those that will be asked about.
 */
export function useClosedGroups(operations) {
  const ids = [...new Set(operations.flatMap(({ groupId }) => groupId ?? []))].sort();
  const { value: closed = [] } = usePoll(async (signal) => {
    const found = [];
    for (const groupId of ids) {
      try {
        if ((await call("Status/GetGroup", { groupId }, signal)).group?.closed) found.push(groupId);
      } catch (error) {
        if (!(error instanceof ApiError) || error.reason !== "NOT_FOUND") throw error;
      }
    }
    return found;
  }, ids);
  return (/** @type {Operation} */ { groupId = "" }) => closed.includes(groupId);
}

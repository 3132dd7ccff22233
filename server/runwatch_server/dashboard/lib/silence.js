// How long running work has made no report and no output.
import { duration, millis } from "./format.js";
import { stateOf } from "./operation.js";
import { unfinishedBelow } from "./tree.js";

// A shorter silence is usual, so lists do not mention it.
const LONG_MILLIS = 60_000;

/**
 * The milliseconds of its silence, unless it waits for an approval or for children. Output makes
 * no event, so a silence is known only up to the last read.
 * @param {Operation} operation
 */
export function silenceOf(operation) {
  const { lastActiveAt, readAt, updatedAt } = operation;
  const atWork = ["starting", "running"].includes(stateOf(operation));
  if (!atWork || !lastActiveAt || unfinishedBelow(operation)) return undefined;
  return Math.max(0, (readAt ?? millis(updatedAt)) - millis(lastActiveAt));
}

/** In milliseconds. @param {Operation} operation */
export const stallTimeoutOf = ({ policy }) =>
  policy?.stallTimeout ? parseFloat(policy.stallTimeout) * 1000 : undefined;

/** It is empty until the silence has lasted a minute, or half of the stall timeout. @param {Operation} operation */
export function silenceWarning(operation) {
  const silence = silenceOf(operation);
  const shortest = Math.min(LONG_MILLIS, (stallTimeoutOf(operation) ?? Infinity) / 2);
  return silence !== undefined && silence >= shortest ? `Silent for ${duration(silence)}` : "";
}

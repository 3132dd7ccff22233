import { count } from "./format.js";

/** An account's limit, and where that comes from. @param {Account} account */
export function limitOf({ maxParallel, hasOwnLimit }) {
  if (maxParallel === undefined) return "No limit";
  const limit = maxParallel ? `Limit ${count(maxParallel)}` : "Paused";
  return `${limit} (${hasOwnLimit ? "own" : "default"})`;
}

// Why no worker takes queued work, in the words of the client's _frontend/shortages.py.
import { count, millis } from "./format.js";
import { isBlocked, isScheduled, stateOf } from "./operation.js";
import { asksFor, choices, isFull, quoted, takes, unmet } from "./workers.js";

/**
 * @typedef {object} Supply The first page of the workers.
 * @property {ListedWorker[]} workers
 * @property {boolean} whole There are no others.
 * @property {string} [unwanted] The id of work that the server says none of the others takes either.
 */
/** @typedef {{cause: "absent" | "unmatched" | "draining" | "busy", reason: string}} Shortage */

/** Whether any worker that asked for it could claim it now. @param {Operation} operation @param {number} now */
export const isOffered = (operation, now) =>
  stateOf(operation) === "queued" &&
  !(isBlocked(operation) || operation.reservedBy || isScheduled(operation)) &&
  !(millis(operation.nextAttemptAt) > now);

/**
 * Nothing if a worker may be about to take it, or if it waits for something else.
 * @param {Operation} operation @param {number} now @param {Supply} [supply]
 * @returns {Shortage | undefined}
 */
export function shortageOf(operation, now, supply) {
  if (!supply || !isOffered(operation, now)) return undefined;
  const { workers, whole, unwanted } = supply;
  if (!whole && unwanted !== operation.id) return undefined;
  const takers = workers.filter((worker) => asksFor(worker, operation));
  const staying = takers.filter(({ draining }) => !draining);
  if (staying.length) return whole && staying.every(isFull) ? busy(staying) : undefined;
  if (takers.length) return { cause: "draining", reason: `${subject(takers)} draining` };
  // One that claims by id is waiting for its own work, and offers to take no other.
  const asking = workers.filter(({ filter, draining }) => filter && !filter.ids && !draining);
  if (asking.length) return { cause: "unmatched", reason: mismatch(operation, asking, whole) };
  if (whole) return { cause: "absent", reason: absence(workers) };
  return { cause: "unmatched", reason: "no worker has asked for it" };
}

/** @param {ListedWorker[]} takers */
const subject = (takers) =>
  takers.length === 1
    ? `the worker that takes it, ${quoted(takers[0].name ?? "")}, is`
    : `the ${count(takers.length)} workers that take it are`;

/** @param {ListedWorker[]} takers @returns {Shortage} */
function busy(takers) {
  const places = count(takers.reduce((all, { places = 0 }) => all + places, 0));
  const reason = `${subject(takers)} busy, with ${places} of ${places} places in use`;
  return { cause: "busy", reason };
}

/** @param {string[]} texts */
const distinct = (texts) => [...new Set(texts)];

/** @param {ListedWorker[]} present */
function absence(present) {
  if (!present.length) return "no worker is here";
  const doings = present.map((one) => (one.draining ? "are draining" : "do only their own work"));
  return `no worker is asking for work; those that are here ${distinct(doings).sort().join(" or ")}`;
}

/** @param {Operation} operation @param {ListedWorker[]} asking @param {boolean} whole */
function mismatch(operation, asking, whole) {
  const { name = "" } = operation;
  const named = asking.filter(({ filter }) => filter?.names?.includes(name));
  if (named.length) {
    const lacks = named.map((one) => unmet(one, operation)).sort((a, b) => a.length - b.length);
    const ways = distinct(lacks.map((lacking) => lacking.join(" and ")));
    return `workers take ${quoted(name)} only ${choices(ways)}`;
  }
  const nearest = distinct(asking.flatMap(({ filter }) => filter?.names ?? []))
    .sort()
    .map((offered) => ({ offered, likeness: likeness(name, offered) }))
    .sort((a, b) => b.likeness - a.likeness)
    .map(({ offered }) => quoted(offered));
  const others = asking.filter(({ filter }) => !filter?.names).map((one) => takes(one, quoted));
  const wanted = !nearest.length ? "such work" : name ? quoted(name) : "work without a name";
  const offers = choices([...nearest, ...distinct(others).sort()]);
  return `no worker has asked for ${wanted}; ${whole ? "those" : "some of those"} that are here take ${offers}`;
}

/** The share of letters that two names have in common, which a typo hardly changes. @param {string} one @param {string} other */
function likeness(one, other) {
  let rest = other.toLowerCase();
  for (const letter of one.toLowerCase()) rest = rest.replace(letter, "");
  return (other.length - rest.length) / Math.max(one.length, other.length, 1);
}

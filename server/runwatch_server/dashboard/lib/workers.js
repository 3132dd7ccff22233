// What a listed worker takes and how busy it is, in the words of the client's _frontend/workers.py.
import { count, word } from "./format.js";
import { rootIdOf } from "./tree.js";

const MOST_CHOICES = 3;
const LONGEST_WORD = 60;

/** @typedef {(text: string) => string} Quote */

/** @type {Quote} */
export function quoted(text) {
  const letters = [...text];
  return `“${letters.slice(0, LONGEST_WORD).join("")}${letters.length > LONGEST_WORD ? "…" : ""}”`;
}

/** The first few as in "a, b or c", with a count of the rest. @param {string[]} words */
export function choices(words) {
  const rest = words.length - MOST_CHOICES;
  const shown = rest > 0 ? [...words.slice(0, MOST_CHOICES), `${count(rest)} more`] : words;
  return [shown.slice(0, -1).join(", "), shown.at(-1)].filter(Boolean).join(" or ");
}

/** @param {Filter} filter */
const kindsOf = ({ kinds = [] }) => kinds.map((kind) => word(kind, "KIND")).join(" or ");

/**
 * What a filter asks of work besides its name and kind, each with its test.
 * @param {Filter} filter @param {Quote} quote
 * @returns {Generator<[string, (work: Operation) => boolean]>}
 */
function* conditions(filter, quote) {
  const { ids, groupId, tags = {}, account, parentId, rootId, rootsOnly, states, done } = filter;
  if (ids) yield [`with the id ${choices(ids.map(quote))}`, ({ id = "" }) => ids.includes(id)];
  if (groupId) yield [`in the group ${quote(groupId)}`, (work) => work.groupId === groupId];
  for (const [key, value] of Object.entries(tags).sort())
    yield [`with the tag ${quote(`${key}=${value}`)}`, (work) => work.tags?.[key] === value];
  if (account) yield [`of the account ${quote(account)}`, (work) => work.account === account];
  if (parentId) yield [`with the parent ${quote(parentId)}`, (work) => work.parentId === parentId];
  if (rootId) yield [`in the tree of ${quote(rootId)}`, (work) => rootIdOf(work) === rootId];
  if (rootsOnly) yield ["with no parent", (work) => !work.parentId];
  if (done || states?.includes("STATE_QUEUED") === false)
    yield ["when it is not queued", () => false];
}

/** What a worker asks for that the work lacks, apart from its name. @param {ListedWorker} worker @param {Operation} operation */
export function unmet({ filter = {} }, operation) {
  const isKind = !filter.kinds || filter.kinds.some((kind) => kind === operation.kind);
  const lacking = [...conditions(filter, quoted)].filter(([, isMet]) => !isMet(operation));
  return [...(isKind ? [] : [`as a ${kindsOf(filter)}`]), ...lacking.map(([words]) => words)];
}

/** @param {ListedWorker} worker @param {Operation} operation */
export const asksFor = (worker, operation) =>
  Boolean(worker.filter) &&
  (worker.filter?.names?.includes(operation.name ?? "") ?? true) &&
  !unmet(worker, operation).length;

/** Its filter, as in "any job named “train” in the group “sweep-7”". @param {ListedWorker} worker @param {Quote} [quote] */
export function takes({ filter }, quote = (text) => `“${text}”`) {
  if (!filter) return "only its own work";
  const [any, names] = [`any ${kindsOf(filter) || "work"}`, filter.names?.map(quote).join(" or ")];
  const work = !names ? any : filter.kinds ? `${any} named ${names}` : names;
  return [work, ...[...conditions(filter, quote)].map(([words]) => words)].join(" ");
}

/** Work that waits for an approval or for children has given up its place. @param {ListedWorker} worker */
export const placesInUse = ({ active = 0, waiting = 0 }) => active - waiting;

/** @param {ListedWorker} worker */
export const isFull = (worker) => placesInUse(worker) >= (worker.places ?? Infinity);

/** @param {ListedWorker} worker */
export function workerState(worker) {
  if (worker.draining) return "draining";
  if (isFull(worker)) return "full";
  return placesInUse(worker) ? "working" : "idle";
}

// A tree as rows, on one axis of time.
import { duration, micros } from "./format.js";
import { spansOf } from "./timeline.js";
import { sizeOf } from "./tree.js";

export const MOST_ROWS = 400;
const MOST_SPANS = 16;
const MOST_TICKS = 5;
const [SECOND, MINUTE, HOUR, DAY] = [1000, 60_000, 3_600_000, 86_400_000];
const STEPS = [
  ...[1, 2, 5, 10, 20, 50, 100, 200, 500],
  ...[SECOND, MINUTE].flatMap((unit) => [1, 2, 5, 10, 15, 30].map((each) => each * unit)),
  ...[1, 2, 3, 6, 12].map((each) => each * HOUR),
];

/**
 * @typedef {object} Row An operation, or a count of what is left out below it.
 * @property {Operation} operation
 * @property {number} depth
 * @property {boolean} [open]
 * @property {number} [omitted]
 * @property {boolean} [deleted] What is left out is deleted, or is below work that is.
 */

/** @param {import("../api/live-tree.js").Draft} tree @returns {Row[]} */
export function rowsOf(tree) {
  const { path, branches, open } = tree;
  const children = shareRows(tree);
  /** @param {Operation} operation @param {number} depth @returns {Row[]} */
  function rowsFrom(operation, depth) {
    const { id = "" } = operation;
    if (!operation.tree || !open.get(id)) return [{ operation, depth }];
    const shown = children.get(id) ?? [];
    const omitted = shown.reduce((rest, child) => rest - sizeOf(child), sizeOf(operation) - 1);
    const branch = branches.get(id);
    const deleted =
      branch?.more === false &&
      branch.counts === countsOf(operation) &&
      shown.length >= branch.ids.length;
    return [
      { operation, depth, open: true },
      ...shown.flatMap((child) => rowsFrom(child, depth + 1)),
      ...(omitted > 0 ? [{ operation, depth: depth + 1, omitted, deleted }] : []),
    ];
  }
  return path.length ? rowsFrom(path[0], 0) : [];
}

/** Its tree's counts, as text that changes when they do. @param {Operation} operation */
export const countsOf = ({ tree }) => JSON.stringify(Object.entries(tree?.counts ?? {}).sort());

/**
 * The children to show in each open branch, the earliest first. The path always has its rows, and
 * the branches that were opened first get the rest.
 * @param {import("../api/live-tree.js").Draft} tree
 */
function shareRows({ known, path, branches, open }) {
  /** @type {Map<string, Operation[]>} */
  const children = new Map();
  let room = MOST_ROWS - path.length;
  for (const [id, isOpen] of open) {
    if (!isOpen) continue;
    const next = path.find(({ parentId }) => parentId === id);
    const listed = (branches.get(id)?.ids ?? []).flatMap((child) =>
      child === next?.id ? next : (known.get(child) ?? []),
    );
    const shown = listed.filter((child) => child === next || room-- > 0);
    if (next && !shown.includes(next)) shown.push(next);
    // The members of a batch share their time, and keep the order of the list.
    children.set(
      id,
      shown.reverse().sort((a, b) => Number(micros(a.createdAt) - micros(b.createdAt))),
    );
  }
  return children;
}

/** The spans of a row's bar. @param {Operation} operation @param {number} now */
export function barOf(operation, now) {
  const spans = spansOf(operation, now).filter(({ tone }) => tone !== "money");
  if (spans.length <= MOST_SPANS) return spans;
  const [earlier, later] = [spans.slice(0, 1 - MOST_SPANS), spans.slice(1 - MOST_SPANS)];
  const to = Math.max(...earlier.map((span) => span.to));
  return [{ ...spans[0], label: "Earlier attempts and waits", tone: "running", to }, ...later];
}

/** Round times along an axis. @param {number} length In milliseconds. */
export function ticksOf(length) {
  const least = length / MOST_TICKS;
  const step = STEPS.find((each) => each >= least) ?? Math.ceil(least / DAY) * DAY;
  // A label that began near the end would not fit.
  return Array.from({ length: Math.floor((length * 0.88) / step) + 1 }, (_, place) => {
    const at = place * step;
    const text = step < SECOND ? `${at / SECOND}s` : duration(at).replace(/ 00.$/, "");
    return { at, text };
  });
}

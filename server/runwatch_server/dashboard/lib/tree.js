// What can be read off an operation's tree.
import { amount } from "./money.js";
import { costOf } from "./operation.js";

export const ACTIVE = ["running", "starting", "awaiting_approval"];

/** @param {Operation} operation @param {string[]} states */
export const countIn = ({ tree }, states) =>
  states.reduce((all, state) => all + (tree?.counts?.[state] ?? 0), 0);

/** Itself and all that was ever below it. @param {Operation} operation */
export const sizeOf = ({ tree }) => tree?.total ?? 1;

/** How much of it and all below it has not ended. @param {Operation} operation */
export const unfinishedIn = (operation) =>
  operation.tree ? countIn(operation, [...ACTIVE, "queued"]) : Number(!operation.done);

/** @param {Operation} operation */
export const unfinishedBelow = (operation) => unfinishedIn(operation) - Number(!operation.done);

/** The cost of it and all below it. @param {Operation} operation @param {number} [now] */
export function treeCostOf(operation, now) {
  const [own, all] = [costOf(operation, now), amount(operation.tree?.costUsd)];
  // Its own machine's cost is worked out each second, and so may be ahead of the last read.
  return all > own ? all : own;
}

/** The points of it and all below it, before later refunds. @param {Operation} operation */
export const treePointsOf = ({ tree, generation }) =>
  amount((tree ?? generation?.settlement)?.netChargedPoints);

/**
 * Whether it can change with no event: by output, a blocker, a first child or its tree's totals.
 * @param {Operation} operation
 */
export const changesQuietly = ({ done, tree }) => !done || Boolean(tree);

/**
 * Its ancestors, the nearest first, as far as they are known.
 * @param {Operation} operation @param {Map<string, Operation>} known
 */
export function ancestorsOf(operation, known) {
  /** @type {Operation[]} */
  const ancestors = [];
  for (let child = operation, parent; (parent = parentOf(child, known)); child = parent) {
    if (ancestors.includes(parent)) break;
    ancestors.push(parent);
  }
  return ancestors;
}

/** @param {Operation} child @param {Map<string, Operation>} known */
function parentOf(child, known) {
  const parent = known.get(child.parentId ?? "");
  // A purge frees an id, which other work may have taken since.
  return parent?.tree && rootIdOf(parent) === child.rootId ? parent : undefined;
}

/** @param {Operation} operation */
export const rootIdOf = ({ id = "", rootId }) => rootId || id;

/** @param {Operation[]} operations */
export const byId = (operations) => new Map(operations.map((each) => [each.id ?? "", each]));

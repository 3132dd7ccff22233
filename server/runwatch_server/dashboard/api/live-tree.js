import { stateEnums } from "../lib/operation.js";
import { ACTIVE, ancestorsOf, byId, countIn, rootIdOf, sizeOf } from "../lib/tree.js";
import { countsOf, MOST_ROWS, rowsOf } from "../lib/waterfall.js";
import { readAncestors } from "./ancestors.js";
import { call, list, listIds } from "./client.js";

// A tree of up to this size is read whole, in one call. A larger one is read by branches.
const WHOLE_TREE = 200;
// A branch shows this many of its latest children, and as many again of its active ones.
const BRANCH_ROWS = 20;
const BRANCHES_A_ROUND = 8;

/**
 * @typedef {object} Branch
 * @property {string[]} ids Children, the latest first.
 * @property {boolean} more It has other children too.
 * @property {string} counts Its tree's counts when it was listed.
 */

/**
 * The part of a tree that one operation's screen shows. It is read in rounds, because a stream
 * would carry every event of a large tree, and still not the totals of the ancestors.
 */
export class LiveTree {
  /** @type {Map<string, Operation>} */
  known = new Map();
  /** The branches that have been listed, the least recently listed first. @type {Map<string, Branch>} */
  branches = new Map();
  /** Whether each branch is open, in the order in which they get rows. @type {Map<string, boolean>} */
  open = new Map();
  /** The operation and its ancestors, from the highest that can be reached. @type {Operation[]} */
  path = [];
  /** How often a person has opened or folded a branch. */
  toggles = 0;
  /** How many of those came before the last read. */
  togglesRead = 0;
  /** What the tree looked like when it was last read with nothing left to do. */
  #settled = "";

  /** @param {string} id @param {() => void} changed */
  constructor(id, changed) {
    this.id = id;
    this.changed = changed;
  }

  /** @param {string} id */
  toggle(id) {
    const opening = !this.open.get(id);
    this.open.delete(id);
    this.open.set(id, opening);
    this.toggles++;
    this.changed();
  }

  /**
   * @param {Operation} operation The latest that is known of it.
   * @param {boolean} held Rows should not be replaced by others.
   * @param {AbortSignal} signal
   */
  async read(operation, held, signal) {
    const known = new Map(this.known);
    const path = await this.#readPath(operation, known, signal);
    const [top] = path;
    const togglesRead = this.toggles;
    const signature = JSON.stringify([top?.tree, togglesRead]);
    const draft = { known, path, branches: new Map(this.branches), open: this.open };
    let complete = true;
    if (top?.tree && signature !== this.#settled) {
      for (const { id = "" } of path.toReversed()) if (!this.open.has(id)) this.open.set(id, true);
      if (top.parentId || sizeOf(top) > WHOLE_TREE || !(await readWhole(draft, signal)))
        complete = await readBranches(draft, held, signal);
    }
    if (signal.aborted) return;
    this.#settled = complete && top?.tree?.done ? signature : "";
    Object.assign(this, draft, { togglesRead });
    for (const id of this.open.keys()) if (!known.has(id)) this.open.delete(id);
    this.changed();
  }

  /** @param {Operation} operation @param {Map<string, Operation>} known @param {AbortSignal} signal */
  async #readPath(operation, known, signal) {
    const links = [operation, ...this.path].flatMap(({ parentId }) => parentId ?? []);
    const ids = [...new Set([this.id, rootIdOf(operation), ...links])];
    await reread(ids, known, signal);
    const current = known.get(this.id);
    if (!current) return [];
    await readAncestors([current], known, signal, ids);
    return [current, ...ancestorsOf(current, known)].reverse();
  }
}

/** @typedef {Pick<LiveTree, "known" | "path" | "branches" | "open">} Draft */

/** @param {string[]} ids @param {Map<string, Operation>} known @param {AbortSignal} signal */
async function reread(ids, known, signal) {
  const found = byId(await listIds(ids, signal));
  for (const id of ids) known.delete(id);
  for (const [id, operation] of found) known.set(id, operation);
}

/** Gives false if the tree has grown too large meanwhile. @param {Draft} draft @param {AbortSignal} signal */
async function readWhole(draft, signal) {
  const { known, path, branches, open } = draft;
  const page = await list({ filter: { rootId: path[0].id } }, WHOLE_TREE + 1, signal);
  if (page.operations.length > WHOLE_TREE) return false;
  known.clear();
  branches.clear();
  for (const [id, operation] of byId([...path, ...page.operations])) {
    known.set(id, operation);
    if (!operation.tree) continue;
    const children = page.operations.filter(({ parentId }) => parentId === id);
    branches.set(id, { ids: [...byId(children).keys()], more: false, counts: countsOf(operation) });
    if (!open.has(id)) open.set(id, true);
  }
  draft.path = path.map((each) => known.get(each.id ?? "") ?? each);
  return true;
}

/**
 * Reads the rows again, and lists the open branches that have changed. Gives false if some have
 * to wait for the next round.
 * @param {Draft} draft @param {boolean} held @param {AbortSignal} signal
 */
async function readBranches(draft, held, signal) {
  const { known, path, branches } = draft;
  forgetHidden(draft);
  await reread(
    [...known.keys()].filter((id) => !path.some((each) => each.id === id)),
    known,
    signal,
  );
  const order = [...branches.keys()];
  const place = (/** @type {Operation} */ { id = "" }) => order.indexOf(id);
  const rows = rowsOf(draft);
  const isStale = (/** @type {Operation} */ parent) => {
    const branch = branches.get(parent.id ?? "");
    if (branch?.counts !== countsOf(parent)) return true;
    // Children for which there was no room come back once another branch is folded.
    return rows.length < MOST_ROWS && branch.ids.some((id) => !known.has(id));
  };
  const stale = rows
    .flatMap((row) => (row.open ? row.operation : []))
    .filter(isStale)
    .reverse()
    .sort((a, b) => place(a) - place(b));
  const due = stale.filter((each) => !held || place(each) < 0).slice(0, BRANCHES_A_ROUND);
  for (const parent of due) await readBranch(parent, draft, signal);
  return due.length === stale.length;
}

/** @param {Operation} parent @param {Draft} draft @param {AbortSignal} signal */
async function readBranch(parent, { known, branches }, signal) {
  const { id: parentId = "" } = parent;
  const read = (/** @type {State[]} */ states) =>
    call("Status/List", { filter: { parentId, states }, pageSize: BRANCH_ROWS }, signal);
  const { operations: latest = [], nextPageToken } = await read([]);
  const more = Boolean(nextPageToken);
  // Work is claimed oldest first, so the latest children of a wide branch mostly wait.
  const active = more && countIn(parent, ACTIVE) ? await read(stateEnums(...ACTIVE)) : {};
  const children = byId([...latest, ...(active.operations ?? [])]);
  for (const [id, child] of children) known.set(id, child);
  branches.delete(parentId);
  branches.set(parentId, { ids: [...children.keys()], more, counts: countsOf(parent) });
}

/** Keeps the memory, and the next read, as small as what is shown. @param {Draft} draft */
function forgetHidden(draft) {
  const { known, path, branches } = draft;
  const rows = rowsOf(draft).filter((row) => !row.omitted);
  const shown = byId([...path, ...rows.map((row) => row.operation)]);
  const open = byId(rows.flatMap((row) => (row.open ? row.operation : [])));
  for (const id of known.keys()) if (!shown.has(id) && id !== path[0].rootId) known.delete(id);
  for (const id of branches.keys()) if (!open.has(id)) branches.delete(id);
}

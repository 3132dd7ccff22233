import { micros } from "./format.js";
import { isOlder, stateEnums } from "./operation.js";

export const PAGE_ROWS = 50;
// So many more are kept than are shown, to take the places of rows that leave.
const SPARE_ROWS = 20;
const FINAL = stateEnums("succeeded", "failed", "timed_out", "cancelled");

/**
 * @typedef {object} Selection
 * @property {State[]} [states] Any state if there are none.
 * @property {number} limit
 * @property {"createdAt" | "endedAt"} [by] The time by which the latest comes first.
 */

/** The latest operations in some states, kept up to date by events. Its size is bounded. */
export class LiveList {
  /** What belongs in the list now, and the spare rows. @type {Operation[]} */
  rows = [];
  /** What is on the screen, which keeps its members while it is held. @type {Operation[]} */
  shown = [];
  /** Whether more operations match than are in `rows`. */
  truncated = false;

  /** @param {Selection} selection @param {Filter} filter Its times are in UTC. */
  constructor({ states = [], limit, by = "createdAt" }, { endedAfter, endedBefore }) {
    this.endedAfter = endedAfter;
    this.endedBefore = endedBefore;
    this.finishedOnly = by === "endedAt" || Boolean(endedAfter || endedBefore);
    this.states = states;
    this.limit = limit;
    this.capacity = limit + SPARE_ROWS;
    this.by = by;
  }

  /** The rows that belong on the screen. */
  get top() {
    return this.rows.slice(0, this.limit);
  }

  /** Whether more operations match than belong on the screen. */
  get more() {
    return this.truncated || this.rows.length > this.limit;
  }

  /** Rows have left, and only the server knows which come next. */
  get short() {
    return this.truncated && this.rows.length < this.limit;
  }

  /** How many rows wait for the hold to end. */
  get unseen() {
    return absent(this.top, this.shown).length;
  }

  /** Shows the rows that wait for the hold to end below the others, which stay where they are. */
  append() {
    this.shown = [...this.shown, ...absent(this.top, this.shown)].slice(0, this.capacity);
  }

  /** @param {Operation[]} operations @param {boolean} more */
  reset(operations, more) {
    const sorted = operations.toSorted(
      (a, b) => Number(this.#time(a) < this.#time(b)) - Number(this.#time(a) > this.#time(b)),
    );
    this.rows = sorted.slice(0, this.capacity);
    this.truncated = more || sorted.length > this.capacity;
    for (const operation of operations) replace(this.shown, operation);
  }

  /** Takes a newer reading of an operation, and neither adds nor removes it. @param {Operation} operation */
  update(operation) {
    replace(this.rows, operation);
    replace(this.shown, operation);
  }

  /** @param {OperationEvent} event */
  apply({ operation = {}, purged, previousState }) {
    const known = this.rows.find(({ id }) => id === operation.id);
    if (known && isOlder(operation, known)) return;
    const others = (/** @type {Operation} */ row) => row.id !== operation.id;
    if (purged) this.shown = this.shown.filter(others);
    this.update(operation);
    if (purged || !this.matches(operation)) this.rows = this.rows.filter(others);
    // One that matched before and is not known lies beyond the last row.
    else if (!known && !(previousState && this.#takes(previousState))) this.#insert(operation);
  }

  /** @param {Operation} operation */
  matches({ state = "STATE_UNSPECIFIED", endedAt }) {
    return (
      this.#takes(state) &&
      (!this.endedAfter || micros(endedAt) > micros(this.endedAfter)) &&
      (!this.endedBefore || micros(endedAt) < micros(this.endedBefore))
    );
  }

  /** @param {State} state */
  #takes(state) {
    if (this.finishedOnly && !FINAL.includes(state)) return false;
    return !this.states.length || this.states.includes(state);
  }

  /** @param {Operation} operation */
  #insert(operation) {
    const time = this.#time(operation);
    // The members of a batch share their time, and mostly arrive in their order.
    const place = this.rows.findIndex((row) => this.#time(row) <= time);
    if (place >= 0) this.rows.splice(place, 0, operation);
    else if (!this.truncated) this.rows.push(operation);
    if (this.rows.length > this.capacity) {
      this.rows.pop();
      this.truncated = true;
    }
  }

  /**
   * The timestamp, as text that sorts. Its fraction comes with 0, 3, 6 or 9 digits.
   * @param {Operation} operation
   */
  #time(operation) {
    return (operation[this.by] ?? "").slice(0, -1);
  }
}

/** Those of `rows` that are not among `others`. @param {Operation[]} rows @param {Operation[]} others */
export const absent = (rows, others) =>
  rows.filter((row) => !others.some(({ id }) => id === row.id));

/** @param {Operation[]} rows @param {Operation} operation */
function replace(rows, operation) {
  const place = rows.findIndex(({ id }) => id === operation.id);
  if (place >= 0 && !isOlder(operation, rows[place])) rows[place] = operation;
}

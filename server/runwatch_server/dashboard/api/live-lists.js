import { absent, LiveList } from "../lib/live-list.js";
import { changesQuietly } from "../lib/tree.js";
import { ApiError, list, listIds } from "./client.js";
import { pause, POLL_MILLIS } from "./persist.js";
import { stream } from "./stream.js";

// After these refusals of a watch, listing again gives a true picture.
const STALE = ["REVISION_COMPACTED", "REVISION_AHEAD", "LOG_REPLACED", "NOT_FOUND"];
// List goes by creation, so the latest endings are picked from this many.
const ENDINGS_READ = 50;

/** @typedef {import("../lib/live-list.js").Selection} Selection */

/**
 * Several lists of operations, on one stream. Each connection lists them and watches on from
 * there, so a tab that was away for a day replays nothing.
 */
export class LiveLists {
  loaded = false;
  drawn = false;
  /** @type {Error | undefined} */
  error;

  /**
   * @param {Filter} filter @param {Selection[]} selections
   * @param {string | undefined} pageToken @param {() => void} changed
   */
  constructor(filter, selections, pageToken, changed) {
    this.filter = filter;
    this.lists = selections.map((selection) => new LiveList(selection));
    this.pageToken = pageToken;
    this.changed = changed;
  }

  /** Shows the rows that belong in the lists now. */
  release() {
    for (const each of this.lists) each.shown = each.top;
    this.drawn = this.loaded;
  }

  /** Asks afresh, since new rows have pushed others beyond the page that was listed. */
  async nextPageToken() {
    const [first] = this.lists;
    return (await list(this.#request(first), first.limit)).nextPageToken;
  }

  /** @param {AbortSignal} signal @param {() => void} connected */
  async follow(signal, connected) {
    while (!signal.aborted) {
      const cursor = await this.#list(signal);
      const round = new AbortController();
      const either = AbortSignal.any([signal, round.signal]);
      this.#untilShort(either).then(() => round.abort());
      try {
        // Held rows are followed beyond their lists' states, so the watch names none.
        await stream("Status/Watch", { filter: this.filter, ...cursor }, either, (response) => {
          connected();
          for (const event of response.events ?? []) this.#apply(event);
          if (response.events) this.changed();
        });
      } catch (error) {
        const stale = error instanceof ApiError && STALE.includes(error.reason);
        if (!stale && !either.aborted) throw error;
        if (stale) connected();
        await pause(POLL_MILLIS, either);
      } finally {
        round.abort();
      }
    }
  }

  /**
   * Reads what blocks the queued rows, and the trees' totals, since their changes make no event.
   * @param {AbortSignal} signal
   */
  async readQuietChanges(signal) {
    const rows = this.lists.flatMap((each) => each.shown).filter(changesQuietly);
    await this.#read(idsOf(rows), signal);
  }

  /** @param {string[]} ids @param {AbortSignal} signal */
  async #read(ids, signal) {
    const operations = await listIds(ids, signal);
    for (const operation of operations) for (const each of this.lists) each.update(operation);
    if (operations.length) this.changed();
  }

  /** Lists everything, and gives the cursor from which to watch. @param {AbortSignal} signal */
  async #list(signal) {
    const pages = await Promise.all(this.lists.map((each) => this.#page(each, signal)));
    // An older page has the revision of its first, which may be days old.
    const first = this.pageToken ? await list({}, 1, signal) : undefined;
    this.lists.forEach((each, place) => {
      const { operations, nextPageToken } = pages[place];
      each.reset(operations, Boolean(nextPageToken));
    });
    this.loaded = true;
    this.changed();
    // The stream will bring no earlier changes of held rows that have left, nor of an older page.
    const unsure = this.lists.flatMap((each) =>
      first ? each.rows : absent(each.shown, each.rows),
    );
    await this.#read(idsOf(unsure), signal);
    const cursors = first ? [first, ...pages.slice(1)] : pages;
    const revisions = cursors.map((page) => BigInt(page.revision ?? 0));
    const earliest = revisions.reduce((least, each) => (each < least ? each : least));
    return { afterRevision: String(earliest), logId: cursors[0].logId };
  }

  /** @param {LiveList} each */
  #request(each) {
    const pageToken = each === this.lists[0] ? this.pageToken : undefined;
    return { filter: { ...this.filter, states: each.states }, pageToken };
  }

  /** @param {LiveList} each @param {AbortSignal} signal */
  async #page(each, signal) {
    const request = this.#request(each);
    if (each.by === "createdAt") return list(request, each.capacity, signal);
    const page = await list(request, ENDINGS_READ, signal);
    // Old work whose ending came by the stream may lie beyond that page.
    const ids = idsOf(absent(each.rows, page.operations));
    return { ...page, operations: [...page.operations, ...(await listIds(ids, signal))] };
  }

  /** @param {OperationEvent} event */
  #apply(event) {
    this.lists.forEach((each, place) => {
      // An older page keeps its members.
      if (place || !this.pageToken || event.purged) each.apply(event);
      else each.update(event.operation ?? {});
    });
  }

  /** @param {AbortSignal} signal */
  async #untilShort(signal) {
    do await pause(POLL_MILLIS, signal);
    while (!signal.aborted && !this.lists.some((each) => each.short));
  }
}

/** @param {Operation[]} rows */
const idsOf = (rows) => rows.map(({ id = "" }) => id);

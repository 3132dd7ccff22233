import { absent, LiveList } from "../lib/live-list.js";
import { changesQuietly } from "../lib/tree.js";
import { ApiError, list, listIds } from "./client.js";
import { pause, POLL_MILLIS, rest } from "./persist.js";
import { mayStream } from "./stream-slot.js";
import { stream } from "./stream.js";

// After these refusals of a watch, listing again gives a true picture.
const STALE = ["REVISION_COMPACTED", "REVISION_AHEAD", "LOG_REPLACED", "NOT_FOUND"];
// A purge makes no event, so even lists that are streamed are read again this often.
const RELIST_MILLIS = 30_000;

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
    this.lists = selections.map((selection) => new LiveList(selection, filter));
    this.pageToken = pageToken;
    this.changed = changed;
  }

  /** Shows the rows that belong in the lists now. @param {LiveList[]} [lists] */
  release(lists = this.lists) {
    for (const each of lists) each.shown = each.top;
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
      const began = performance.now();
      const cursor = await this.#list(signal);
      if (!mayStream.value) {
        connected();
        await rest(began, signal);
        continue;
      }
      const round = new AbortController();
      const either = AbortSignal.any([signal, round.signal]);
      this.#untilListingIsDue(either).then(() => round.abort());
      try {
        // Held rows are followed beyond their lists' states, so the watch names none.
        // A watch takes no times of ending, so the lists apply those themselves.
        const filter = { ...this.filter, endedAfter: undefined, endedBefore: undefined };
        await stream("Status/Watch", { filter, ...cursor }, either, (response) => {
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
    const pages = await Promise.all(
      this.lists.map((each) => list(this.#request(each), each.capacity, signal)),
    );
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

  /** @param {LiveList} each @returns {Calls["Status/List"][0]} */
  #request(each) {
    const pageToken = each === this.lists[0] ? this.pageToken : undefined;
    const order = each.by === "endedAt" ? "LIST_ORDER_ENDED" : undefined;
    return { filter: { ...this.filter, states: each.states }, order, pageToken };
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
  async #untilListingIsDue(signal) {
    const due = performance.now() + RELIST_MILLIS;
    do await pause(POLL_MILLIS, signal);
    while (!signal.aborted && performance.now() < due && !this.lists.some((each) => each.short));
  }
}

/** @param {Operation[]} rows */
const idsOf = (rows) => rows.map(({ id = "" }) => id);

import { persist, rest } from "../api/persist.js";
import { mayStream } from "../api/stream-slot.js";
import { stream } from "../api/stream.js";
import { download } from "../lib/download.js";
import { useLayoutEffect, useMemo, useState } from "../lib/ui.js";
import { useRedraw } from "./use-redraw.js";

const LINES = 500;
// A page that follows a log keeps no more than this.
const MOST_LINES = 2 * LINES;
const MOST_CHARACTERS = 2 ** 20;

/**
 * @typedef {"end" | "held" | {cursor: string}} Place A log is followed at its end, held as it is,
 *   or read once around a cursor.
 * @typedef {ReturnType<typeof useLog>} Log
 */

/**
 * Some lines of an operation's text, or of those that hold some text. A download takes the place
 * of their stream while it lasts, so that a tab never has more than two.
 * @param {string} id @param {{wanted: string, streams: string[], cursor: string}} options
 */
export function useLog(id, { wanted, streams, cursor }) {
  const redraw = useRedraw();
  const [saving, setSaving] = useState(false);
  const [, setMoves] = useState(0);
  const log = useMemo(
    () => ({
      place: /** @type {Place} */ (cursor ? { cursor } : "end"),
      /** The place that the lines are from, once they have come. */
      loaded: /** @type {Place | undefined} */ (undefined),
      lines: /** @type {Line[]} */ ([]),
      hasEarlier: false,
      hasLater: false,
      droppedBytes: 0,
      error: /** @type {Error | undefined} */ (undefined),
    }),
    [id, wanted, streams.join("\n"), cursor],
  );
  const seenStreams = useMemo(() => new Set(streams), [id]);

  /** @param {AbortSignal} signal @param {() => void} connected */
  async function read(signal, connected) {
    const { place } = log;
    if (place === "held") return;
    const follow = mayStream.value;
    const range = place === "end" ? { follow } : { cursor: place.cursor, after: LINES };
    const selection = { id, streams, contains: wanted };
    let first = true;
    /** @type {Streams["Output/ReadLines"][1]} */
    let last = {};
    do {
      const began = performance.now();
      // A poll goes on from the last one, or skips to the end if that one fell short of it.
      first ||= Boolean(last.hasLater);
      const part = first ? { before: LINES, ...range } : { cursor: last.nextCursor, after: LINES };
      await stream("Output/ReadLines", { ...selection, ...part }, signal, receive);
      if (place !== "end" || follow || (last.done && !last.hasLater)) return;
      await rest(began, signal);
    } while (!signal.aborted);

    /** @param {Streams["Output/ReadLines"][1]} response */
    function receive({ lines = [], replaced = [], ...page }) {
      connected();
      // A response without a cursor only says that the server is still reading.
      if (log.place !== place || !page.nextCursor) return;
      last = page;
      for (const line of lines) seenStreams.add(line.stream ?? "");
      if (first) {
        const [hasEarlier, hasLater] = [Boolean(page.earlierCursor), Boolean(page.hasLater)];
        Object.assign(log, { lines, hasEarlier, hasLater, loaded: place, error: undefined });
        log.droppedBytes = Number(page.droppedBytes ?? 0);
      } else {
        const all = [
          ...log.lines.filter((line) => !replaced.includes(line.cursor ?? "")),
          ...lines,
        ];
        log.lines = latest(all);
        log.hasEarlier ||= log.lines.length < all.length;
      }
      first = false;
      redraw();
    }
  }

  function saver() {
    /** Blobs live outside the page's heap. @type {Blob[]} */
    const parts = [];
    let afterPosition = "0";
    return async (/** @type {AbortSignal} */ signal, /** @type {() => void} */ connected) => {
      await stream("Output/ReadOutput", { id, streams, afterPosition }, signal, (page) => {
        connected();
        parts.push(new Blob((page.chunks ?? []).map(({ text = "" }) => text)));
        afterPosition = page.position ?? "0";
      });
      download(`${id}.log`, parts, "text/plain");
      setSaving(false);
    };
  }

  useLayoutEffect(
    () =>
      persist(saving ? saver() : read, (error) => {
        log.error = error;
        redraw();
      }),
    [log, saving || log.place],
  );

  /** @param {Place} place */
  function move(place) {
    log.place = place;
    setMoves((moves) => moves + 1);
  }

  return { ...log, move, streams: [...seenStreams], saving, save: () => setSaving(true) };
}

/** @param {Line[]} lines */
function latest(lines) {
  let size = 0;
  const tooEarly = lines.findLastIndex(({ text = "" }) => (size += text.length) > MOST_CHARACTERS);
  return lines.slice(tooEarly + 1).slice(-MOST_LINES);
}

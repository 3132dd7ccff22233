import { persist } from "../api/persist.js";
import { stream } from "../api/stream.js";
import { download } from "../lib/download.js";
import { bytes } from "../lib/format.js";
import { LogBuffer } from "../lib/log-buffer.js";
import { useLayoutEffect, useMemo, useState } from "../lib/ui.js";
import { useRedraw } from "./use-redraw.js";

const TAIL_BYTES = 256 * 1024;

/**
 * Follows the end of an operation's text, or searches all of it. A download takes the place of
 * that stream while it lasts, so that a tab never has more than two.
 * @param {string} id @param {{wanted: string, streams: string[]}} options
 */
export function useLog(id, { wanted, streams }) {
  const redraw = useRedraw();
  const [saving, setSaving] = useState(false);
  const log = useMemo(
    () => ({
      buffer: new LogBuffer(wanted),
      /** Whether what was there at the start has been read. */
      caughtUp: false,
      error: /** @type {Error | undefined} */ (undefined),
    }),
    [id, wanted, streams.join("\n")],
  );
  const seenStreams = useMemo(() => new Set(streams), [id]);

  /** @param {AbortSignal} signal @param {() => void} connected */
  async function follow(signal, connected) {
    const { buffer } = log;
    const read = (/** @type {boolean} */ follow) => {
      const start = buffer.position ? { afterPosition: buffer.position } : {};
      const tail = buffer.position || wanted ? {} : { tailBytes: String(TAIL_BYTES) };
      return stream(
        "Output/ReadOutput",
        { id, streams, follow, ...start, ...tail },
        signal,
        (page) => {
          connected();
          if (page.droppedBytes)
            buffer.note(`${bytes(page.droppedBytes)} of earlier text is no longer kept`);
          for (const chunk of page.chunks ?? []) {
            seenStreams.add(chunk.stream ?? "");
            buffer.add(chunk);
          }
          buffer.position = page.position ?? "0";
          redraw();
        },
      );
    };
    if (!log.caughtUp) await read(false);
    log.caughtUp = true;
    redraw();
    await read(true);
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
      persist(saving ? saver() : follow, (error) => {
        log.error = error;
        redraw();
      }),
    [log, saving],
  );

  const partial = !wanted && log.buffer.read >= TAIL_BYTES / 4;
  return { ...log, partial, streams: [...seenStreams], saving, save: () => setSaving(true) };
}

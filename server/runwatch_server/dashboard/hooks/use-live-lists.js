import { LiveLists } from "../api/live-lists.js";
import { persist } from "../api/persist.js";
import { useLayoutEffect, useMemo } from "../lib/ui.js";
import { usePoll } from "./use-poll.js";
import { useRedraw } from "./use-redraw.js";

/**
 * Follows several lists of operations.
 * @param {Filter} filter What all the lists have in common.
 * @param {import("../lib/live-list.js").Selection[]} selections
 * @param {{held: boolean, pageToken?: string}} options The token is that of the first list.
 */
export function useLiveLists(filter, selections, { held, pageToken }) {
  const redraw = useRedraw();
  const key = JSON.stringify([filter, selections, pageToken]);
  const live = useMemo(() => new LiveLists(filter, selections, pageToken, redraw), [key]);
  useLayoutEffect(
    () =>
      persist(live.follow.bind(live), (error) => {
        live.error = error;
        redraw();
      }),
    [live],
  );
  const { error } = usePoll((signal) => live.readQuietChanges(signal), key);
  live.error ??= error;
  if (!held || !live.drawn) live.release();
  return live;
}

import { call, listIds } from "../api/client.js";
import { persist } from "../api/persist.js";
import { stream } from "../api/stream.js";
import { canBeBlocked, isOlder } from "../lib/operation.js";
import { useLayoutEffect, useMemo } from "../lib/ui.js";
import { usePoll } from "./use-poll.js";
import { useRedraw } from "./use-redraw.js";

/** @typedef {{operation?: Operation, input?: unknown, purged?: boolean, error?: Error}} Followed */

/** Follows one operation. @param {string} id */
export function useOperation(id) {
  const redraw = useRedraw();
  const state = useMemo(() => /** @type {Followed} */ ({}), [id]);
  const change = (/** @type {Followed} */ news) => {
    Object.assign(state, news);
    redraw();
  };

  useLayoutEffect(
    () =>
      persist(
        async (signal, connected) => {
          if (!state.operation) {
            const { operation } = await call("Status/Get", { id }, signal);
            change({ operation, input: operation?.input });
          }
          await stream("Status/Watch", { filter: { ids: [id] } }, signal, ({ events }) => {
            connected();
            const last = events?.at(-1);
            if (last) change({ operation: last.operation, purged: last.purged });
          });
        },
        (error) => change({ error }),
      ),
    [id],
  );

  // A change of what blocks queued work makes no event.
  usePoll(async (signal) => {
    if (!canBeBlocked(state.operation ?? {})) return;
    const [operation] = await listIds([id], signal);
    if (operation && !isOlder(operation, state.operation ?? {})) change({ operation });
  }, id);

  return state;
}

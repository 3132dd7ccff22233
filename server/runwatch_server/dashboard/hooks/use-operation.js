import { call, listIds } from "../api/client.js";
import { LiveTree } from "../api/live-tree.js";
import { persist, rest } from "../api/persist.js";
import { mayStream } from "../api/stream-slot.js";
import { stream } from "../api/stream.js";
import { isOlder } from "../lib/operation.js";
import { changesQuietly } from "../lib/tree.js";
import { useLayoutEffect, useMemo } from "../lib/ui.js";
import { useHold } from "./use-hold.js";
import { usePoll } from "./use-poll.js";
import { useRedraw } from "./use-redraw.js";

/** @typedef {{operation?: Operation, input?: unknown, purged?: boolean, error?: Error}} Followed */

/** Follows one operation, and the tree around it. @param {string} id */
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
          while (!mayStream.value && !signal.aborted) {
            const began = performance.now();
            const [operation] = await listIds([id], signal);
            connected();
            change({ operation: operation ?? state.operation, purged: !operation });
            await rest(began, signal);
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

  const tree = useMemo(() => new LiveTree(id, redraw), [id]);
  const held = useHold();
  const [streamed, read] = [state.operation, tree.known.get(id)];
  // At the same revision, a read has the later blocker and totals.
  const operation = streamed && read && !isOlder(read, streamed) ? read : streamed;
  const { error } = usePoll(
    async (signal) => {
      if (!operation || state.purged) return;
      // A purge makes no event, so a stream does not tell of it.
      if (operation.done && mayStream.value && !(await listIds([id], signal)).length)
        return change({ purged: true });
      if (operation.parentId || changesQuietly(operation)) await tree.read(operation, held, signal);
    },
    id,
    { wake: `${Boolean(operation)} ${tree.toggles}` },
  );

  return { ...state, operation, tree, error: state.error ?? error };
}

import { persist, rest } from "../api/persist.js";
import { Store, useStore } from "../lib/store.js";
import { useLayoutEffect, useRef, useState } from "../lib/ui.js";

const changes = new Store(0);

/** Makes every poll ask at once, as after a change that makes no event. */
export const refresh = () => changes.set(changes.value + 1);

/**
 * Loads a value, and again every two seconds while the tab is visible.
 * @template T
 * @param {(signal: AbortSignal) => Promise<T>} load
 * @param {unknown} subject What is loaded. When it changes, the old value is dropped.
 * @param {object} [options]
 * @param {boolean} [options.settled] The value can no longer change, so one more load is enough.
 * @param {unknown} [options.wake] When it changes, the value is loaded at once.
 * @param {number} [options.restFactor] It rests at least so many times as long as a load took.
 * @returns {{value?: T, error?: Error}}
 */
export function usePoll(load, subject, options = {}) {
  const { settled = false, wake, restFactor } = options;
  const key = JSON.stringify(subject);
  const [state, setState] = useState(/** @type {{key?: string, value?: T, error?: Error}} */ ({}));
  const latest = useRef(load);
  latest.current = load;
  useLayoutEffect(
    () =>
      persist(
        async (signal, connected) => {
          while (!signal.aborted) {
            const began = performance.now();
            const value = await latest.current(signal);
            if (signal.aborted) return;
            connected();
            setState({ key, value });
            if (settled) return;
            await rest(began, signal, restFactor);
          }
        },
        (error) => setState({ key, error }),
      ),
    [key, settled, wake, useStore(changes)],
  );
  return state.key === key ? state : {};
}

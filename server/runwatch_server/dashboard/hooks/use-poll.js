import { pause, persist, POLL_MILLIS } from "../api/persist.js";
import { Store, useStore } from "../lib/store.js";
import { useLayoutEffect, useRef, useState } from "../lib/ui.js";

// A slow answer is asked for less often, so that an open tab takes little of a server's time.
const REST_FACTOR = 4;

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
 * @param {boolean} [options.held] Keep giving the value that is on the screen.
 * @param {unknown} [options.wake] When it changes, the value is loaded at once.
 * @param {number} [options.restFactor] It rests at least so many times as long as a load took.
 * @returns {{value?: T, error?: Error}}
 */
export function usePoll(load, subject, options = {}) {
  const { settled = false, held = false, wake, restFactor = REST_FACTOR } = options;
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
            const rest = Math.min(60_000, (performance.now() - began) * restFactor);
            await pause(Math.max(POLL_MILLIS, rest), signal);
          }
        },
        (error) => setState({ key, error }),
      ),
    [key, settled, wake, useStore(changes)],
  );
  const shown = useRef(state);
  if (!held || shown.current.key !== key) shown.current = state;
  return shown.current.key === key ? shown.current : {};
}

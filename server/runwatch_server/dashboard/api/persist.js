import { hrefWith } from "../lib/router.js";
import { ApiError } from "./client.js";
import { clockSteps, noteCondition, visible } from "./connection.js";
import { mayStream } from "./stream-slot.js";

export const POLL_MILLIS = 2000;
// A slow answer is asked for less often, so that an open tab takes little of a server's time.
const REST_FACTOR = 4;
const RETRY_MILLIS = 1000;
// The URL's parameters that hold page tokens and cursors.
const FIRST_PAGES = { page: "", history: "", accounts: "", limits: "", line: "" };

/** Waits, for less long if the signal comes. @param {number} millis @param {AbortSignal} signal */
export function pause(millis, signal) {
  return new Promise((resolve) => {
    const end = () => {
      clearTimeout(timer);
      signal.removeEventListener("abort", end);
      resolve(undefined);
    };
    const timer = setTimeout(end, signal.aborted ? 0 : millis);
    signal.addEventListener("abort", end);
  });
}

/**
 * Waits until the next poll is due.
 * @param {number} began The `performance.now()` at which the last one began.
 * @param {AbortSignal} signal
 */
export function rest(began, signal, factor = REST_FACTOR) {
  const millis = Math.min(60_000, (performance.now() - began) * factor);
  return pause(Math.max(POLL_MILLIS, millis), signal);
}

/** After a restore or a failover, nothing that the page has read may still be true. */
function startOver() {
  history.replaceState(history.state, "", hrefWith(FIRST_PAGES));
  location.reload();
}

/**
 * Runs a task until it finishes or is refused. It is aborted while the tab is hidden, and started
 * again after that and after each outage. It calls `connected` when the server has answered.
 * @param {(signal: AbortSignal, connected: () => void) => Promise<unknown>} task
 * @param {(error: Error) => void} refused
 * @returns {() => void} Stops it.
 */
export function persist(task, refused) {
  let current = new AbortController();
  const subscriptions = [
    visible.subscribe(catchUp),
    clockSteps.subscribe(catchUp),
    mayStream.subscribe(restart),
  ];
  const connected = () => noteCondition(task, "current");

  function catchUp() {
    noteCondition(task, "behind");
    restart();
  }

  function stop() {
    for (const unsubscribe of subscriptions) unsubscribe();
    current.abort();
    connected();
  }

  async function restart() {
    current.abort();
    current = new AbortController();
    const { signal } = current;
    while (visible.value && !signal.aborted) {
      try {
        await task(signal, connected);
        if (!signal.aborted) stop();
      } catch (error) {
        if (signal.aborted) return;
        if (error instanceof ApiError && error.passing) {
          noteCondition(task, "failing");
          await pause(RETRY_MILLIS, signal);
        } else if (error instanceof ApiError && error.reason === "LOG_REPLACED") {
          await pause(RETRY_MILLIS, signal);
          if (!signal.aborted) return startOver();
        } else {
          stop();
          refused(/** @type {Error} */ (error));
        }
      }
    }
  }

  restart();
  return stop;
}

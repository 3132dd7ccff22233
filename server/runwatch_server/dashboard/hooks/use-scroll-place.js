import { route } from "../lib/router.js";
import { useLayoutEffect, useRef } from "../lib/ui.js";

const PERSON_MOVES = ["wheel", "touchstart", "pointerdown", "keydown"];

history.scrollRestoration = "manual";

/**
 * Starts a new screen at its top, and returns to where a person was when they go back. The
 * browser cannot do that itself, since the rows come only after it has tried.
 */
export function useScrollPlace() {
  const { path, scrollTop } = route.value;
  const shown = useRef(/** @type {string | undefined} */ (undefined));
  useLayoutEffect(() => {
    const before = shown.current;
    shown.current = path;
    if (scrollTop === undefined) return void (before === path || scrollTo(0, 0));
    const moves = new AbortController();
    const growth = new ResizeObserver(() => {
      scrollTo(0, scrollTop);
      if (Math.abs(scrollY - scrollTop) < 1) stop();
    });
    function stop() {
      growth.disconnect();
      moves.abort();
    }
    growth.observe(document.body);
    for (const type of PERSON_MOVES) addEventListener(type, stop, { signal: moves.signal });
    return stop;
  }, [route.value]);
}

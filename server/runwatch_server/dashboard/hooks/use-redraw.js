import { useEffect, useMemo, useState } from "../lib/ui.js";

const GAP_MILLIS = 200;

/** Gives a function that draws the component again: at once, but at most five times a second. */
export function useRedraw() {
  const [, setTurn] = useState(0);
  const throttle = useMemo(() => ({ timer: 0, last: -Infinity }), []);
  useEffect(() => () => clearTimeout(throttle.timer), []);
  return () => {
    throttle.timer ||= setTimeout(
      () => {
        Object.assign(throttle, { timer: 0, last: performance.now() });
        setTurn((turn) => turn + 1);
      },
      Math.max(0, throttle.last + GAP_MILLIS - performance.now()),
    );
  };
}

import { route } from "../lib/router.js";
import { useEffect, useState } from "../lib/ui.js";

/** @typedef {ReturnType<typeof useSelection>} Selection */

/** The ids that are ticked. Any change of the view clears them. */
export function useSelection() {
  const [ids, setIds] = useState(/** @type {Set<string>} */ (new Set()));
  const set = (/** @type {string[]} */ next) => setIds(new Set(next));
  useEffect(() => route.subscribe(() => set([])), []);
  const toggle = (/** @type {string} */ id) =>
    set(ids.has(id) ? [...ids].filter((each) => each !== id) : [...ids, id]);
  return { ids, set, toggle };
}

import { useEffect } from "../lib/ui.js";

/** @param {string} title */
export function useTitle(title) {
  useEffect(() => {
    document.title = `${title} · Runwatch`;
  }, [title]);
}

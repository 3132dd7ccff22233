import { useEffect, useState } from "../lib/ui.js";

/**
 * Whether the pointer or the keyboard's focus is in an element marked `data-holds`, whose rows
 * should then stay where they are.
 */
export function useHold() {
  const [pointing, setPointing] = useState(false);
  useEffect(() => {
    const controller = new AbortController();
    const options = { signal: controller.signal };
    const point = (/** @type {PointerEvent} */ { pointerType, target }) =>
      setPointing(
        pointerType !== "touch" &&
          target instanceof Element &&
          Boolean(target.closest("[data-holds]")),
      );
    addEventListener("pointerover", point, options);
    addEventListener("pointerout", (event) => event.relatedTarget || setPointing(false), options);
    return () => controller.abort();
  }, []);
  // The focus is looked up each time, since no event tells when its element is removed.
  return pointing || Boolean(document.querySelector("[data-holds] :focus-visible"));
}

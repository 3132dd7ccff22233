import { Store, useStore } from "../lib/store.js";

const pointed = new Store(/** @type {Element | null} */ (null));
const tabbed = new Store(/** @type {Element | null} */ (null));
let tabbing = false;

/** @param {Event} event */
const listOf = ({ target }) => (target instanceof Element ? target.closest("[data-holds]") : null);

addEventListener("pointerover", (event) =>
  pointed.set(event.pointerType === "touch" ? null : listOf(event)),
);
addEventListener("pointerout", (event) => event.relatedTarget || pointed.set(null));
// Only the Tab key starts a hold. Focus that a closing dialog gives back would hold for ever.
addEventListener("keydown", (event) => (tabbing = event.key === "Tab"));
addEventListener("pointerdown", () => (tabbing = false));
addEventListener("focusin", (event) => tabbed.set(tabbing ? listOf(event) : null));
addEventListener("focusout", (event) => event.relatedTarget || tabbed.set(null));

// If a notice above went away, the list would slide up and another row would be under the pointer.
let propped = /** @type {HTMLElement[]} */ ([]);
pointed.subscribe(() => {
  for (const { style } of propped) style.minHeight = "";
  propped = pointed.value ? above(pointed.value) : [];
  for (const each of propped) each.style.minHeight = `${each.getBoundingClientRect().height}px`;
});

/** All that comes before this in the screen. @param {Element} element @returns {HTMLElement[]} */
function above(element) {
  const parent = element.parentElement;
  if (!parent || element.matches("main")) return [];
  const siblings = /** @type {HTMLElement[]} */ ([...parent.children]);
  return [
    ...siblings.slice(
      0,
      siblings.findIndex((each) => each === element),
    ),
    ...above(parent),
  ];
}

/** The elements marked `data-holds` that the pointer is on, or that a person has tabbed into. */
export function useHeldElements() {
  const [underPointer, withFocus] = [useStore(pointed), useStore(tabbed)];
  // No event tells when an element is removed.
  return [
    ...(underPointer?.isConnected ? [underPointer] : []),
    ...(withFocus?.contains(document.activeElement) ? [withFocus] : []),
  ];
}

/** Whether rows should stay where they are. Their content must still be kept up to date. */
export const useHold = () => useHeldElements().length > 0;

// Keeps controls still while they are pressed, and makes a double click count once.
import { route } from "./router.js";
import { options } from "./ui.js";

// The browser does not report every release, such as one over its own menu.
const LONGEST_PRESS_MILLIS = 3000;
const CONTROLS = "a, button, label, summary, input[type=checkbox]";
// A person may mean each of several quick clicks on these, as when turning pages.
const REPEATABLE = "[data-repeats]";

/** The view in which the present press began, if there is one. @type {object | undefined} */
let pressedIn;
/** @type {(() => void) | undefined} */
let postponedRender;
let timer = 0;
let firstClickActed = false;
let firstClickRepeats = false;

/** @param {Event} event @param {string} selector */
const isOn = ({ target }, selector) =>
  target instanceof Element && Boolean(target.closest(selector));

/** @param {MouseEvent} event */
function press(event) {
  if (event.button || !isOn(event, CONTROLS)) return;
  pressedIn = route.value;
  releaseAfter(LONGEST_PRESS_MILLIS);
}

/** @param {number} millis */
function releaseAfter(millis) {
  clearTimeout(timer);
  timer = setTimeout(release, millis);
}

function release() {
  const render = postponedRender;
  pressedIn = postponedRender = undefined;
  render?.();
}

/**
 * The first click may have opened or closed a dialog, so the second could land on anything.
 * @param {MouseEvent} event
 */
function dropRepeat(event) {
  if (event.detail < 2 || !firstClickActed) return;
  if (firstClickRepeats && isOn(event, REPEATABLE)) return;
  event.preventDefault();
  event.stopImmediatePropagation();
}

/** @param {MouseEvent} event */
function click(event) {
  firstClickActed = isOn(event, "a, button");
  firstClickRepeats = isOn(event, REPEATABLE);
  // The press has left a field, which applied its text. The control must act on that new view.
  if (pressedIn && pressedIn !== route.value) release();
}

export function guardPresses() {
  options.debounceRendering = (render) =>
    queueMicrotask(() => (pressedIn ? (postponedRender = render) : render()));
  // A touch sends its mouse events only after the finger has lifted, so both kinds are followed.
  addEventListener("pointerdown", press, true);
  addEventListener("mousedown", press, true);
  // The click follows the release within the same task.
  for (const type of ["pointerup", "pointercancel", "mouseup"])
    addEventListener(type, () => releaseAfter(0), true);
  addEventListener("mousedown", dropRepeat, true);
  addEventListener("click", dropRepeat, true);
  addEventListener("click", click, true);
}

// Whether the server can be reached, and what time it is there.
import { Store } from "../lib/store.js";

export const cutOff = new Store(false);
/** Some of what is shown is from before a pause, and has not been read again yet. */
export const behind = new Store(false);
export const visible = new Store(!document.hidden);
document.addEventListener("visibilitychange", () => visible.set(!document.hidden));

/** The server's time. It stands still while cut off, so that no cost grows on a guess. */
export const clock = new Store(Date.now());
let offset = 0;
/** It rises when the server's clock has been stepped or this machine has slept. Either outdates the page. */
export const clockSteps = new Store(0);
const STEP_MILLIS = 10_000;
let clockKnown = false;

/** The sources that are not current. @type {Map<object, string>} */
const conditions = new Map();

/** @param {object} source A stream or a poll. @param {"current" | "behind" | "failing"} condition */
export function noteCondition(source, condition) {
  if (condition === "current") conditions.delete(source);
  // A source that has failed counts as failing until it has had an answer.
  else if (conditions.get(source) !== "failing") conditions.set(source, condition);
  cutOff.set([...conditions.values()].includes("failing"));
  behind.set(conditions.size > 0);
}

/** The server's time to the millisecond, once an answer has told it. */
export const serverNow = () => (clockKnown ? Date.now() + offset : undefined);

/** @param {number} serverTime */
export function setClock(serverTime) {
  const change = Math.abs(serverTime - Date.now() - offset);
  if (clockKnown && change > STEP_MILLIS) clockSteps.set(clockSteps.value + 1);
  clockKnown = true;
  // Following each answer's own delay would make the seconds stutter.
  if (change < 1000) return;
  offset = serverTime - Date.now();
  clock.set(serverTime);
}

let lastTick = Date.now();
// The timers of a hidden tab are slowed, which is no sign of sleep.
visible.subscribe(() => (lastTick = Date.now()));
setInterval(() => {
  const slept = Date.now() - lastTick > STEP_MILLIS;
  lastTick = Date.now();
  if (!visible.value) return;
  if (slept) clockSteps.set(clockSteps.value + 1);
  if (!cutOff.value) clock.set(Date.now() + offset);
}, 1000);

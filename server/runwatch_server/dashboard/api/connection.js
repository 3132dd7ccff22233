// Whether the server can be reached, and what time it is there.
import { Store } from "../lib/store.js";

export const cutOff = new Store(false);
export const visible = new Store(!document.hidden);
document.addEventListener("visibilitychange", () => visible.set(!document.hidden));

/** The server's time. It stands still while cut off, so that no cost grows on a guess. */
export const clock = new Store(Date.now());
let offset = 0;
/** It rises when the server's clock has been stepped, which outdates the times of running work. */
export const clockSteps = new Store(0);
const STEP_MILLIS = 10_000;
let clockKnown = false;

/** @type {Set<object>} */
const failing = new Set();

/** @param {object} source A stream or a poll. @param {boolean} failed */
export function noteFailure(source, failed) {
  if (failed) failing.add(source);
  else failing.delete(source);
  cutOff.set(failing.size > 0);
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

setInterval(() => visible.value && !cutOff.value && clock.set(Date.now() + offset), 1000);

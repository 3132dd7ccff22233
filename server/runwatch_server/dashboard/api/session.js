// Who is signed in to this tab, and what the server says that they may do.
import { enterHistory, leaveHistory } from "../lib/router.js";
import { Store } from "../lib/store.js";
import { visible } from "./connection.js";

// Servers under different prefixes of one host share the browser's storage.
const KEY = `runwatch-token:${new URL(".", location.href).pathname}`;

/**
 * @typedef {object} Session
 * @property {Identity} [me]
 * @property {string} [refusal] Nobody is signed in, for this reason if it is not empty.
 * @property {"session" | "token"} [atProxy] What has ended at a proxy, which alone can sign the person in.
 */

/** It changes when a sign-in begins or ends, and at no other time. */
export const session = new Store(/** @type {Session} */ ({}));

// The token is read once, so that what another tab stores never changes who this one acts as.
let storage = sessionStorage.getItem(KEY) ? sessionStorage : localStorage;
let bearer = storage.getItem(KEY) ?? "";
let calls = new AbortController();

export const token = () => bearer;

/** Aborts when the present sign-in ends, so that no answer reaches the next person. */
export const sessionSignal = () => calls.signal;

/** @param {string} text @param {boolean} remember Keep it after the tab is closed. */
export function keepToken(text, remember) {
  storage = remember ? localStorage : sessionStorage;
  bearer = text;
  storage.setItem(KEY, text);
}

/** Text that differs between people, even if they share a proxy's token. @param {Identity} me */
export const personOf = ({ name, onBehalfOf }) => JSON.stringify([name, onBehalfOf]);

/** Begins a new sign-in, unless this person is signed in already. @param {Identity} me */
export function signIn(me) {
  const before = session.value.me;
  if (before && personOf(before) === personOf(me)) return;
  const first = (/** @type {string[] | undefined} */ names) => names?.[0] !== "*" && names?.[0];
  enterHistory(personOf(me), {
    workspace: first(me.workspaces) || "default",
    environment: first(me.environments) || "main",
  });
  change({ me });
}

/** @param {string} [refusal] Why the sign-in has ended. @param {Session["atProxy"]} [atProxy] */
export function signOut(refusal = "", atProxy = undefined) {
  for (const each of [sessionStorage, localStorage])
    if (each.getItem(KEY) === bearer) each.removeItem(KEY);
  bearer = "";
  leaveHistory();
  change({ refusal, atProxy });
}

/** @param {Session} next */
function change(next) {
  const ended = calls;
  calls = new AbortController();
  session.set(next);
  ended.abort();
}

function followOtherTabs() {
  if (bearer && storage === localStorage && storage.getItem(KEY) !== bearer)
    signOut("You were signed out in another tab.");
}
addEventListener("storage", followOtherTabs);
// A tab that the browser had frozen may have missed the event.
visible.subscribe(followOtherTabs);

/** @param {"submit" | "cancel" | "approve" | "billing" | "admin"} permission */
export const can = (permission) => Boolean(session.value.me?.permissions?.includes(permission));

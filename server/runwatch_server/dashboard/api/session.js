// The token, and what the server says that it may do.
import { Store } from "../lib/store.js";

// Servers under different prefixes of one host share the browser's storage.
const KEY = `runwatch-token:${new URL(".", location.href).pathname}`;

/** @typedef {{me?: Identity, refusal?: string}} Session */

export const session = new Store(/** @type {Session} */ ({}));

export const token = () => sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY) ?? "";

/** @param {string} text @param {boolean} remember Keep it after the tab is closed. */
export function keepToken(text, remember) {
  (remember ? localStorage : sessionStorage).setItem(KEY, text);
}

/** @param {string} [refusal] Why the server no longer takes the token. */
export function signOut(refusal = "") {
  sessionStorage.removeItem(KEY);
  localStorage.removeItem(KEY);
  session.set({ refusal });
}

/** @param {"submit" | "cancel" | "approve" | "billing" | "admin"} permission */
export const can = (permission) => Boolean(session.value.me?.permissions?.includes(permission));

import { Store, useStore } from "../lib/store.js";
import { html, useLayoutEffect } from "../lib/ui.js";

const SHOWN_MILLIS = 5000;
const message = new Store("");
let timer = 0;

/** @param {string} text */
export function notify(text) {
  clearTimeout(timer);
  message.set(text);
  timer = setTimeout(() => message.set(""), SHOWN_MILLIS);
}

export function Toast() {
  const text = useStore(message);
  // A message must not be shown to another person, or in another scope.
  useLayoutEffect(() => () => notify(""), []);
  return html`<div class="toast" role="status">${text && html`<p>${text}</p>`}</div>`;
}

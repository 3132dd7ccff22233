import { clock } from "../api/connection.js";
import { moment, relative } from "../lib/format.js";
import { useStore } from "../lib/store.js";
import { html } from "../lib/ui.js";

/** @param {{at: string}} props */
export function Time({ at }) {
  return html`<time datetime=${at} title=${moment(at)}>${relative(at, useStore(clock))}</time>`;
}

import { capital } from "../lib/format.js";
import { hrefWith, route } from "../lib/router.js";
import { html } from "../lib/ui.js";
import { plainError } from "../lib/wording.js";
import { Icon } from "./icon.js";

/** @type {Record<string, string>} */
const ADVICE = {
  NOT_FOUND: "Check the id, and the workspace and environment at the top of the page.",
  NOT_ALLOWED: "Choose another workspace or environment, or sign in with another token.",
  INVALID_FIELD: "Correct it, and try again.",
  LIMIT_EXCEEDED: "Ask for less, and try again.",
  INTERNAL: "The server's log has the cause.",
};

/** A field's name keeps its case. @param {string} text */
const sentence = (text) => (/^[a-z]+ /.test(text) ? capital(text) : text).replace(/\.?$/, ".");

/** The server puts commands between backticks. @param {string} text */
const withCode = (text) =>
  text.split(/`([^`]+)`/).map((part, place) => (place % 2 ? html`<code>${part}</code>` : part));

// The parameters of a URL that hold page tokens.
const PAGES = ["page", "history", "accounts", "limits"];

/** @param {string} [reason] */
function adviceFor(reason) {
  const paged = PAGES.some((name) => route.value.query.has(name));
  if (paged && (reason === "INVALID_FIELD" || reason === "LOG_REPLACED")) {
    const first = hrefWith(Object.fromEntries(PAGES.map((name) => [name, ""])));
    return html`<a href=${first}>Go to the first page</a>`;
  }
  return reason ? ADVICE[reason] : "Reload the page.";
}

/** @param {{error: Error & {reason?: string}, advice?: Children}} props */
export function Problem({ error, advice = adviceFor(error.reason) }) {
  return html`<div class="problem" role="alert">
    <${Icon} name="warning" />
    <p><strong>${withCode(sentence(plainError(error)))}</strong> ${advice}</p>
  </div>`;
}

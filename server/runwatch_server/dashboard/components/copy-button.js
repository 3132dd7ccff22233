import { html } from "../lib/ui.js";
import { Icon } from "./icon.js";
import { notify } from "./toast.js";

/** @param {{text: string, what: string}} props */
export function CopyButton({ text, what }) {
  // Browsers offer the clipboard only to https and localhost.
  if (!navigator.clipboard) return null;
  const copy = () =>
    navigator.clipboard.writeText(text).then(
      () => notify(`Copied ${what}.`),
      () => notify("The browser did not allow copying. Select the text instead."),
    );
  return html`<button class="ghost square" aria-label="Copy ${what}" title="Copy ${what}" onClick=${copy}>
    <${Icon} name="copy" />
  </button>`;
}

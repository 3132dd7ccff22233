import { otherScope } from "../lib/router.js";
import { html } from "../lib/ui.js";
import { CopyButton } from "./copy-button.js";

/** A command for the chosen scope, to be copied. @param {{text: string}} props */
export function Command({ text }) {
  // The scope comes from the URL, which a stranger may have written, and this goes to a shell.
  const variables = otherScope()
    .filter(([, value]) => /^[\w.:-]+$/.test(value))
    .map(([name, value]) => `RUNWATCH_${name.toUpperCase()}=${value} `);
  const command = variables.join("") + text;
  return html`<div class="command"><code>${command}</code><${CopyButton} text=${command} what="the command" /></div>`;
}

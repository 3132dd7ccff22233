import { accountHref } from "../lib/router.js";
import { html } from "../lib/ui.js";

/** A row's reason, as a link to the account if that is what the work waits for. @param {{operation: Operation, text: string}} props */
export function Reason({ operation, text }) {
  const account = operation.blocker?.account;
  return account ? html`<a href=${accountHref(account)}>${text}</a>` : text;
}

import { titleOf } from "../lib/operation.js";
import { operationHref } from "../lib/router.js";
import { html } from "../lib/ui.js";
import { ChildMark } from "./child-mark.js";

/** @param {{operation: Operation}} props */
export function OperationLink({ operation }) {
  return html`<a class="operation-link" href=${operationHref(operation.id)}>
    <strong class="clip"><${ChildMark} operation=${operation} />${titleOf(operation)}</strong> <span class="clip id">${operation.id}</span>
  </a>`;
}

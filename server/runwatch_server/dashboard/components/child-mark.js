import { html } from "../lib/ui.js";
import { Icon } from "./icon.js";

/** Shows that an operation has a parent, if it has. @param {{operation: Operation}} props */
export function ChildMark({ operation: { parentId } }) {
  if (!parentId) return null;
  const text = `Child of ${parentId}`;
  return html`<span class="child-mark" role="img" aria-label=${text} title=${text}><${Icon} name="child" /></span>`;
}

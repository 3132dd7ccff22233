import { go, hrefWith, route } from "../lib/router.js";
import { html } from "../lib/ui.js";

/**
 * Moves through a list whose page token is a parameter of the URL.
 * @param {{next?: () => Promise<string | undefined> | string | undefined, parameter?: string, children?: Children}} props
 */
export function Pager({ next, parameter = "page", children }) {
  const later = route.value.query.has(parameter);
  if (!next && !later) return null;
  async function turn() {
    const view = route.value;
    const token = await next?.();
    if (route.value === view) go(hrefWith({ [parameter]: token }));
  }
  return html`<footer class="pager">
    <span>${children}</span>
    ${later && html`<a class="button" href=${hrefWith({ [parameter]: "" })}>First page</a>`}
    ${next && html`<button data-repeats onClick=${turn}>Next page</button>`}
  </footer>`;
}

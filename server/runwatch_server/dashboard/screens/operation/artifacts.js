import { Card } from "../../components/card.js";
import { bytes, webUrl } from "../../lib/format.js";
import { html } from "../../lib/ui.js";

/** @param {{artifacts?: Operation["artifacts"]}} props */
export function Artifacts({ artifacts }) {
  if (!artifacts) return null;
  return html`<${Card} title="Artifacts">
    <ul class="artifacts">
      ${artifacts.map(({ name, url, sizeBytes }) => {
        const link = webUrl(url);
        return html`<li key=${name}>
          ${link ? html`<a href=${link} target="_blank" rel="noreferrer">${name}</a>` : html`<span>${name}</span>`}
          <small>${sizeBytes && bytes(sizeBytes)}</small>
          <span class="id">${url?.slice(0, 500)}</span>
        </li>`;
      })}
    </ul>
  <//>`;
}

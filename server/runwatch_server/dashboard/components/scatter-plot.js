import { axisOf } from "../lib/axis.js";
import { html, useMemo, useState } from "../lib/ui.js";

/** @typedef {{name: string, href: string, colour?: number, x: unknown, y: number, note: string, facts: string[][]}} Dot */

/** @param {number} fraction */
const percent = (fraction) => `${fraction * 100}%`;

/**
 * Each point is a link, which a canvas could not offer. The Tab key passes over them, since there
 * may be hundreds.
 * @param {{points: Dot[], xTitle: string, yTitle: string}} props
 */
export function ScatterPlot({ points, xTitle, yTitle }) {
  const [pointed, setPointed] = useState("");
  const { x, y, links } = useMemo(() => {
    const [x, y] = [axisOf(points.map(({ x }) => x)), axisOf(points.map(({ y }) => y))];
    const links = points.map(
      (
        point,
      ) => html`<a key=${point.name} href=${point.href} tabindex="-1" class="dot ${point.colour === undefined ? "" : `charted series-${point.colour}`}"
        aria-label="${point.name}: ${point.facts.map((fact) => fact.join(" ")).join(", ")}"
        style=${{ left: percent(x.place(point.x)), bottom: percent(y.place(point.y)) }}
        onPointerEnter=${() => setPointed(point.name)} onPointerLeave=${() => setPointed("")}></a>`,
    );
    return { x, y, links };
  }, [points]);
  const shown = points.find(({ name }) => name === pointed);
  const titled = (/** @type {string} */ title, /** @type {{kind: string}} */ { kind }) =>
    kind === "logarithmic" ? `${title} (log scale)` : title;
  return html`<div class="scatter" role="group" aria-label="${yTitle} against ${xTitle}">
    <small class="clip">${titled(yTitle, y)}</small>
    <div class="area">
      ${y.ticks.map(({ at, text }) => html`<span class="y-tick" aria-hidden="true" style=${{ bottom: percent(at) }}><span>${text}</span></span>`)}
      ${x.ticks.map(({ at, text }) => html`<span class="x-tick clip" aria-hidden="true" title=${text} style=${{ left: percent(at), maxWidth: percent(0.95 / x.ticks.length) }}>${text}</span>`)}
      ${links}
      ${
        shown &&
        html`<div class="tip ${x.place(shown.x) > 0.5 ? "left" : ""}" aria-hidden="true">
          <strong class="clip">${shown.name}</strong>
          <small class="clip">${shown.note}</small>
          ${shown.facts.map(([title, text]) => html`<p><span class="clip">${title}</span><strong class="clip">${text}</strong></p>`)}
        </div>`
      }
    </div>
    <small class="clip x-title">${titled(xTitle, x)}</small>
  </div>`;
}

import { amount, dollars, points, share, sum } from "../../lib/money.js";
import { html, useState } from "../../lib/ui.js";
import { dateLabel } from "../../lib/usage.js";

const LABELS = 6;
/** Amounts have six decimals, so a finer step would repeat its labels. */
const FINEST = amount("0.000001");

/** A round step of which about four cover the amount. @param {bigint} range */
function stepFor(range) {
  const unit = 10n ** BigInt(String(range / 4n).length - 1);
  return (
    [1n, 2n, 5n, 10n].map((each) => each * unit).find((step) => step * 5n >= range) ?? unit * 10n
  );
}

/** Puts a tip on the side of a bar that has more room. @param {number} place @param {number} all */
function besideBar(place, all) {
  const beyond = (/** @type {number} */ bars) => `min(${(bars / all) * 100}% + 4px, 100% - 190px)`;
  return place < all / 2
    ? { left: beyond(place + 1), right: "auto" }
    : { right: beyond(all - place) };
}

/**
 * A bar for each day or month. What is negative, such as a refund, hangs below the line.
 * @param {{bars: {date: string, parts: bigint[], total: bigint}[], step: string, names: string[], format: (value: bigint) => string, inPoints: boolean}} props
 */
export function StackedBars({ bars, step, names, format, inPoints }) {
  const [pointed, setPointed] = useState(-1);
  const side = (/** @type {bigint[]} */ parts, /** @type {bigint} */ sign) =>
    sum(parts.filter((part) => part * sign > 0n)) * sign;
  const [high, low] = [1n, -1n].map((sign) =>
    bars.map(({ parts }) => side(parts, sign)).reduce((a, b) => (a > b ? a : b)),
  );
  const gap = stepFor(high + low > FINEST * 4n ? high + low : FINEST * 4n);
  const [above, below] = [high, low].map((extent) => (extent + gap - 1n) / gap);
  const percent = (/** @type {bigint} */ value) => `${share(value, (above + below) * gap) * 100}%`;
  const ticks = Array.from(
    { length: Number(above + below) + 1 },
    (_, place) => (above - BigInt(place)) * gap,
  );
  const decimals = points(gap).split(".")[1]?.length ?? 0;
  const tickText = (/** @type {bigint} */ tick) =>
    inPoints ? points(tick) : dollars(tick, tick && decimals ? Math.max(2, decimals) : 0);
  const colour = (/** @type {number} */ place) => `series-${place < names.length ? place : "rest"}`;
  const every = Math.ceil(bars.length / LABELS);

  /** @param {bigint[]} parts */
  function blocks(parts) {
    let [top, bottom] = [below * gap, below * gap];
    return parts.map((part, place) => {
      if (!part) return null;
      const from = part > 0n ? (top += part) - part : (bottom += part);
      return html`<i class=${colour(place)} style=${{ bottom: percent(from), height: percent(part > 0n ? part : -part) }}></i>`;
    });
  }

  /** @param {KeyboardEvent} event */
  function move(event) {
    const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (by) setPointed(Math.max(0, Math.min(bars.length - 1, pointed + by)));
  }

  const shown = bars[pointed];
  const others = bars.some(({ parts }) => parts[parts.length - 1]);
  return html`<div class="stacked">
      <div class="ticks" aria-hidden="true">${ticks.map((tick) => html`<span>${tickText(tick)}</span>`)}</div>
      <div class="days" role="group" tabindex="0" aria-label="A bar for each ${step}. The arrow keys move between them."
        onKeyDown=${move} onFocus=${() => pointed < 0 && setPointed(bars.length - 1)} onBlur=${() => setPointed(-1)} onMouseLeave=${() => setPointed(-1)}>
        <div class="grid-lines">${ticks.map(() => html`<i></i>`)}</div>
        ${bars.map(
          (
            { date, parts },
            place,
          ) => html`<div key=${date} class="day ${place === pointed ? "pointed" : ""}" onPointerEnter=${() => setPointed(place)}>
          ${blocks(parts)}${place % every === Math.floor(every / 2) && html`<small aria-hidden="true">${dateLabel(date)}</small>`}
        </div>`,
        )}
        <div role="status">
          ${
            shown &&
            html`<div class="tip" style=${besideBar(pointed, bars.length)}>
            <p><span>${dateLabel(shown.date, "full")}</span><strong>${format(shown.total)}</strong></p>
            ${shown.parts.map((part, place) => part !== 0n && html`<p><i class="swatch ${colour(place)}"></i><span class="clip">${names[place] ?? "All others"}</span>${format(part)}</p>`)}
          </div>`
          }
        </div>
      </div>
    </div>
    <ul class="legend inline">
      ${[...names, ...(others ? ["All others"] : [])].map((name, place) => html`<li><i class="swatch ${colour(place)}"></i><span class="clip">${name}</span></li>`)}
    </ul>`;
}

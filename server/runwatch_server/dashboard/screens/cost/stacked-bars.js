import { share, sum } from "../../lib/money.js";
import { html, useState } from "../../lib/ui.js";
import { dayLabel } from "../../lib/usage.js";

const LABELS = 6;

/** A round step of which about four cover the amount. @param {bigint} range */
function stepFor(range) {
  const unit = 10n ** BigInt(String(range / 4n).length - 1);
  return (
    [1n, 2n, 5n, 10n].map((each) => each * unit).find((step) => step * 5n >= range) ?? unit * 10n
  );
}

/** Puts a tip on the side of a bar that has more room. @param {number} place @param {number} days */
function besideDay(place, days) {
  const beyond = (/** @type {number} */ bars) => `min(${(bars / days) * 100}% + 4px, 100% - 190px)`;
  return place < days / 2
    ? { left: beyond(place + 1), right: "auto" }
    : { right: beyond(days - place) };
}

/**
 * A bar for each day. What is negative, such as a refund, hangs below the line.
 * @param {{days: {day: string, parts: bigint[], total: bigint}[], names: string[], format: (value: bigint) => string}} props
 */
export function StackedBars({ days, names, format }) {
  const [pointed, setPointed] = useState(-1);
  const side = (/** @type {bigint[]} */ parts, /** @type {bigint} */ sign) =>
    sum(parts.filter((part) => part * sign > 0n)) * sign;
  const [high, low] = [1n, -1n].map((sign) =>
    days.map(({ parts }) => side(parts, sign)).reduce((a, b) => (a > b ? a : b)),
  );
  const step = stepFor(high + low);
  const [above, below] = [high, low].map((extent) => (extent + step - 1n) / step);
  const percent = (/** @type {bigint} */ value) => `${share(value, (above + below) * step) * 100}%`;
  const ticks = Array.from(
    { length: Number(above + below) + 1 },
    (_, place) => (above - BigInt(place)) * step,
  );
  const colour = (/** @type {number} */ place) => `series-${place < names.length ? place : "rest"}`;
  const every = Math.ceil(days.length / LABELS);

  /** @param {bigint[]} parts */
  function blocks(parts) {
    let [top, bottom] = [below * step, below * step];
    return parts.map((part, place) => {
      if (!part) return null;
      const from = part > 0n ? (top += part) - part : (bottom += part);
      return html`<i class=${colour(place)} style=${{ bottom: percent(from), height: percent(part > 0n ? part : -part) }}></i>`;
    });
  }

  /** @param {KeyboardEvent} event */
  function move(event) {
    const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (by) setPointed(Math.max(0, Math.min(days.length - 1, pointed + by)));
  }

  const shown = days[pointed];
  const others = days.some(({ parts }) => parts[parts.length - 1]);
  return html`<div class="stacked">
      <div class="ticks" aria-hidden="true">${ticks.map((tick) => html`<span>${format(tick).replace(/\.0+$/, "")}</span>`)}</div>
      <div class="days" role="group" tabindex="0" aria-label="A bar for each day. The arrow keys move between them."
        onKeyDown=${move} onFocus=${() => pointed < 0 && setPointed(days.length - 1)} onBlur=${() => setPointed(-1)} onMouseLeave=${() => setPointed(-1)}>
        <div class="grid-lines">${ticks.map(() => html`<i></i>`)}</div>
        ${days.map(
          (
            { day, parts },
            place,
          ) => html`<div key=${day} class="day ${place === pointed ? "pointed" : ""}" onPointerEnter=${() => setPointed(place)}>
          ${blocks(parts)}${place % every === Math.floor(every / 2) && html`<small aria-hidden="true">${dayLabel(day)}</small>`}
        </div>`,
        )}
        <div role="status">
          ${
            shown &&
            html`<div class="tip" style=${besideDay(pointed, days.length)}>
            <p><span>${dayLabel(shown.day, { dateStyle: "medium" })}</span><strong>${format(shown.total)}</strong></p>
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

import { Card } from "../../components/card.js";
import { Money } from "../../components/money.js";
import { count, duration, moment } from "../../lib/format.js";
import { queuedTimeOf } from "../../lib/operation.js";
import { spansOf } from "../../lib/timeline.js";
import { html, useState } from "../../lib/ui.js";

const SHOWN = 12;

/** @param {{operation: Operation, now: number}} props */
export function Timeline({ operation, now }) {
  const [all, setAll] = useState(false);
  const spans = spansOf(operation, now);
  if (!spans.length) return null;
  const start = Math.min(...spans.map(({ from }) => from));
  const length = Math.max(...spans.map(({ to }) => to)) - start || 1;
  const percent = (/** @type {number} */ part) => `${(part / length) * 100}%`;
  // A requeue does not end an attempt, so that wait has no span of its own.
  const requeued = spans
    .filter(({ tone }) => tone === "queued")
    .reduce((left, { from, to }) => left - (to - from), queuedTimeOf(operation, now) ?? 0);
  const more =
    !all &&
    spans.length > SHOWN &&
    html`<button class="ghost" onClick=${() => setAll(true)}>Show ${count(spans.length - SHOWN)} earlier</button>`;
  return html`<${Card} title="Timeline" note="${duration(length)} from ${moment(start)}" tools=${more}>
    <ol class="timeline">
      ${spans.slice(all ? 0 : -SHOWN).map(
        (span) => html`<li class="tone-${span.tone} ${span.nested ? "nested" : ""}">
          <span class="span-name">
            <span class="clip">${span.label}</span>
            ${span.note && html`<small class="clip" title=${span.note}>${span.note}</small>`}
          </span>
          <span class="track" title="${moment(span.from)} to ${span.open ? "now" : moment(span.to)}">
            <span class=${span.open ? "open" : ""} style=${{ left: `min(${percent(span.from - start)}, 100% - 4px)`, width: percent(span.to - span.from) }}></span>
          </span>
          <span class="number">${duration(span.to - span.from)}</span>
          <span class="number">${span.cost ? html`<${Money} value=${span.cost} />` : ""}</span>
        </li>`,
      )}
    </ol>
    ${requeued >= 1000 && html`<p class="nothing">The attempts include ${duration(requeued)} back in the queue.</p>`}
  <//>`;
}

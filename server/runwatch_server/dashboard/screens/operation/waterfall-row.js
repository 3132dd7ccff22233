import { Cost } from "../../components/cost.js";
import { Icon } from "../../components/icon.js";
import { StateBadge } from "../../components/state-badge.js";
import { briefReason } from "../../lib/explain.js";
import { count, duration, millis } from "../../lib/format.js";
import { exactDollars } from "../../lib/money.js";
import { runtimeOf, stateOf, titleOf } from "../../lib/operation.js";
import { operationHref } from "../../lib/router.js";
import { silenceWarning } from "../../lib/silence.js";
import { countIn, sizeOf, unfinishedBelow } from "../../lib/tree.js";
import { html } from "../../lib/ui.js";

/** What a folded branch holds. @param {Operation} operation */
function summary(operation) {
  const failures = ["failed", "timed_out"];
  const failed = countIn(operation, failures) - Number(failures.includes(stateOf(operation)));
  const unfinished = unfinishedBelow(operation);
  return [
    `${count(sizeOf(operation) - 1)} below`,
    unfinished && `${count(unfinished)} unfinished`,
    failed && `${count(failed)} failed`,
  ]
    .filter(Boolean)
    .join(" · ");
}

/**
 * Its cost is as of the read, since a machine's that ticked would run ahead of the totals above it.
 * @param {object} props
 * @param {Operation} props.operation
 * @param {number} props.depth
 * @param {boolean} [props.open]
 * @param {import("../../lib/timeline.js").Span[]} props.bar
 * @param {{start: number, length: number}} props.axis
 * @param {number} props.now
 * @param {boolean} props.current
 * @param {() => void} props.toggle
 */
export function WaterfallRow({ operation, depth, open = false, bar, axis, now, current, toggle }) {
  const { id, tree, done, policy } = operation;
  const percent = (/** @type {number} */ part) => `${(part / axis.length) * 100}%`;
  const place = (/** @type {number} */ from, /** @type {number} */ to) => ({
    left: `min(${percent(from - axis.start)}, 100% - 4px)`,
    width: percent(to - from),
  });
  const outlived = done && unfinishedBelow(operation) > 0;
  const words = [
    `Created at ${duration(millis(operation.createdAt) - axis.start)}`,
    ...bar.map(({ label, from, to }) => `${label}: ${duration(to - from)}`),
    briefReason(operation, now),
  ].join(". ");
  const runtime = runtimeOf(operation, now);
  const note = [
    operation.cancelRequested && !done && "Stopping",
    silenceWarning(operation),
    tree && !open && summary(operation),
  ]
    .filter(Boolean)
    .join(" · ");

  return html`<li class=${current ? "current" : ""} aria-level=${depth + 1} style=${{ "--depth": depth }}>
    <span class="branch">
      ${
        tree
          ? html`<button class="ghost fold" aria-label="Work below ${id}" aria-expanded=${open} onClick=${toggle}><${Icon} name=${open ? "down" : "right"} /></button>`
          : html`<span class="fold"></span>`
      }
      <${StateBadge} state=${stateOf(operation)} compact />
      <a class="operation-link" href=${operationHref(id)} aria-current=${current ? "page" : undefined} title="${titleOf(operation)} ${id}">
        <span class="clip"><strong>${titleOf(operation)}</strong> <span class="id">${id}</span></span>
        ${note && html`<small class="clip">${note}</small>`}
      </a>
    </span>
    <span class="track" role="img" aria-label=${words} title=${words}>
      ${outlived && html`<i style=${place(millis(operation.endedAt), now)}></i>`}
      ${bar.map((span) => html`<span class="tone-${span.tone} ${span.open ? "open" : ""}" style=${place(span.from, span.to)}></span>`)}
    </span>
    <span class="number faint">${runtime === undefined ? "–" : duration(runtime)}</span>
    <span class="figures">
      <${Cost} operation=${operation} bare />
      ${policy?.budgetUsd && html`<small>of ${exactDollars(policy.budgetUsd)}</small>`}
    </span>
  </li>`;
}

import { heldNote } from "../../hooks/use-held-rows.js";
import { useHold } from "../../hooks/use-hold.js";
import { count, duration, millis, moment } from "../../lib/format.js";
import { href } from "../../lib/router.js";
import { rootIdOf, sizeOf } from "../../lib/tree.js";
import { html, useLayoutEffect, useRef } from "../../lib/ui.js";
import { barOf, rowsOf, ticksOf } from "../../lib/waterfall.js";
import { WaterfallRow } from "./waterfall-row.js";

/**
 * @param {object} props
 * @param {Operation} props.operation
 * @param {import("../../api/live-tree.js").LiveTree} props.tree
 * @param {number} props.now
 */
export function Waterfall({ operation, tree, now }) {
  const frame = useRef(/** @type {HTMLElement | null} */ (null));
  useLayoutEffect(() => {
    const row = frame.current?.querySelector(".current");
    // Only the frame is scrolled, which scrollIntoView cannot promise.
    if (frame.current && row instanceof HTMLElement)
      frame.current.scrollTop = row.offsetTop - frame.current.clientHeight / 2;
  }, []);

  const [top] = tree.path;
  const known = [...tree.known.values()];
  // The clock moves once a second, so a read can be ahead of it.
  const present = Math.max(now, ...known.map(({ updatedAt }) => millis(updatedAt) + 1));
  const steady = useSteadyRows(tree);
  const rows = steady.rows.map((row) => {
    const { id = "" } = row.operation;
    const shown = id === operation.id ? operation : (tree.known.get(id) ?? row.operation);
    return { ...row, operation: shown, bar: row.omitted ? [] : barOf(shown, present) };
  });
  const spans = rows.flatMap(({ bar }) => bar);
  const start = Math.min(millis(top.createdAt), ...spans.map(({ from }) => from));
  const over = top.tree ? top.tree.done : top.done;
  const end = over ? Math.max(start, ...spans.map(({ to }) => to)) : present;
  const axis = { start, length: end - start || 1 };

  return html`<div class="waterfall" ref=${frame} data-holds>
      <div class="time-axis" aria-hidden="true">
        <span>Operation</span>
        <span class="time-ticks">
          ${ticksOf(axis.length).map(({ at, text }) => html`<span style=${{ left: `${(at / axis.length) * 100}%` }}>${text}</span>`)}
        </span>
        <span class="number">Ran for</span>
        <span class="number">Branch's cost</span>
      </div>
      <ol aria-label="Waterfall">
        ${rows.map((row) => {
          const { id = "" } = row.operation;
          return row.omitted
            ? html`<${Omitted} key="${id} omitted" ...${row} />`
            : html`<${WaterfallRow} key=${id} ...${row} axis=${axis} now=${present} current=${id === operation.id} toggle=${() => tree.toggle(id)} />`;
        })}
      </ol>
    </div>
    <p class="waterfall-key">
      <span class="tone-queued"><span class="track"><span></span></span>Waiting</span>
      <span class="tone-running"><span class="track"><span></span></span>Running</span>
      <span class="tone-awaiting_approval"><span class="track"><span></span></span>Approval</span>
      <span><span class="track"><i></i></span>Work below goes on</span>
      <span>${steady.note && `${steady.note} · `}${duration(axis.length)} from ${moment(start)}</span>
    </p>`;
}

/**
 * The tree's rows. Under the pointer they stay as they are, unless a branch is opened or folded.
 * The note counts the work that has joined the tree meanwhile.
 * @param {import("../../api/live-tree.js").LiveTree} tree
 */
function useSteadyRows(tree) {
  const key = `${tree.id} ${tree.toggles} ${tree.togglesRead}`;
  const size = sizeOf(tree.path[0]);
  const shown = useRef({ key: "", size, rows: /** @type {ReturnType<typeof rowsOf>} */ ([]) });
  if (!useHold() || shown.current.key !== key) shown.current = { key, size, rows: rowsOf(tree) };
  return { rows: shown.current.rows, note: heldNote(size - shown.current.size) };
}

/** @param {import("../../lib/waterfall.js").Row} props */
function Omitted({ operation, depth, omitted, deleted }) {
  const [why, text, filter] = deleted
    ? ["deleted, or below deleted work", "List what remains", { root: rootIdOf(operation) }]
    : ["not shown", "List the children", { parent: operation.id }];
  return html`<li class="omitted" aria-level=${depth + 1} style=${{ "--depth": depth }}>
    <p>${count(omitted)} more in this branch, ${why}. <a href=${href("operations", filter)}>${text}</a></p>
  </li>`;
}

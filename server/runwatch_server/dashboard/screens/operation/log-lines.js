import { Icon } from "../../components/icon.js";
import { bytes } from "../../lib/format.js";
import { go, hrefWith } from "../../lib/router.js";
import { html, useLayoutEffect, useRef } from "../../lib/ui.js";
import { LogLine } from "./log-line.js";

// More lines are loaded once a person has scrolled to within this many pixels of the first or last.
const NEAR = 200;

/** @param {HTMLElement} box */
const belowView = (box) => box.scrollHeight - box.scrollTop - box.clientHeight;

/** How far each line lies below the top of the view, by its cursor. @param {HTMLElement} box */
function offsets(box) {
  const rows = /** @type {HTMLElement[]} */ ([...box.querySelectorAll("[data-cursor]")]);
  return new Map(rows.map((row) => [row.dataset.cursor, row.offsetTop - box.scrollTop]));
}

/** Keeps the line that was nearest to the top of the view where it was. @param {HTMLElement} box @param {ReturnType<offsets>} before */
function keepStill(box, before) {
  const after = offsets(box);
  const kept = [...before].filter(([cursor]) => after.has(cursor));
  const [nearest] = kept.sort(([, a], [, b]) => Math.abs(a) - Math.abs(b));
  if (nearest) box.scrollTop += (after.get(nearest[0]) ?? 0) - nearest[1];
}

/** @param {Line} line @param {Line | undefined} previous */
function heading({ attempt = 1, claim }, previous) {
  if (attempt !== (previous?.attempt ?? 1)) return `Attempt ${attempt}`;
  return previous && claim !== previous.claim ? `Another claim of attempt ${attempt}` : "";
}

/**
 * Keeps to the end until a person scrolls up. From then on it moves only as they scroll.
 * @param {{log: import("../../hooks/use-log.js").Log, wanted: string, chosen: string}} props
 */
export function LogLines({ log, wanted, chosen }) {
  const { lines, place, move } = log;
  const box = useRef(/** @type {HTMLElement | null} */ (null));
  const drawn = useRef({ lines: /** @type {Line[]} */ ([]), top: 0 }).current;
  const before = box.current && place !== "end" && lines !== drawn.lines && offsets(box.current);
  const follow = () => (chosen ? go(hrefWith({ line: "" })) : move("end"));

  useLayoutEffect(() => {
    const view = box.current;
    if (!view || (lines === drawn.lines && place !== "end")) return;
    if (place === "end") view.scrollTop = view.scrollHeight;
    else if (before && before.size) keepStill(view, before);
    else if (lines.length) {
      view.scrollTop = (offsets(view).get(chosen) ?? view.scrollHeight / 2) - view.clientHeight / 2;
      view.scrollIntoView({ block: "nearest" });
    }
    // A person who has scrolled to the last line, after which none has come, is at the end.
    const asked = drawn.lines.length > 0 && typeof place === "object" && log.loaded === place;
    if (asked && place.cursor === lines.at(-1)?.cursor && belowView(view) < 8 && !chosen) follow();
    Object.assign(drawn, { lines, top: view.scrollTop });
  });

  const scrolled = (/** @type {{currentTarget: HTMLElement}} */ { currentTarget: view }) => {
    const moved = view.scrollTop - drawn.top;
    drawn.top = view.scrollTop;
    const around = (/** @type {Line | undefined} */ line) => move({ cursor: line?.cursor ?? "" });
    if (typeof place === "object" && log.loaded !== place) return;
    if (moved < 0 && view.scrollTop < NEAR && log.hasEarlier) around(lines[0]);
    else if (place === "end") {
      if (moved < 0 && belowView(view) >= 8) move("held");
    } else if (moved > 0 && belowView(view) < (log.hasLater ? NEAR : 8)) around(lines.at(-1));
  };

  const rows = lines.flatMap((line, number) => {
    const row = html`<${LogLine} key=${line.cursor} line=${line} wanted=${wanted} chosen=${line.cursor === chosen} />`;
    const title = !wanted && heading(line, lines[number - 1]);
    return title
      ? [html`<div class="log-note" key=${`${line.cursor} `}>${title}</div>`, row]
      : [row];
  });
  return html`<div class="log-frame">
    <div class="log" ref=${box} role="log" aria-live="off" aria-label="Log lines" tabindex="0" onScroll=${scrolled}>
      ${log.hasEarlier && html`<button class="log-note" onClick=${() => move({ cursor: lines[0].cursor ?? "" })}>Earlier lines</button>`}
      ${log.droppedBytes > 0 && !log.hasEarlier && html`<div class="log-note">${bytes(log.droppedBytes)} of earlier text is no longer kept</div>`}
      ${rows}
    </div>
    ${place !== "end" && html`<button class="primary" onClick=${follow}><${Icon} name="down" />Follow the end</button>`}
  </div>`;
}

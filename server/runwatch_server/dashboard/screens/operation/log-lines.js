import { Icon } from "../../components/icon.js";
import { html, useLayoutEffect, useRef, useState } from "../../lib/ui.js";
import { LogLine } from "./log-line.js";

/** @typedef {import("../../lib/log-buffer.js").Line} Line */

/** Keeps to the end, and stands still once a person has scrolled up. @param {{lines: Line[], wanted: string}} props */
export function LogLines({ lines, wanted }) {
  const box = useRef(/** @type {HTMLElement | null} */ (null));
  const [frozen, setFrozen] = useState(/** @type {Line[] | undefined} */ (undefined));
  const top = useRef(0);
  useLayoutEffect(() => {
    if (!box.current || frozen) return;
    box.current.scrollTop = box.current.scrollHeight;
    top.current = box.current.scrollTop;
  });
  const scrolled = (/** @type {{currentTarget: HTMLElement}} */ { currentTarget: view }) => {
    if (view.scrollHeight - view.scrollTop - view.clientHeight < 8) setFrozen(undefined);
    else if (view.scrollTop < top.current) setFrozen(frozen ?? lines);
  };
  return html`<div class="log-frame">
    <div class="log" ref=${box} role="log" aria-live="off" aria-label="Log lines" tabindex="0" onScroll=${scrolled}>
      ${(frozen ?? lines).map((line) => html`<${LogLine} key=${line.key} line=${line} wanted=${wanted} />`)}
    </div>
    ${frozen && html`<button class="primary" onClick=${() => setFrozen(undefined)}><${Icon} name="down" />Follow the end</button>`}
  </div>`;
}

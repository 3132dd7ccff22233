import { html } from "../lib/ui.js";

const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 0 0 0-12.5";

/** Strokes on a grid of 16. @type {Record<string, string>} */
const PATHS = {
  running: "M8 1.75A6.25 6.25 0 1 1 1.75 8M8 7.2a.8.8 0 1 0 0 1.6a.8.8 0 0 0 0-1.6",
  starting: `${RING}M8 11V5.2M5.5 7.5L8 5l2.5 2.5`,
  queued: `${RING}M8 4.75V8l2.25 1.5`,
  awaiting_approval: `${RING}M6.4 5.75v4.5M9.6 5.75v4.5`,
  succeeded: `${RING}M5.25 8.25l1.9 1.9l3.6-4`,
  failed: `${RING}M5.9 5.9l4.2 4.2M10.1 5.9l-4.2 4.2`,
  timed_out: "M4 2h8M4 14h8M5 2v2.5L11 11.5V14M11 2v2.5L5 11.5V14",
  cancelled: `${RING}M3.7 12.3l8.6-8.6`,
  warning: "M8 2.2L14.5 13.5h-13zM8 6.5v3M8 11.5v.01",
  search: "M7 2.5a4.5 4.5 0 1 0 0 9a4.5 4.5 0 0 0 0-9M10.5 10.5L14 14",
  close: "M4 4l8 8M12 4l-8 8",
  check: "M3 8.5l3.2 3.2L13 4.5",
  copy: "M6 6h7.5v7.5H6zM10 6V2.5H2.5V10H6",
  download: "M8 2.5v8M4.75 7.5L8 10.75l3.25-3.25M2.75 13.5h10.5",
  rerun: "M13.25 8A5.25 5.25 0 1 1 11.5 4.1M12 1.5v3H9",
  down: "M4 6l4 4l4-4",
  right: "M6 4l4 4l-4 4",
  child: "M3.5 2.5v5a2 2 0 0 0 2 2H13M10 6.5l3 3l-3 3",
  sun: "M8 5.25a2.75 2.75 0 1 0 0 5.5a2.75 2.75 0 0 0 0-5.5M8 1.25v1.25M8 13.5v1.25M1.25 8H2.5M13.5 8h1.25M3.2 3.2l.9.9M11.9 11.9l.9.9M3.2 12.8l.9-.9M11.9 4.1l.9-.9",
  moon: "M13.5 9.5A5.75 5.75 0 1 1 6.5 2.5a4.95 4.95 0 0 0 7 7",
  exit: "M6.5 2.5h-4v11h4M6.5 8h7.5M11 5l3 3l-3 3",
  image: "M2 3h12v10H2zM2 11l3.5-3.5l3 3l2-2L14 12",
};

/** @param {{name: string}} props */
export function Icon({ name }) {
  return html`<svg class="icon icon-${name}" viewBox="0 0 16 16" aria-hidden="true">
    <path d=${PATHS[name]} />
  </svg>`;
}

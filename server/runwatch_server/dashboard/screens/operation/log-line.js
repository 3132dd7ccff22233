import { paint } from "../../lib/ansi.js";
import { Component, html } from "../../lib/ui.js";

/** @typedef {{line: import("../../lib/log-buffer.js").Line, wanted: string}} Props */

/** @param {string} text @param {string} wanted */
function marked(text, wanted) {
  if (!wanted) return text;
  const pattern = new RegExp(`(${wanted.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&")})`, "i");
  return text.split(pattern).map((part, place) => (place % 2 ? html`<mark>${part}</mark>` : part));
}

/** A class, since only a class can skip drawing a line that has not changed. @extends {Component<Props>} */
export class LogLine extends Component {
  /** @param {Props} next */
  shouldComponentUpdate(next) {
    return next.line !== this.props.line;
  }

  render() {
    const { line, wanted } = this.props;
    const pieces = paint(line.text, line.style).pieces.map(({ text, classes }) =>
      classes ? html`<span class=${classes}>${marked(text, wanted)}</span>` : marked(text, wanted),
    );
    const kind = line.note ? "log-note" : line.stream === "stderr" ? "stderr" : undefined;
    return html`<div class=${kind}>${pieces}</div>`;
  }
}

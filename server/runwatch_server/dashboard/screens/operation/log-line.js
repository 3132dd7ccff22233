import { classesOf } from "../../lib/ansi.js";
import { hrefWith } from "../../lib/router.js";
import { Component, html } from "../../lib/ui.js";

/** @typedef {{line: Line, wanted: string, chosen: boolean}} Props */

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
    const { line, wanted, chosen } = this.props;
    const pieces = (line.spans ?? [{ text: line.text }]).map(({ text = "", style }) =>
      style
        ? html`<span class=${classesOf(style)}>${marked(text, wanted)}</span>`
        : marked(text, wanted),
    );
    const link = wanted && hrefWith({ find: "", line: line.cursor });
    return html`<div class=${line.stream === "stderr" ? "stderr" : undefined} data-cursor=${line.cursor} aria-current=${chosen || undefined}>
      ${link ? html`<a href=${link} title="Show it in its place">${pieces}</a>` : pieces}
    </div>`;
  }
}

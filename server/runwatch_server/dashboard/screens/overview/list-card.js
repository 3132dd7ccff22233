import { Card } from "../../components/card.js";
import { useSupply } from "../../hooks/use-supply.js";
import { count, word } from "../../lib/format.js";
import { href } from "../../lib/router.js";
import { html } from "../../lib/ui.js";

/**
 * @param {object} props
 * @param {string} props.title
 * @param {import("../../lib/live-list.js").LiveList} props.list
 * @param {import("preact").FunctionComponent<{operation: Operation, now: number, supply?: import("../../lib/shortage.js").Supply}>} props.Row
 * @param {Overview["counts"]} props.counts
 * @param {number} props.now
 * @param {string} [props.empty]
 * @param {string} [props.kind]
 */
export function ListCard({ title, list, Row, counts, now, empty, kind }) {
  const supply = useSupply(list.shown, now);
  const state = list.states.map((each) => word(each, "STATE"));
  const total = state.reduce((all, each) => all + Number(counts?.[each] ?? 0), 0);
  const text = list.more && total > list.shown.length ? `See all ${count(total)}` : "See all";
  const order = list.by === "endedAt" ? "ended" : "";
  const link =
    list.shown.length > 0 && html`<a href=${href("operations", { state, order })}>${text}</a>`;
  return html`<${Card} title=${title} tools=${link} kind=${kind} holds=${list.shown.length > 0}>
    ${
      list.shown.length
        ? html`<ul class="rows">${list.shown.map((each) => html`<${Row} key=${each.id} operation=${each} now=${now} supply=${supply} />`)}</ul>`
        : html`<p class="nothing">${empty}</p>`
    }
  <//>`;
}

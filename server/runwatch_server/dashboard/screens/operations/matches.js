import { OperationTable } from "../../components/operation-table.js";
import { useHold } from "../../hooks/use-hold.js";
import { useLiveLists } from "../../hooks/use-live-lists.js";
import { useSelection } from "../../hooks/use-selection.js";
import { PAGE_ROWS } from "../../lib/live-list.js";
import { route } from "../../lib/router.js";
import { html } from "../../lib/ui.js";

/** @param {{filter: Filter, states: State[], by: "createdAt" | "endedAt", empty: Children}} props */
export function Matches({ filter, states, by, empty }) {
  const selection = useSelection();
  const held = useHold() || selection.ids.size > 0;
  const pageToken = route.value.query.get("page") ?? undefined;
  const live = useLiveLists(filter, [{ states, limit: PAGE_ROWS, by }], { held, pageToken });
  return html`<${OperationTable} live=${live} selection=${selection} empty=${empty} />`;
}

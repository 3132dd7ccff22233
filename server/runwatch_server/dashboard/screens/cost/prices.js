import { call } from "../../api/client.js";
import { Card } from "../../components/card.js";
import { Empty } from "../../components/empty.js";
import { Loading } from "../../components/loading.js";
import { Pager } from "../../components/pager.js";
import { Problem } from "../../components/problem.js";
import { usePoll } from "../../hooks/use-poll.js";
import { PAGE_ROWS } from "../../lib/live-list.js";
import { alignedPoints, amount } from "../../lib/money.js";
import { href, route } from "../../lib/router.js";
import { html } from "../../lib/ui.js";

export function Prices() {
  const request = { pageSize: PAGE_ROWS, pageToken: route.value.query.get("page") ?? undefined };
  const { value, error } = usePoll((signal) => call("Credit/ListPrices", request, signal), request);
  if (error) return html`<${Problem} error=${error} />`;
  if (!value) return html`<${Loading} />`;
  const { prices = [], nextPageToken } = value;
  if (!prices.length && !request.pageToken) {
    return html`<div class="card">
      <${Empty} title="No prices yet" command="runwatch price MODEL 2.5">A generation task whose name has a price is charged that many points for each image.<//>
    </div>`;
  }
  const aligned = alignedPoints(prices.map(({ pointsPerImage }) => amount(pointsPerImage)));
  return html`<${Card} title="Prices" note="What new generation tasks are charged" kind="prices">
    <table class="breakdown" aria-label="Prices">
      <thead><tr><th>Name</th><th class="number">Points per image</th></tr></thead>
      <tbody>
        ${prices.map(
          ({ name, pointsPerImage }) => html`<tr key=${name}>
            <td><a class="clip" href=${href("operations", { name })} title=${name}>${name}</a></td>
            <td class="number">${aligned(amount(pointsPerImage))}</td>
          </tr>`,
        )}
      </tbody>
    </table>
    <${Pager} next=${nextPageToken && (() => nextPageToken)} />
  <//>`;
}

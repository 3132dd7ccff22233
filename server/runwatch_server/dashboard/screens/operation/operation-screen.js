import { clock } from "../../api/connection.js";
import { CopyButton } from "../../components/copy-button.js";
import { Empty } from "../../components/empty.js";
import { Loading } from "../../components/loading.js";
import { Problem } from "../../components/problem.js";
import { useOperation } from "../../hooks/use-operation.js";
import { useTitle } from "../../hooks/use-title.js";
import { millis } from "../../lib/format.js";
import { isOver, kindOf, stateLabel, stateOf, titleOf } from "../../lib/operation.js";
import { useStore } from "../../lib/store.js";
import { html } from "../../lib/ui.js";
import { Artifacts } from "./artifacts.js";
import { Crumbs } from "./crumbs.js";
import { Details } from "./details.js";
import { Figures } from "./figures.js";
import { History } from "./history.js";
import { Images } from "./images.js";
import { JsonCard } from "./json-card.js";
import { Logs } from "./logs.js";
import { Metrics } from "./metrics.js";
import { Spending } from "./spending.js";
import { Status } from "./status.js";
import { Timeline } from "./timeline.js";
import { TreeCard } from "./tree-card.js";

/** @param {{id: string}} props */
export function OperationScreen({ id }) {
  const { operation, tree, input, purged, error } = useOperation(id);
  // The clock moves once a second, so an event can be ahead of it.
  const now = Math.max(useStore(clock), millis(operation?.updatedAt) + 1 || 0);
  useTitle(operation ? `${id}: ${stateLabel(stateOf(operation))}` : id);
  const shown = error || purged ? undefined : operation;
  const heading = html`<div class="heading titled">
    <${Crumbs} operation=${shown} tree=${tree} />
    <h1 title=${shown?.name}>${shown ? titleOf(shown) : id}</h1>
    ${
      shown &&
      html`<span class="tag">${kindOf(shown)}</span>
      <span class="own-id"><span class="id">${id}</span><${CopyButton} text=${id} what="the id" /></span>`
    }
  </div>`;
  if (error) return html`${heading}<${Problem} error=${error} />`;
  if (purged) return html`${heading}<${Empty} title="This operation has been erased" />`;
  if (!operation) return html`${heading}<${Loading} />`;

  const shared = { operation, now };
  return html`${heading}
    <${Status} ...${shared} />
    <${Figures} ...${shared} />
    <${TreeCard} ...${shared} tree=${tree} />
    <div class="columns with-side">
      <div class="stack">
        <${Timeline} ...${shared} />
        ${operation.generation && html`<${Images} ...${shared} />`}
        <${Metrics} id=${id} done=${isOver(operation)} />
        <${Logs} id=${id} done=${isOver(operation)} />
        <${JsonCard} title="Result" value=${operation.result} />
        <${JsonCard} title="Input" value=${input} />
        <${JsonCard} title="Parameters" value=${operation.generation?.spec?.parameters} />
      </div>
      <div class="stack">
        <${Details} ...${shared} />
        <${Spending} ...${shared} />
        <${Artifacts} artifacts=${operation.artifacts} />
        <${History} operation=${operation} />
      </div>
    </div>`;
}

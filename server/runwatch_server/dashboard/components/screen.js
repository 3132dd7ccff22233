import { call } from "../api/client.js";
import { clock, setClock } from "../api/connection.js";
import { usePoll } from "../hooks/use-poll.js";
import { useScrollPlace } from "../hooks/use-scroll-place.js";
import { millis } from "../lib/format.js";
import { href, route } from "../lib/router.js";
import { html, useErrorBoundary, useLayoutEffect, useRef } from "../lib/ui.js";
import { CostScreen } from "../screens/cost/cost-screen.js";
import { GroupScreen } from "../screens/group/group-screen.js";
import { OperationScreen } from "../screens/operation/operation-screen.js";
import { OperationsScreen } from "../screens/operations/operations-screen.js";
import { OverviewScreen } from "../screens/overview/overview-screen.js";
import { WebhooksScreen } from "../screens/webhooks/webhooks-screen.js";
import { WorkersScreen } from "../screens/workers/workers-screen.js";
import { Empty } from "./empty.js";
import { Problem } from "./problem.js";

// A server that takes longer over its totals counts as out of reach.
const PATIENCE_MILLIS = 8000;

const SCREENS = new Map(
  Object.entries({
    "": OverviewScreen,
    operations: OperationsScreen,
    "operations/": OperationScreen,
    "groups/": GroupScreen,
    workers: WorkersScreen,
    cost: CostScreen,
    webhooks: WebhooksScreen,
  }),
);

/** The scope's totals. Each answer also sets the clock, and shows that the server is there. @param {AbortSignal} signal */
async function readOverview(signal) {
  const since = new Date(new Date(clock.value).setHours(0, 0, 0, 0)).toISOString();
  const overview = await call(
    "Usage/GetOverview",
    { since },
    AbortSignal.any([signal, AbortSignal.timeout(PATIENCE_MILLIS)]),
  );
  setClock(millis(overview.at));
  return overview;
}

/** The screen that the URL names. */
export function Screen() {
  const { screen, id, path } = route.value;
  const { value: overview, error } = usePoll(readOverview, "", { wake: path });
  const [fault, clearFault] = useErrorBoundary((caught) => reportError(caught));
  const main = useRef(/** @type {HTMLElement | null} */ (null));
  useScrollPlace();
  const shownPath = useRef(path);
  useLayoutEffect(() => {
    if (shownPath.current === path) return;
    shownPath.current = path;
    clearFault();
    main.current?.focus({ preventScroll: true });
  }, [path]);

  const Chosen = SCREENS.get(id ? `${screen}/` : screen);
  const missing = html`<${Empty} title="There is no such page"><a href=${href("")}>Go to the overview</a><//>`;
  const content = Chosen ? html`<${Chosen} key=${path} id=${id} overview=${overview} />` : missing;
  return html`<main ref=${main} tabindex="-1">
    ${error || fault ? html`<${Problem} error=${error ?? fault} />` : content}
  </main>`;
}

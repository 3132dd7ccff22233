import { useTitle } from "../../hooks/use-title.js";
import { href, route } from "../../lib/router.js";
import { html } from "../../lib/ui.js";
import { Accounts } from "./accounts.js";
import { Prices } from "./prices.js";
import { Spend } from "./spend.js";

const VIEWS = [
  { view: "", title: "Spend", Content: Spend },
  { view: "credits", title: "Accounts", Content: Accounts },
  { view: "prices", title: "Prices", Content: Prices },
];

export function CostScreen() {
  const chosen = VIEWS.find(({ view }) => view === route.value.query.get("view")) ?? VIEWS[0];
  useTitle(chosen.view ? chosen.title : "Cost");
  return html`<div class="heading">
      <h1>Cost</h1>
      <nav class="segments" aria-label="Views of cost">
        ${VIEWS.map(({ view, title }) => html`<a href=${href("cost", { view })} aria-current=${view === chosen.view ? "page" : undefined}>${title}</a>`)}
      </nav>
    </div>
    <${chosen.Content} />`;
}

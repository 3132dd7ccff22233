import { useTitle } from "../../hooks/use-title.js";
import { href, route } from "../../lib/router.js";
import { html } from "../../lib/ui.js";
import { Credits } from "./credits.js";
import { Spend } from "./spend.js";

export function CostScreen() {
  const credits = route.value.query.get("view") === "credits";
  useTitle(credits ? "Credits" : "Cost");
  return html`<div class="heading">
      <h1>Cost</h1>
      <nav class="segments" aria-label="Views of cost">
        <a href=${href("cost")} aria-current=${credits ? undefined : "page"}>Spend</a>
        <a href=${href("cost", { view: "credits" })} aria-current=${credits ? "page" : undefined}>Accounts</a>
      </nav>
    </div>
    <${credits ? Credits : Spend} />`;
}

import { App } from "./components/app.js";
import { html, render } from "./lib/ui.js";

render(html`<${App} />`, document.body.appendChild(document.createElement("div")));

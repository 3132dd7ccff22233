import { App } from "./components/app.js";
import { guardPresses } from "./lib/press.js";
import { html, render } from "./lib/ui.js";

guardPresses();
render(html`<${App} />`, document.body.appendChild(document.createElement("div")));

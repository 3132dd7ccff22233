import { askForScope } from "../actions/scope.js";
import { behind, cutOff } from "../api/connection.js";
import { can, session, signOut, token } from "../api/session.js";
import { currentScope, href, route } from "../lib/router.js";
import { useStore } from "../lib/store.js";
import { html } from "../lib/ui.js";
import { Icon } from "./icon.js";
import { JumpBox } from "./jump-box.js";
import { ThemeButton } from "./theme-button.js";

export function Header() {
  const screen = route.value.screen === "groups" ? "operations" : route.value.screen;
  const { workspace, environment } = currentScope();
  const { name, onBehalfOf } = session.value.me ?? {};
  const person = onBehalfOf || name;
  const [away, updating] = [useStore(cutOff), useStore(behind)];
  const tabs = [
    ["", "Overview"],
    ["operations", "Operations"],
    ["workers", "Workers"],
    ["cost", "Cost"],
  ];
  if (can("admin")) tabs.push(["webhooks", "Webhooks"]);
  return html`<header class="top">
    <div class="top-row">
      <a class="brand" href=${href("")}><img src="icon.svg" alt="" width="24" height="24" /><span>Runwatch</span></a>
      <button class="ghost scope" title="Choose a scope" onClick=${askForScope}>
        <span class="hidden">Scope: </span><span class="clip">${workspace} <span class="faint">/</span> ${environment}</span><${Icon} name="down" />
      </button>
      <nav aria-label="Screens">
        ${tabs.map(([path, text]) => html`<a href=${href(path)} aria-current=${path === screen ? "page" : undefined}>${text}</a>`)}
      </nav>
      <${JumpBox} key="${workspace} ${environment}" />
      <div class="sign-in-status">
        ${person && html`<span class="clip" title="Signed in as ${person}"><span class="hidden">Signed in as </span>${person}</span>`}
        <span class="pulse ${away || updating ? "away" : ""}">${away ? "Cut off" : updating ? "Updating" : "Live"}</span>
      </div>
      <${ThemeButton} />
      ${token() && html`<button class="ghost square" aria-label="Sign out ${name}" title="Sign out ${name}" onClick=${() => signOut()}><${Icon} name="exit" /></button>`}
    </div>
    ${
      away &&
      html`<p class="banner" role="alert">
      <${Icon} name="warning" />The server cannot be reached, so this may be out of date. The page keeps trying, and will catch up by itself.
    </p>`
    }
  </header>`;
}

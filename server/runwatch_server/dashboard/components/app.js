import { identify } from "../api/client.js";
import { cutOff } from "../api/connection.js";
import { pause, persist, POLL_MILLIS } from "../api/persist.js";
import { personOf, session } from "../api/session.js";
import { currentScope, route } from "../lib/router.js";
import { useStore } from "../lib/store.js";
import { html, useLayoutEffect, useState } from "../lib/ui.js";
import { Dialog } from "./dialog.js";
import { Header } from "./header.js";
import { Problem } from "./problem.js";
import { Screen } from "./screen.js";
import { ProxySignIn, SignIn } from "./sign-in.js";
import { Toast } from "./toast.js";

/** @param {AbortSignal} signal @param {() => void} connected */
async function followIdentity(signal, connected) {
  while (!signal.aborted) {
    await identify();
    connected();
    // A token always names the same person, but a proxy may sign another in.
    if (!session.value.me?.onBehalfOf) return;
    await pause(POLL_MILLIS, signal);
  }
}

export function App() {
  const { me, refusal, atProxy } = useStore(session);
  const [error, setError] = useState(/** @type {Error | undefined} */ (undefined));
  const away = useStore(cutOff);
  useStore(route);
  const signedOut = refusal !== undefined;
  useLayoutEffect(() => (signedOut ? undefined : persist(followIdentity, setError)), [signedOut]);

  if (atProxy) return html`<${ProxySignIn} refusal=${refusal} ended=${atProxy} />`;
  if (signedOut) return html`<${SignIn} refusal=${refusal} />`;
  if (!me) {
    const problem = error ?? (away && new Error("The server cannot be reached."));
    return html`<main class="gate">
      ${problem && html`<${Problem} error=${problem} advice=${error ? "" : "This page keeps trying."} />`}
    </main>`;
  }
  const skip = () => document.querySelector("main")?.focus();
  // The keys discard all that the components hold when the person or the scope changes.
  const scope = JSON.stringify(currentScope());
  return html`<div key=${personOf(me)}>
    <button class="skip" onClick=${skip}>Skip to the content</button>
    <${Header} />
    <${Screen} key=${scope} />
    <${Dialog} />
    <${Toast} key="toast ${scope}" />
  </div>`;
}

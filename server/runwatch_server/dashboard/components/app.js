import { ApiError, whoAmI } from "../api/client.js";
import { cutOff } from "../api/connection.js";
import { persist } from "../api/persist.js";
import { session, signOut, token } from "../api/session.js";
import { currentScope, route } from "../lib/router.js";
import { useStore } from "../lib/store.js";
import { html, useLayoutEffect, useState } from "../lib/ui.js";
import { Dialog } from "./dialog.js";
import { Header } from "./header.js";
import { Problem } from "./problem.js";
import { Screen } from "./screen.js";
import { SignIn } from "./sign-in.js";
import { Toast } from "./toast.js";

export function App() {
  const { me, refusal } = useStore(session);
  const [error, setError] = useState(/** @type {Error | undefined} */ (undefined));
  const away = useStore(cutOff);
  useStore(route);
  useLayoutEffect(
    () =>
      persist(
        async () => session.set({ me: await whoAmI(token()) }),
        (refused) => {
          const badToken = refused instanceof ApiError && refused.reason === "BAD_TOKEN";
          if (badToken) signOut(token() && refused.message);
          else setError(refused);
        },
      ),
    [],
  );

  if (refusal !== undefined) return html`<${SignIn} refusal=${refusal} />`;
  if (!me) {
    const problem = error ?? (away && new Error("The server cannot be reached."));
    return html`<main class="gate">
      ${problem && html`<${Problem} error=${problem} advice=${error ? "" : "This page keeps trying."} />`}
    </main>`;
  }
  const skip = () => document.querySelector("main")?.focus();
  return html`<button class="skip" onClick=${skip}>Skip to the content</button>
    <${Header} />
    <${Screen} key=${JSON.stringify(currentScope())} />
    <${Dialog} />
    <${Toast} />`;
}

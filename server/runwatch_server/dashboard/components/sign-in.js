import { whoAmI } from "../api/client.js";
import { keepToken, session } from "../api/session.js";
import { useTitle } from "../hooks/use-title.js";
import { html, useState } from "../lib/ui.js";
import { Field, submitted } from "./field.js";
import { Problem } from "./problem.js";

/** @param {{refusal: string}} props Why the last token was refused, if there was one. */
export function SignIn({ refusal }) {
  const [error, setError] = useState(refusal ? new Error(refusal) : undefined);
  useTitle("Sign in");

  /** @param {SubmitEvent} event */
  async function submit(event) {
    const values = submitted(event);
    const token = values.token.replace(/^bearer\s+/i, "");
    try {
      if (!/^[!-~]+$/.test(token))
        throw new Error("That is not a token. Paste it as it was printed.");
      const me = await whoAmI(token);
      keepToken(token, Boolean(values.remember));
      session.set({ me });
    } catch (caught) {
      setError(/** @type {Error} */ (caught));
    }
  }

  return html`<main class="gate">
    <form class="card" onSubmit=${submit}>
      <img src="icon.svg" alt="" width="40" height="40" />
      <h1>Sign in to Runwatch</h1>
      <p>This server needs a token. Its operator makes one with <code>runwatch token create</code>.</p>
      <${Field} name="token" label="Token" type="password" required />
      <${Field} name="remember" label="Stay signed in on this device" type="checkbox" />
      ${error && html`<${Problem} error=${error} advice="" />`}
      <button class="primary">Sign in</button>
    </form>
  </main>`;
}

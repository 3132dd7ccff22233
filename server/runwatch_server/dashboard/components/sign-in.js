import { whoAmI } from "../api/client.js";
import { keepToken, signIn } from "../api/session.js";
import { useTitle } from "../hooks/use-title.js";
import { html, useEffect, useState } from "../lib/ui.js";
import { Field, submitted } from "./field.js";
import { Problem } from "./problem.js";

/**
 * Loading the page again takes a person through the proxy's own sign-in.
 * @param {{refusal: string, ended: "session" | "token"}} props
 */
export function ProxySignIn({ refusal, ended }) {
  const [title, action] =
    ended === "token"
      ? ["The proxy is refused", "Try again"]
      : ["You are signed out", "Sign in again"];
  useTitle(title);
  /** @param {SubmitEvent} event */
  function reload(event) {
    event.preventDefault();
    location.reload();
  }
  return html`<main class="gate">
    <form class="card" onSubmit=${reload}>
      <img src="icon.svg" alt="" width="40" height="40" />
      <h1>${title}</h1>
      <${Problem} error=${new Error(refusal)} advice="" />
      <button class="primary">${action}</button>
    </form>
  </main>`;
}

/** @param {{refusal: string}} props Why the last token was refused, if there was one. */
export function SignIn({ refusal }) {
  const [error, setError] = useState(refusal ? new Error(refusal) : undefined);
  // A server without tokens refuses one that the browser has kept from another database.
  const [anonymous, setAnonymous] = useState(/** @type {Identity | undefined} */ (undefined));
  useEffect(() => void whoAmI("").then(setAnonymous, () => undefined), []);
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
      signIn(me);
    } catch (caught) {
      setError(/** @type {Error} */ (caught));
    }
  }

  if (anonymous) {
    /** @param {SubmitEvent} event */
    const enter = (event) => {
      event.preventDefault();
      signIn(anonymous);
    };
    return html`<main class="gate">
      <form class="card" onSubmit=${enter}>
        <img src="icon.svg" alt="" width="40" height="40" />
        <h1>This server has no tokens</h1>
        <p>Whoever can reach it may do anything.</p>
        ${error && html`<${Problem} error=${error} advice="" />`}
        <button class="primary">Continue without a token</button>
      </form>
    </main>`;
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

// Calls by the Connect protocol, in JSON.
import { currentScope } from "../lib/router.js";
import { serverNow } from "./connection.js";
import { session, sessionSignal, signIn, signOut, token } from "./session.js";

const CALL_MILLIS = 60_000;
const PASSING = ["UNREACHABLE", "SHUTTING_DOWN", "STORE_UNAVAILABLE", "OVERLOADED"];
const PROXY_SESSION_ENDED = "Your session at the proxy has expired.";
const PROXY_TOKEN_REFUSED = "The server does not take the proxy's token. Tell its operator.";

export class ApiError extends Error {
  /** @param {string} reason @param {string} message */
  constructor(reason, message) {
    super(message);
    this.reason = reason;
    /** Trying again may help. */
    this.passing = PASSING.includes(reason);
  }
}

export const unreachable = () =>
  new ApiError("UNREACHABLE", "The server did not answer. Check that it runs, and try again.");

/**
 * @typedef {{reason?: string, metadata?: Record<string, string>}} ErrorInfo
 * @param {{message?: string, details?: {debug?: ErrorInfo}[]}} body
 */
export function refusal({ message = "", details }) {
  const { reason, metadata } = details?.[0]?.debug ?? {};
  // An error without a reason is a proxy's.
  if (!reason) return unreachable();
  const { me, refusal: signedOut } = session.value;
  if (reason === "BAD_TOKEN" && signedOut === undefined) {
    // A token that this page did not send is a proxy's.
    const proxys = !token() && (me ? me.name : metadata?.token !== "missing");
    if (proxys) signOut(PROXY_TOKEN_REFUSED, "token");
    else signOut(me || token() ? message : "");
  }
  return new ApiError(reason, message);
}

/** Whether a proxy answered in the server's place, to have the person sign in. @param {Response} response */
const asksToSignIn = ({ type, status }) =>
  type === "opaqueredirect" ||
  status === 401 ||
  (status === 403 && Boolean(session.value.me?.onBehalfOf));

/**
 * @param {string} method Such as "Status/Get".
 * @param {BodyInit} body
 * @param {{type: string, signal: AbortSignal, bearer?: string}} options
 */
export async function post(method, body, { type, signal, bearer = token() }) {
  const headers = { "content-type": type, ...(bearer && { authorization: `Bearer ${bearer}` }) };
  const url = `runwatch.v1.${method.replace("/", "Service/")}`;
  const either = AbortSignal.any([signal, sessionSignal()]);
  const response = await orUnreachable(
    fetch(url, { method: "POST", headers, body, signal: either, redirect: "manual" }),
  );
  if (response.ok) return response;
  const answer = await response.json().catch(() => ({}));
  if (either.aborted) throw unreachable();
  if (answer?.details || !asksToSignIn(response)) throw refusal(answer ?? {});
  signOut(PROXY_SESSION_ENDED, "session");
  throw new ApiError("BAD_TOKEN", PROXY_SESSION_ENDED);
}

/** @template T @param {Promise<T>} transfer */
export const orUnreachable = (transfer) => transfer.catch(() => Promise.reject(unreachable()));

/**
 * Makes a call, by default in the chosen scope.
 * @template {keyof Calls} M
 * @param {M} method
 * @param {Calls[M][0]} request
 * @param {AbortSignal} [signal]
 * @returns {Promise<Calls[M][1]>}
 */
export async function call(method, request, signal) {
  const signals = [AbortSignal.timeout(CALL_MILLIS), ...(signal ? [signal] : [])];
  const body = JSON.stringify({ scope: currentScope(), ...request });
  const options = { type: "application/json", signal: AbortSignal.any(signals) };
  return orUnreachable((await post(method, body, options)).json());
}

/** @param {string} bearer @returns {Promise<Identity>} */
export async function whoAmI(bearer) {
  const options = { type: "application/json", signal: AbortSignal.timeout(CALL_MILLIS), bearer };
  return orUnreachable((await post("Access/WhoAmI", "{}", options)).json());
}

/** Asks who is calling. Behind a proxy that can change at any time, which begins a new sign-in. */
export const identify = async () => signIn(await whoAmI(token()));

/** Throws if a proxy has signed another person in, so that nothing is done in their name. */
export async function requireSamePerson() {
  const signedIn = sessionSignal();
  if (session.value.me?.onBehalfOf) await identify();
  signedIn.throwIfAborted();
}

/**
 * Lists up to `limit` operations, over as many short pages as that takes.
 * @param {Calls["Status/List"][0]} request @param {number} limit @param {AbortSignal} [signal]
 */
export async function list(request, limit, signal) {
  /** @type {Operation[]} */
  const operations = [];
  for (let { pageToken } = request; ;) {
    const pageSize = Math.min(1000, limit - operations.length);
    const readAt = serverNow();
    const page = await call("Status/List", { ...request, pageSize, pageToken }, signal);
    operations.push(...(page.operations ?? []).map((operation) => ({ ...operation, readAt })));
    pageToken = page.nextPageToken;
    if (!pageToken || operations.length >= limit) return { ...page, operations };
  }
}

/** Those that exist, without their inputs. @param {string[]} ids @param {AbortSignal} signal */
export const listIds = async (ids, signal) =>
  ids.length ? (await list({ filter: { ids } }, ids.length, signal)).operations : [];

// crypto.randomUUID exists only on https and localhost.
export const requestId = () => `web-${crypto.getRandomValues(new Uint32Array(4)).join("-")}`;

// A whole worker, on a session. Put your own code into `work`.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { call, pauseOrThrow, rpc, stream } from "./rpc.js";
import type { Operation__Output as Operation } from "./types/runwatch/v1/Operation.js";
import type { Update } from "./types/runwatch/v1/Update.js";

const PLACES = 4;
const LEASE_SECONDS = 30;
const DRAIN_SECONDS = 20;

async function work({ input }: Operation, signal: AbortSignal) {
  await sleep(1000 * (input?.numberValue ?? 1), undefined, { signal });
  return { stringValue: "rested" };
}

const sessionId = randomUUID();
const draining = new AbortController();
// By claim token. The reason for an abort is the update that then ends the claim.
const held = new Map<string, AbortController>();
// A notice can overtake its claim's answer, so it is kept until the call in flight has ended.
const early = new Map<string, Update>();
const running = new Set<Promise<unknown>>();
let settledCall = 0;

function stop(token: string, lost: boolean) {
  const ending = lost ? { release: {} } : { cancelled: {} };
  held.get(token)?.abort(ending);
  early.set(token, ending);
}

async function report({ id, scope }: Operation, claimToken: string, update: Update) {
  // Every try has the same request id, so a lost answer does no harm.
  const request = { id, scope, claimToken, updates: [update], requestId: randomUUID() };
  for (;;) {
    const answer = await call(rpc.Report, request).catch(pauseOrThrow);
    if (answer) return answer.operation!;
  }
}

async function run(operation: Operation, token: string) {
  const stopping = new AbortController();
  const { signal } = stopping;
  held.set(token, stopping);
  if (early.has(token)) stopping.abort(early.get(token));
  const ended = await work(operation, signal)
    .then((result) => report(operation, token, { succeed: { result } }))
    .catch((error) => {
      const fail = { code: "error", message: String(error), retryable: true };
      return report(operation, token, signal.aborted ? signal.reason : { fail });
    })
    .catch(console.error);
  // A limit may have ended the work first, and then its slot and locks wait for this.
  if (!ended || ended.windingDownUntil) {
    await report(operation, token, { release: {} }).catch(console.error);
  }
  held.delete(token);
}

async function claim() {
  const { signal } = draining;
  const request = {
    filter: { names: ["nap"] },
    lease: { worker: `${hostname()}:${process.pid}`, duration: { seconds: LEASE_SECONDS } },
    session: { id: sessionId, call: settledCall + 1, places: PLACES },
    maxCount: PLACES - running.size,
    waitSeconds: 30,
  };
  const answer = await call(rpc.BatchClaim, request, signal).catch(pauseOrThrow);
  for (const { operation, claimToken } of answer?.claims ?? []) {
    const task: Promise<unknown> = run(operation!, claimToken).then(() => running.delete(task));
    running.add(task);
  }
  early.clear();
  // If the answer was lost, the next renewal hands back whatever this call claimed.
  settledCall++;
}

async function renew(gone = false) {
  const claims = { sessionId, claimTokens: [...held.keys()], settledCall };
  const request = { ...claims, draining: draining.signal.aborted, gone };
  const answer = await call(rpc.RenewSession, request).catch(pauseOrThrow);
  answer?.lostTokens.forEach((token) => stop(token, true));
  answer?.cancelRequestedTokens.forEach((token) => stop(token, false));
}

async function listen() {
  const request = { sessionId, claimTokens: [...held.keys()] };
  for await (const { notices } of stream(rpc.OpenSession, request)) {
    for (const { claimToken, lost, operation } of notices) {
      if (lost || operation?.cancelRequested) stop(claimToken, lost);
    }
  }
}

void (async () => {
  for (;;) await listen().catch(pauseOrThrow);
})();
const renewing = setInterval(renew, (1000 * LEASE_SECONDS) / 4);
process.once("SIGTERM", () => {
  draining.abort();
  setTimeout(() => held.forEach((one) => one.abort({ requeue: {} })), 1000 * DRAIN_SECONDS);
});
const signalled = once(draining.signal, "abort");
while (!draining.signal.aborted) {
  await (running.size < PLACES ? claim() : Promise.race([...running, signalled]));
}
await Promise.all([renew(), ...running]);
clearInterval(renewing);
await renew(true);
process.exit();

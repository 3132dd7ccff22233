// Connect's streams. EventSource would not do, since it cannot send a token.
import { currentScope } from "../lib/router.js";
import { orUnreachable, post, refusal, unreachable } from "./client.js";

// The server speaks at least every 15 seconds.
const SILENCE_MILLIS = 35_000;
// Each message comes after a byte of flags and four of length.
const PREFIX = 5;
const END = 2;

/**
 * Passes on each message, until the stream ends or breaks.
 * @template {keyof Streams} M
 * @param {M} method
 * @param {Streams[M][0]} request
 * @param {AbortSignal} signal
 * @param {(message: Streams[M][1]) => void} receive
 */
export async function stream(method, request, signal, receive) {
  const closer = new AbortController();
  const watchSilence = () => setTimeout(() => closer.abort(), SILENCE_MILLIS);
  let timer = watchSilence();
  try {
    const body = frame(JSON.stringify({ scope: currentScope(), ...request }));
    const type = "application/connect+json";
    const response = await post(method, body, {
      type,
      signal: AbortSignal.any([signal, closer.signal]),
    });
    if (!response.body || response.headers.get("content-type") !== type) throw unreachable();
    const reader = response.body.getReader();
    let pending = new Uint8Array();
    for (;;) {
      const { value } = await orUnreachable(reader.read());
      if (!value || signal.aborted) throw unreachable();
      clearTimeout(timer);
      timer = watchSilence();
      pending = join(pending, value);
      for (let end; pending.length >= (end = frameEnd(pending)); pending = pending.subarray(end)) {
        const message = JSON.parse(new TextDecoder().decode(pending.subarray(PREFIX, end)));
        if (!(pending[0] & END)) receive(message);
        else if (message.error) throw refusal(message.error);
        else return;
      }
    }
  } finally {
    clearTimeout(timer);
    closer.abort();
  }
}

/** @param {string} text */
function frame(text) {
  const framed = join(new Uint8Array(PREFIX), new TextEncoder().encode(text));
  new DataView(framed.buffer).setUint32(1, framed.length - PREFIX);
  return framed;
}

/** @param {Uint8Array} data */
const frameEnd = (data) =>
  PREFIX + (data.length < PREFIX ? 0 : new DataView(data.buffer, data.byteOffset).getUint32(1));

/** @param {Uint8Array} first @param {Uint8Array} second */
function join(first, second) {
  const both = new Uint8Array(first.length + second.length);
  both.set(first);
  both.set(second, first.length);
  return both;
}

// Typed calls of WorkerService, as promises. `npm run types` writes the types.
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import grpc from "@grpc/grpc-js";
import protoLoader from "@grpc/proto-loader";
import type { WorkerServiceDefinition } from "./types/runwatch/v1/WorkerService.js";

// A connection that is reset can show as any of these.
const PASSING = ["UNAVAILABLE", "INTERNAL", "CANCELLED", "DEADLINE_EXCEEDED", "RESOURCE_EXHAUSTED"];

const definition = protoLoader.loadSync("runwatch/v1/worker_service.proto", {
  includeDirs: [fileURLToPath(new URL("../../../protos", import.meta.url))],
  longs: String,
  enums: String,
  defaults: true,
});
export const rpc = definition["runwatch.v1.WorkerService"] as unknown as WorkerServiceDefinition;

const { RUNWATCH_ADDRESS, RUNWATCH_TOKEN } = process.env;
const metadata = new grpc.Metadata();
if (RUNWATCH_TOKEN) metadata.set("authorization", `Bearer ${RUNWATCH_TOKEN.trim()}`);
const client = new grpc.Client(
  RUNWATCH_ADDRESS || "127.0.0.1:50051",
  grpc.credentials.createInsecure(),
  // A dead connection must be noticed and replaced well within a lease.
  {
    "grpc.keepalive_time_ms": 5000,
    "grpc.keepalive_timeout_ms": 5000,
    "grpc.max_reconnect_backoff_ms": 1000,
  },
);

type Method<Q, A> = {
  path: string;
  requestSerialize(q: Q): Buffer;
  responseDeserialize(bytes: Buffer): A;
};

export function call<Q, A>(method: Method<Q, A>, request: NoInfer<Q>, signal?: AbortSignal) {
  const { path, requestSerialize: encode, responseDeserialize: decode } = method;
  const options = { deadline: Date.now() + 40_000 };
  return new Promise<A>((resolve, reject) => {
    const done: grpc.requestCallback<A> = (error, answer) => {
      signal?.removeEventListener("abort", cancel);
      return error ? reject(error) : resolve(answer!);
    };
    const sent = client.makeUnaryRequest(path, encode, decode, request, metadata, options, done);
    const cancel = () => sent.cancel();
    signal?.addEventListener("abort", cancel);
  });
}

export function stream<Q, A>(method: Method<Q, A>, request: NoInfer<Q>): AsyncIterable<A> {
  const { path, requestSerialize: encode, responseDeserialize: decode } = method;
  return client.makeServerStreamRequest(path, encode, decode, request, metadata);
}

// Pauses after a failure that is worth another try, and throws a refusal again.
export async function pauseOrThrow(error: grpc.ServiceError): Promise<undefined> {
  // gRPC's own refusal of a message over 4 MiB has the code of an overload.
  const tooLarge = error.details?.includes("larger than max");
  if (tooLarge || !PASSING.includes(grpc.status[error.code])) throw error;
  console.error(error.message);
  await sleep(250 + Math.random() * 500);
}

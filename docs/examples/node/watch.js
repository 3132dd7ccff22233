// Creates a run and prints each change to it until it ends, whatever happens to the connection.
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import grpc from "@grpc/grpc-js";
import protoLoader from "@grpc/proto-loader";

const ADDRESS = process.env.RUNWATCH_ADDRESS || "127.0.0.1:50051";
const SILENCE_MS = 30_000;
// A connection that is reset can show as any of these.
const PASSING = ["UNAVAILABLE", "INTERNAL", "CANCELLED", "DEADLINE_EXCEEDED", "RESOURCE_EXHAUSTED"];

const definition = protoLoader.loadSync(
  ["runwatch/v1/status_service.proto", "runwatch/v1/worker_service.proto"],
  {
    includeDirs: [fileURLToPath(new URL("../../../protos", import.meta.url))],
    longs: String,
    enums: String,
  },
);
/** @type {any} The services are known only at run time. */
const packages = grpc.loadPackageDefinition(definition);
const { StatusService, WorkerService } = packages.runwatch.v1;

const metadata = new grpc.Metadata();
if (process.env.RUNWATCH_TOKEN) {
  metadata.set("authorization", `Bearer ${process.env.RUNWATCH_TOKEN.trim()}`);
}

// Repeats `attempt` until it succeeds or is refused, each time on a new connection.
async function persist(Service, attempt) {
  for (;;) {
    const options = { "grpc.use_local_subchannel_pool": 1 };
    const client = new Service(ADDRESS, grpc.credentials.createInsecure(), options);
    try {
      return await attempt(client);
    } catch (error) {
      if (!PASSING.includes(grpc.status[error.code])) throw error;
      console.error(`trying again after ${error.message}`);
    } finally {
      client.close();
    }
    await sleep(250 + Math.random() * 500);
  }
}

function create(spec) {
  // The same request id on every try, so that a lost answer cannot make two runs.
  const request = { spec, requestId: randomUUID() };
  return persist(WorkerService, (client) =>
    promisify(client.create).call(client, request, metadata, { deadline: Date.now() + SILENCE_MS }),
  );
}

function watch(filter, handle) {
  let cursor = {};
  return persist(StatusService, async (client) => {
    const stream = client.watch({ filter, untilDone: true, ...cursor }, metadata);
    // The server speaks every 15 seconds, so a longer silence is a dead connection.
    const silence = setTimeout(() => stream.cancel(), SILENCE_MS);
    const held = [];
    try {
      for await (const { events = [], revision, logId, synced } of stream) {
        silence.refresh();
        held.push(...events);
        // There is no cursor before `synced`. A cut would start over, so nothing is handled yet.
        if (!cursor.logId && !synced) continue;
        held.splice(0).forEach(handle);
        cursor = { afterRevision: revision, logId };
      }
    } finally {
      clearTimeout(silence);
    }
  });
}

try {
  const { id } = (await create({ name: "resize", run: {} })).operation;
  console.log(`created ${id}`);
  await watch({ ids: [id] }, ({ revision, operation }) => {
    console.log(`${revision} ${operation.state} ${operation.progress?.current ?? 0}`);
  });
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
}

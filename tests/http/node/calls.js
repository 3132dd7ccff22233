// Usage: node calls.js URL DESCRIPTOR_SET TOKEN. It exits with 0 if Buf's client understands us.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { createFileRegistry, fromBinary, fromJson, toJson } from "@bufbuild/protobuf";
import { FileDescriptorSetSchema, ValueSchema } from "@bufbuild/protobuf/wkt";
import { Code, createClient } from "@connectrpc/connect";
import { compressionGzip, createConnectTransport } from "@connectrpc/connect-node";

const [baseUrl, descriptors, token] = process.argv.slice(2);
/** @type {any} */
const registry = createFileRegistry(fromBinary(FileDescriptorSetSchema, readFileSync(descriptors)));
const authorize = (next) => (request) => {
  request.header.set("authorization", `Bearer ${token}`);
  return next(request);
};
const gzip = { sendCompression: compressionGzip, compressMinBytes: 0 };
const styles = [{ useBinaryFormat: true }, { useBinaryFormat: false }, gzip];

for (const style of styles) {
  const options = { baseUrl, interceptors: [authorize], ...style };
  const transport = createConnectTransport({ httpVersion: "1.1", ...options });
  /** @type {any[]} The services are known only at run time. */
  const [status, worker, output] = ["Status", "Worker", "Output"].map((name) =>
    createClient(registry.getService(`runwatch.v1.${name}Service`), transport),
  );
  const input = { epochs: 30, name: "é😀" };
  const { id } = (await worker.create({ spec: { input: fromJson(ValueSchema, input) } })).operation;
  const { operation } = await status.get({ id }, { timeoutMs: 30_000 });
  assert.deepEqual(toJson(ValueSchema, operation.input), input);

  const endings = [];
  for await (const { events } of status.watch({ filter: { ids: [id] }, untilDone: true })) {
    endings.push(...events.map((event) => event.operation.done));
    if (events.length && endings.length === 1) {
      await output.append({ id, chunks: [{ text: "hello" }] });
      await status.cancel({ id });
    }
  }
  assert.deepEqual(endings, [false, true]);

  let text = "";
  for await (const page of output.readOutput({ id, follow: true })) {
    text += page.chunks.map((chunk) => chunk.text).join("");
  }
  assert.equal(text, "hello");

  const missing = status.watch({ filter: { ids: ["missing"] } })[Symbol.asyncIterator]();
  for (const call of [() => status.get({ id: "missing" }), () => missing.next()]) {
    await assert.rejects(call, (/** @type {any} */ error) => {
      assert.equal(error.code, Code.NotFound);
      assert.match(error.metadata.get("runwatch-reason"), /^NOT_FOUND/);
      assert.equal(error.findDetails(registry)[0].reason, "NOT_FOUND");
      return true;
    });
  }
}
console.log(`${styles.length} styles work`);
process.exit(0);

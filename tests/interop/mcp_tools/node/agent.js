// Calls every tool through an official TypeScript SDK, which checks each answer against its schema.
// Usage: node agent.js 1|2 KEY JOB RUN (http URL | stdio COMMAND...)
import assert from "node:assert/strict";

const [version, key, job, run, transport, target, ...args] = process.argv.slice(2);
const modules = {
  1: ["index", "stdio", "streamableHttp"].map(
    (name) => `@modelcontextprotocol/sdk/client/${name}.js`,
  ),
  2: ["@modelcontextprotocol/client", "@modelcontextprotocol/client/stdio"],
}[version];
const sdk = Object.assign({}, ...(await Promise.all(modules.map((name) => import(name)))));

const client = new sdk.Client({ name: "test", version: "1" });
const headers = { Authorization: `Bearer ${process.env.RUNWATCH_TOKEN}` };
await client.connect(
  transport === "http"
    ? new sdk.StreamableHTTPClientTransport(new URL(target), { requestInit: { headers } })
    : new sdk.StdioClientTransport({ command: target, args, env: process.env }),
);
const { tools } = await client.listTools();
assert(
  tools.every(
    (tool) => tool.title && tool.outputSchema && tool.annotations.openWorldHint === false,
  ),
);
const uncalled = new Set(tools.map((tool) => tool.name));

async function call(name, args) {
  const result = await client.callTool({ name, arguments: args });
  assert(!result.isError, result.content[0].text);
  assert.deepEqual(JSON.parse(result.content[0].text), result.structuredContent);
  uncalled.delete(name);
  return result.structuredContent;
}

const { prices } = await call("list_prices", {});
assert.equal(prices.find((price) => price.model === "icon").points_per_image, 0.1);
const cat = { model: "icon", prompt: "A cat", image_count: 3 };
const order = { ...cat, account: key, idempotency_key: key };
const task = await call("generate_image", order);
assert.deepEqual(await call("generate_image", order), task);
const changed = await client.callTool({
  name: "generate_image",
  arguments: { ...order, prompt: "A dog" },
});
assert(changed.isError && changed.content[0].text.startsWith("REQUEST_ID_REUSED"));
assert.equal((await call("get_generation_status", { task_id: task.id })).credits_remaining, 0.7);
assert.equal((await call("generation_status", { taskId: task.id })).settlement.chargedPoints, 0.3);
assert.equal((await call("wait_images", { taskId: task.id, waitSeconds: 0 })).complete, false);
assert.equal(
  (await call("get_usage", { account: key, month: "all" })).total.net_charged_points,
  0.3,
);

const joining = (n) => ({ group_id: key, account: key, idempotency_key: `${key}-${n}` });
await call("batch_generate", { tasks: [cat, cat], ...joining(1) });
await call("submit_job", { name: "train", budget_usd: "2.50", ...joining(2) });
await call("run_tool", { name: "resize", input: { width: 64 }, wait_seconds: 0, ...joining(3) });
const first = await call("list_jobs", { group_id: key, limit: 3 });
const second = await call("list_jobs", { group_id: key, limit: 3, cursor: first.next_cursor });
assert.deepEqual(
  [...first.jobs, ...second.jobs].map((row) => row.kind),
  ["run", "job", "generation", "generation"],
);
assert.equal((await call("cancel", { group_id: key })).group.done, true);
assert.deepEqual((await call("get_job_group", { group_id: key })).counts, { cancelled: 4 });
assert.equal((await call("compare_jobs", { group_id: key, by: "cost" })).total, 4);

assert.equal((await call("get_job", { id: job })).exit_code, 137);
assert.equal((await call("get_job_logs", { id: job })).text, "Killed\n");
assert.equal((await call("get_job_metrics", { id: job })).series[0].last.value, "NaN");
assert.equal((await call("get_job_events", { id: job })).events[0].error_code, "exit_code");
const { approval } = await call("get_run", { run_id: run });
const decided = await call("decide_approval", {
  run_id: run,
  key: approval.key,
  decision: "approve",
});
assert.equal(decided.status, "queued");

assert.deepEqual([...uncalled], []);
await client.close();
console.log(`${tools.length} tools work`);

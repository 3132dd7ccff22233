// Copies the dashboard's libraries, at the versions in package.json, into the server's package.
// With --check it only says which copies are stale.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";

const TARGET = new URL("../../server/runwatch_server/dashboard/vendor/", import.meta.url);
const FILES = {
  "preact.js": "preact/dist/preact.module.js",
  "preact-hooks.js": "preact/hooks/dist/hooks.module.js",
  "preact.LICENSE.txt": "preact/LICENSE",
  "htm.js": "htm/dist/htm.module.js",
  "htm.LICENSE.txt": "htm/LICENSE",
  "uplot.js": "uplot/dist/uPlot.esm.js",
  "uplot.css": "uplot/dist/uPlot.min.css",
  "uplot.LICENSE.txt": "uplot/LICENSE",
};

/** @param {string} path */
const read = (path) => readFileSync(new URL(`node_modules/${path}`, import.meta.url), "utf8");

/** @param {string} source */
function vendored(source) {
  if (!source.endsWith(".js")) return read(source);
  const { name, version } = JSON.parse(read(`${source.split("/")[0]}/package.json`));
  // A browser resolves no package names without an import map, which the page's policy forbids.
  const code = read(source)
    .replace('from"preact"', 'from"./preact.js"')
    .replace(/^\/\/# sourceMappingURL=.*\n?/m, "");
  return `// @ts-nocheck\n// ${name} ${version}, copied by \`make vendor\`.\n${code}`;
}

mkdirSync(TARGET, { recursive: true });
for (const [name, source] of Object.entries(FILES)) {
  const [file, content] = [new URL(name, TARGET), vendored(source)];
  if (!process.argv.includes("--check")) writeFileSync(file, content);
  else if (!existsSync(file) || readFileSync(file, "utf8") !== content) {
    console.error(`dashboard/vendor/${name} is stale: run make vendor`);
    process.exitCode = 1;
  }
}

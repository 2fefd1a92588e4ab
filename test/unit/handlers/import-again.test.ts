// In a process of its own, since vitest has its own module cache.
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, expect, it, onTestFinished } from "vitest";
import { exec } from "../../../e2e/cluster/exec.js";

const evaluated = (name) => `(globalThis.evaluated ??= []).push("${name}");`;
const NEEDS_DATABASE = 'if (!globalThis.isUp) throw new Error("ECONNREFUSED");';

/** Runs the source text `body` beside an app with these files, and gives its result. The text can use `now` and `run`. */
async function inApp(files, body) {
  const app = mkdtempSync(join(tmpdir(), "scheduledjobs-again-"));
  onTestFinished(() => rmSync(app, { recursive: true }));
  for (const [name, text] of Object.entries(files)) writeFileSync(join(app, name), text);
  const script = `
    let now = 0;
    const load = require("./dist/handlers/load.js").appLoader(${JSON.stringify(app)}, { monotonic: () => now });
    const run = (reference) => load(reference, "job").then(({ call }) => call(), String);
    (async () => { ${body} })().then((result) => console.log(JSON.stringify(result)));`;
  return JSON.parse(await exec(process.execPath, ["-e", script]));
}

/** Loads each handler while the database is down, again too soon, again later, and then once it is up. */
const load = (files, references) =>
  inApp(
    files,
    `const all = () => Promise.all(${JSON.stringify(references)}.map(run));
    const down = await all();
    const before = globalThis.evaluated.length;
    await all();
    const tooSoon = globalThis.evaluated.length - before;
    now += 1000;
    const stillDown = await all();
    [globalThis.isUp, now] = [true, now + 1000];
    return { down, tooSoon, stillDown, up: await all(), evaluated: globalThis.evaluated };`,
  );

it("a failure deep in the imports is tried again, and what had loaded is not evaluated twice", async () => {
  const result = await load(
    {
      "config.mjs": evaluated("config"),
      "db.mjs": `import "./config.mjs"; await 0; ${NEEDS_DATABASE} ${evaluated("db")} export const pool = "pool";`,
      "models.mjs": `import "./cycle.mjs"; export { pool } from "./db.mjs"; ${evaluated("models")}`,
      "cycle.mjs": 'import "./models.mjs";',
      "a.mjs":
        'import "./config.mjs"; import { pool } from "./models.mjs"; export default () => `a ${pool}`; export const x = () => "x";',
      "b.mjs": 'import { pool } from "./db.mjs"; export default () => `b ${pool}`;',
    },
    ["./a.mjs", "./a.mjs#x", "./b.mjs"],
  );
  expect(result).toEqual({
    down: Array(3).fill(expect.stringContaining("ECONNREFUSED")),
    tooSoon: 0,
    stillDown: Array(3).fill(expect.stringContaining("ECONNREFUSED")),
    up: ["a pool", "x", "b pool"],
    evaluated: ["config", "db", "models"],
  });
});

it("a retry succeeds if the retry of another handler loads their common import meanwhile", async () => {
  // The retry of slow.mjs fails on the old db.mjs. Its search for the failed import then waits at the gate, which is
  // imported first. Half a second is ample to get there, and only then does quick.mjs load db.mjs anew.
  const files = {
    "db.mjs": `${NEEDS_DATABASE} ${evaluated("db")} export const pool = "pool";`,
    "gate.mjs": "await new Promise((resolve) => (globalThis.openGate = resolve));",
    "slow.mjs": 'import "./gate.mjs"; import { pool } from "./db.mjs"; export default () => `slow ${pool}`;',
    "quick.mjs": 'import { pool } from "./db.mjs"; export default () => `quick ${pool}`;',
  };
  const results = await inApp(
    files,
    `const down = [await run("./slow.mjs"), await run("./quick.mjs")];
    [globalThis.isUp, now] = [true, 1000];
    const slow = run("./slow.mjs");
    await require("node:timers/promises").setTimeout(500);
    const quick = await run("./quick.mjs");
    globalThis.openGate();
    return { down, up: [await slow, quick], evaluated: globalThis.evaluated };`,
  );
  expect(results).toEqual({
    down: Array(2).fill(expect.stringContaining("ECONNREFUSED")),
    up: ["slow pool", "quick pool"],
    evaluated: ["db"],
  });
});

it("a CommonJS module that failed is tried again", async () => {
  const files = {
    "config.cjs": evaluated("config"),
    "jobs.cjs": `require("./config.cjs"); ${NEEDS_DATABASE} exports.run = () => "ran";`,
  };
  expect(await load(files, ["./jobs.cjs#run"])).toMatchObject({ up: ["ran"], evaluated: ["config"] });
});

describe("an ES module that failed under require() is tried again", () => {
  const modules = {
    "package.json": '{ "type": "module" }',
    "config.js": evaluated("config"),
    "db.js": `import "./config.js"; ${NEEDS_DATABASE} ${evaluated("db")} export const pool = "pool"; export default "db";`,
    "models.js": 'import "./cycle.js"; export { pool } from "./db.js";',
    "cycle.js": 'import "./models.js";',
    "legacy.cjs": 'module.exports = require("./db.js");',
    "other.mjs": 'import { pool } from "./db.js"; export const run = () => pool;',
  };
  const returning = (expression) => `const value = ${expression}; exports.run = () => value;`;

  it.each([
    ["directly", returning('require("./db.js").pool'), "pool"],
    ["through a cycle of ES modules", returning('require("./models.js").pool'), "pool"],
    ["through CommonJS", returning('require("./legacy.cjs").pool'), "pool"],
    ["by two ways", returning('require("./db.js").pool + require("./models.js").pool'), "poolpool"],
    [
      "for its default export, as compiled TypeScript reads that",
      returning('((db) => db.__esModule && db.default)(require("./db.js"))'),
      "db",
    ],
  ])("when it is required %s", async (_, handler, value) => {
    expect(await load({ ...modules, "jobs.cjs": handler }, ["./jobs.cjs#run", "./other.mjs#run"])).toMatchObject({
      stillDown: Array(2).fill(expect.stringContaining("ECONNREFUSED")),
      up: [value, "pool"],
      evaluated: ["config", "db"],
    });
  });

  it("but one that require() can never load stays refused", async () => {
    const files = {
      "waits.mjs": "await 0; export const pool = 1;",
      "jobs.cjs": evaluated("jobs") + returning('require("./waits.mjs")'),
    };
    expect((await load(files, ["./jobs.cjs#run"])).up).toEqual([expect.stringContaining("top-level await")]);
  });
});

// In a process of its own, since vitest has its own module cache.
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { exec } from "../../../e2e/cluster/exec.js";

const evaluated = (name) => `(globalThis.evaluated ??= []).push("${name}");`;
const NEEDS_DATABASE = 'if (!globalThis.isUp) throw new Error("ECONNREFUSED");';

/** Loads each handler while the database is down, again too soon, again later, and then once it is up. */
async function load(files, references) {
  const app = mkdtempSync(join(tmpdir(), "scheduledjobs-again-"));
  onTestFinished(() => rmSync(app, { recursive: true }));
  for (const [name, text] of Object.entries(files)) writeFileSync(join(app, name), text);
  const script = `
    let now = 0;
    const load = require("./dist/runtime/handlers/load.js").appLoader(${JSON.stringify(app)}, { monotonic: () => now });
    const all = () => Promise.all(${JSON.stringify(references)}.map((each) => load(each, "job").then(({ call }) => call(), String)));
    (async () => {
      const down = await all();
      const before = globalThis.evaluated.length;
      await all();
      const tooSoon = globalThis.evaluated.length - before;
      now += 1000;
      await all();
      [globalThis.isUp, now] = [true, now + 1000];
      console.log(JSON.stringify({ down, tooSoon, up: await all(), evaluated: globalThis.evaluated }));
    })();`;
  return JSON.parse(await exec(process.execPath, ["-e", script]));
}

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
    up: ["a pool", "x", "b pool"],
    evaluated: ["config", "db", "models"],
  });
});

it("so is a CommonJS module", async () => {
  const files = {
    "config.cjs": evaluated("config"),
    "jobs.cjs": `require("./config.cjs"); ${NEEDS_DATABASE} exports.run = () => "ran";`,
  };
  expect(await load(files, ["./jobs.cjs#run"])).toMatchObject({ up: ["ran"], evaluated: ["config"] });
});

import { spawn } from "node:child_process";
import { PassThrough } from "node:stream";
import { pipeline } from "node:stream/promises";
import { of } from "rxjs";
import { describe, expect, it } from "vitest";
import { settleResult } from "../../../src/handlers/result.js";
import { exportsNothing } from "../../../src/handlers/exports-nothing.js";
import { createTestScheduler } from "../../../src/testing/index.js";
import { defineSchedule } from "../../../src/index.js";

async function outcomeOf(define) {
  try {
    const scheduler = createTestScheduler(defineSchedule((schedule) => void define(schedule).name("job").daily()));
    await scheduler.trigger("job");
    return scheduler.history()[0];
  } catch (error) {
    return { refused: error.message };
  }
}
const calling = (handler) => outcomeOf((schedule) => schedule.call(handler));

it.each([
  ["(job, done)", (_job, done) => done(), /takes a callback.*async function/],
  ["async (job, callback)", async (_job, callback) => callback(), /takes a callback/],
  ["a generator", function* () {}, /is a generator/],
  ["an async generator", async function* () {}, /is a generator/],
])("%s is refused", async (_, handler, fix) => {
  expect(await calling(handler)).toEqual({ refused: expect.stringMatching(fix) });
  const Class = class {};
  Class.prototype.handle = handler;
  expect(await outcomeOf((schedule) => schedule.job(Class))).toEqual({ refused: expect.stringMatching(fix) });
});

it.each([
  ["a minified callback", (a, b) => void [a, b], /takes a callback/],
  ["a wrapped generator", () => (function* () {})(), /returned a generator/],
  ["an Observable", async () => of(1), /lastValueFrom/],
  ["a function", () => async () => {}, /returned a function/],
  ["an open stream", () => new PassThrough().pipe(new PassThrough()), /pipeline/],
  ["a child process", () => spawn(process.execPath, ["--version"]), /child process/],
])("%s fails at once, with the fix", async (_, handler, fix) => {
  expect(await calling(handler)).toMatchObject({ status: "Failed", attempts: 1, error: expect.stringMatching(fix) });
});

it("a list of promises counts only when all have settled", async () => {
  let isDone = false;
  const slow = () => new Promise((resolve) => setTimeout(resolve, 20)).then(() => (isDone = true));
  expect(await calling(() => [Promise.reject(new Error("first")), slow()])).toMatchObject({ error: "Error: first" });
  expect(isDone).toBe(true);
});

it.each([
  ["an optional parameter", async (_context, options) => options],
  ["a client", async () => ({ subscribe() {} })],
  ["rows", () => [{ id: 1 }]],
  ["a pipeline", () => pipeline(["x"], new PassThrough().resume())],
])("%s succeeds", async (_, handler) => expect(await calling(handler)).toMatchObject({ status: "Succeeded" }));

describe("a module", () => {
  it.each([
    "// export the orders\nconst db = require('./db');\ndb.export('module.exports').then(() => process.exit(0));",
    "#!/usr/bin/env node\nimport db from './db.js';\nawait db.run(`export ${1}`, /export/);\nexport {};",
    '"use strict";\nObject.defineProperty(exports, "__esModule", { value: true });\nmain();',
    "if (require.main === module) main({ export: true });",
    "export type Row = { id: number };\nclass Job { run() { this.go(); } }\nnew Job().run();",
    "",
  ])("exports nothing: %j", (source) => expect(exportsNothing(source, "a.js")).toBe(true));

  it.each([
    "const run = () => {}; export { run };",
    "export * from './jobs.js';",
    "exports.run = () => {};",
    "  module.exports = () => {};",
    "module['exp' + 'orts'] = 1;",
    "Object.assign(exports, jobs);",
    "this.run = () => {};",
    "var a=/[\"']/,b=1/2;export{a as default}",
    "(function (m) { m.exports = run; })(module);",
    "x = ready ? module : other;",
  ])("may export something: %j", (source) => expect(exportsNothing(source, "a.js")).toBe(false));
});

it.each([
  ["a list", (work) => [[1, 2].map(work), [3].map(work)]],
  ["a promise of a list", (work) => [1].map(async () => [2, 3].map(work))],
])("promises in %s inside the returned list are awaited, and a rejection fails the attempt", async (_, nest) => {
  const finished = [];
  const work = async (id) => {
    await new Promise((resolve) => setTimeout(resolve, id * 10));
    if (id === 2) throw new Error("customer 2 was declined");
    finished.push(id);
  };
  await expect(settleResult(nest(work))).rejects.toThrow("customer 2");
  expect(finished).toContain(3);
});

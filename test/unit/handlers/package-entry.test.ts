import { execFileSync } from "node:child_process";
import { expect, it, vi } from "vitest";
import { isPermanent } from "../../../src/handlers/permanent-error.js";

/** ES modules are not in require.cache, but the Kubernetes client brings CommonJS packages along that are. */
function packagesLoadedBy(file) {
  const script = `require(process.argv[1]); console.log(Object.keys(require.cache).join("\\n"))`;
  const loaded = execFileSync(process.execPath, ["-e", script, file], { encoding: "utf8" });
  return [...new Set(loaded.match(/(?<=node_modules\/)[^/]+|dist\/kube/g))];
}

it("importing the package loads only what defining a schedule needs", () => {
  expect(["cron-parser", "luxon"]).toEqual(expect.arrayContaining(packagesLoadedBy("./dist/index.js")));
});

it("a Job's Pod loads nothing that talks to Kubernetes", () => {
  const packages = packagesLoadedBy("./dist/cli/run-attempt.js");
  expect(packages).toContain("pino");
  expect(packages.filter((name) => /kube|node-fetch|ajv|prom/.test(name))).toEqual([]);
});

it("a PermanentError from another copy of the package is recognised, and a look-alike is not", async () => {
  vi.resetModules();
  const copy = await import("../../../src/handlers/permanent-error.js");
  expect(copy.isPermanent).not.toBe(isPermanent);
  expect(isPermanent(new (class extends copy.PermanentError {})("no"))).toBe(true);
  expect(isPermanent(Object.assign(new Error("no"), { name: "PermanentError" }))).toBe(false);
});

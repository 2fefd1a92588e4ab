// Through the built package in a process of its own: vitest's module loader is not Node's.
import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { afterAll, expect, it } from "vitest";

const root = mkdtempSync(join(tmpdir(), "scheduledjobs-load-"));
afterAll(() => rmSync(root, { recursive: true }));

const files = {
  "outside.js": "module.exports = () => 'outside'",
  "app/esm.mjs":
    "await 0; export default () => 'esm default'; export const named = () => 'esm named'; export const number = 1",
  "app/plain.js": "module.exports = () => 'cjs default'",
  "app/object.js": "const all = { ['hid' + 'den']: () => 'cjs named' }; module.exports = all",
  "app/compiled.js":
    "Object.defineProperty(exports, '__esModule', { value: true }); exports.default = () => 'ts default'",
  "app/classes.js": `exports.Method = class { constructor(args) { this.args = args } handle() { return this.args.n } };
    exports.Field = class { handle = () => 'field' }; exports.Empty = class { run() {} }`,
  "app/with space & %.js": "module.exports = () => 'odd name'",
  "app/typed.ts": "const text: string = 'typescript'; export default () => text",
  "app/broken.js": "module.exports = require('absent-package')",
  "app/reexport.js": "module.exports = require('dependency')",
  "app/node_modules/dependency/index.js": "module.exports = () => 'dependency'",
};
for (const [path, content] of Object.entries(files)) {
  mkdirSync(dirname(join(root, path)), { recursive: true });
  writeFileSync(join(root, path), content);
}
symlinkSync(join(root, "outside.js"), join(root, "app/escape.js"));
symlinkSync(join(root, "app"), join(root, "current"));
symlinkSync(resolve("node_modules/tsx"), join(root, "app/node_modules/tsx"));

function call(reference, imports = []) {
  const script = `
    const [app, reference, ...imports] = process.argv.slice(1);
    require("./dist/handlers/boot.js").boot(app, imports)
      .then(() => require("./dist/handlers/load.js").loadHandler(app, reference, "job"))
      .then((handler) => require("./dist/handlers/invoke.js").invoke(handler, { args: { n: "built with args" } }, {}))
      .then(console.log, (error) => console.log(error.message));`;
  return execFileSync(process.execPath, ["-e", script, join(root, "current"), reference, ...imports], {
    encoding: "utf8",
  }).trim();
}

it.each([
  ["./esm.mjs", "esm default"],
  ["./esm.mjs#named", "esm named"],
  ["./plain.js", "cjs default"],
  ["./object.js#hidden", "cjs named"],
  ["./compiled.js", "ts default"],
  ["./classes.js#Method", "built with args"],
  ["./classes.js#Field", "field"],
  ["./with space & %.js", "odd name"],
  ["./reexport.js", "dependency"],
])("%s loads", (reference, result) => expect(call(reference)).toBe(result));

it("a loader's own resolve hook builds no handler", async () => {
  const script = 'require("./dist/handlers/boot.js").boot(".", "tsx").then((hooks) => console.log(hooks.resolve))';
  expect(execFileSync(process.execPath, ["-e", script], { encoding: "utf8" })).toBe("undefined\n");
});

it("TypeScript loads through an imported loader", () => expect(call("./typed.ts", ["tsx"])).toBe("typescript"));

it.each([
  ["./../outside.js", /outside the app folder.*re-exports/],
  ["./../absent.js", /outside the app folder/],
  ["./escape.js", /outside the app folder/],
  ["./node_modules/dependency/index.js", /in node_modules.*re-exports/],
  ["./plain", /no file \.\/plain in .*with its extension/],
  ["./esm.mjs#nmaed", /no export nmaed.*default, named/],
  ["./object.js#constructor", /no export constructor/],
  ["./object.js", /not a function.*after #: hidden/],
  ["./esm.mjs#number", /not a function/],
  ["./classes.js#Empty", /no method handle/],
  ["./broken.js", /failed to load.*absent-package/],
])("%s is refused with the cause", (reference, message) => expect(call(reference)).toMatch(message));

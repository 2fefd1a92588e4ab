// The docs' links lead somewhere, and their manifests, values and commands are ones that the product takes.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { Ajv } from "ajv";
import { describe, expect, test } from "vitest";
import { parse, parseAllDocuments } from "yaml";
import { validateManifest } from "../../src/api/validate.js";
import { createProgram } from "../../src/cli/program.js";
import { render } from "./render.js";

const read = (file) => readFileSync(file, "utf8");
const PAGES = [...readdirSync("."), ...readdirSync("docs", { recursive: true }).map((file) => `docs/${file}`)].filter(
  (file) => file.endsWith(".md"),
);
const FENCED = /^( *)(`{3,})(\w*)\n(.*?)^\1\2$/gms;
const prose = (page) => read(page).replace(FENCED, "");
const blocks = (page, language) =>
  [...read(page).matchAll(FENCED)].flatMap((block) => (block[3] === language ? block[4] : []));
/** As GitHub makes them. */
const anchors = (page) =>
  [...prose(page).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );
const links = (page) =>
  [...prose(page).matchAll(/\]\((?!https:)([^)#]*)#?([^)]*)\)/g)].map(([, path, anchor]) => ({
    file: path ? join(dirname(page), path) : page,
    anchor,
  }));

const fitsSchema = new Ajv({ strictTypes: false }).compile(JSON.parse(read("schemas/scheduledjob.json")));
const CHART_VALUES = Object.keys(JSON.parse(read("charts/scheduledjobs/values.schema.json")).properties);
const program = createProgram();

describe.for(PAGES)("%s", (page) => {
  const documents = blocks(page, "yaml").flatMap((text) => parseAllDocuments(text));

  test("links only to files and headings that exist", () => {
    const isBroken = ({ file, anchor }) => !existsSync(file) || (anchor && !anchors(file).includes(anchor));
    expect(links(page).filter(isBroken)).toEqual([]);
  });

  test("shows only manifests and values that are accepted", async () => {
    expect(documents.flatMap(({ errors }) => errors)).toEqual([]);
    for (const value of documents.map((document) => document.toJS())) {
      if (value.kind === "ScheduledJob") expect([validateManifest(value), fitsSchema(value)]).toEqual([[], true]);
      else if (Object.keys(value).some((key) => CHART_VALUES.includes(key)) && !("interval" in value))
        await render(value);
    }
  });

  test("shows only commands, options and files of the package that exist", () => {
    const text = [...blocks(page, "sh"), ...blocks(page, "console")].join("").replaceAll("\\\n", "");
    for (const [, name, rest] of text.matchAll(/^ *(?:\$ )?(?:npx )?scheduledjobs (\S+)([^#|\n]*)/gm)) {
      const known = program.commands
        .find((command) => command.name() === name)
        ?.options.flatMap(({ long, short }) => [long, short]);
      expect(known, name).toEqual(expect.arrayContaining(rest.match(/(?<= )--?[A-Za-z][\w-]*/g) ?? []));
    }
    const { files } = JSON.parse(read("package.json"));
    for (const [, path] of read(page).matchAll(/node_modules\/scheduledjobs\/([\w./-]*\w)/g)) {
      const isPacked = files.some((entry) => new RegExp(`^${entry.replace("*", "[^/]*")}(/|$)`).test(path));
      expect([path, existsSync(path), isPacked]).toEqual([path, true, true]);
    }
  });
});

test("the README leads to every page", () => {
  expect(links("README.md").map(({ file }) => file)).toEqual(
    expect.arrayContaining(PAGES.filter((page) => page !== "README.md")),
  );
});

test("the schema for editors refuses a mistyped field", () => {
  const job = parse(blocks("docs/start.md", "yaml")[0]);
  expect([fitsSchema(job), fitsSchema({ ...job, spec: { ...job.spec, timeZone: "UTC" } })]).toEqual([true, false]);
});

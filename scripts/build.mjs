// Builds dist: compiles src, then bundles the two libraries that the package carries instead of depending on them.
import { spawnSync } from "node:child_process";
import { cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { build } from "esbuild";

/**
 * Imports of the library's KubeConfig that KubectlConfig never reaches. The bundle has an empty module for each, since
 * together they would take several times as long to load as the rest.
 */
const UNUSED_BY_KUBECONFIG = [
  // The generated API classes, and the client that they use.
  "./gen/index.js",
  "node-fetch",
  // The parser, which kubeconfig-file.ts replaces.
  "js-yaml",
  // The gcp, azure and OIDC authenticators, which no user of ours selects.
  "jsonpath-plus",
  "openid-client",
  "rfc4648",
  // The proxy agents, which proxy.ts replaces.
  "hpagent",
  "socks-proxy-agent",
];

// npm 10 runs `prepare` even for `npm pack --ignore-scripts`, with which tests pack dist while other tests run from it.
if (process.env.npm_command === "pack" && process.env.npm_config_ignore_scripts === "true") process.exit(0);

rmSync("dist", { recursive: true, force: true });
compile();

cpSync("src/dashboard/static", "dist/dashboard/static", { recursive: true });
await bundle({
  entryPoints: ["src/dashboard/page/main.tsx"],
  outfile: "dist/dashboard/static/page.js",
  format: "esm",
});

await bundle({
  entryPoints: ["src/kube/client/library.ts"],
  outfile: "dist/kube/client/library.js",
  format: "cjs",
  platform: "node",
  plugins: [leaveOut(UNUSED_BY_KUBECONFIG)],
});

function compile() {
  const tsc = createRequire(import.meta.url).resolve("typescript/bin/tsc");
  const { status } = spawnSync(process.execPath, [tsc], { stdio: "inherit" });
  if (status !== 0) process.exit(status ?? 1);
}

/** Writes one file, which begins with the licence of every package that is in it. */
async function bundle(options) {
  const { metafile, outputFiles } = await build({ ...options, bundle: true, metafile: true, write: false });
  const folders = Object.keys(metafile.inputs).flatMap(
    (file) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(file)?.[0] ?? [],
  );
  const notices = [...new Set(folders)].map(licenceNotice);
  writeFileSync(options.outfile, [...notices, outputFiles[0].text].join("\n"));
}

function licenceNotice(folder) {
  const { name, version } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
  const files = readdirSync(folder).filter((file) => /^(licen[cs]e|notice)/i.test(file));
  if (files.length === 0) throw new Error(`${name} is bundled, but has no licence file to ship.`);
  const texts = files.map((file) => readFileSync(join(folder, file), "utf8"));
  return `/*! This file includes parts of ${name} ${version}, changed by bundling.\n\n${texts.join("\n")}*/`;
}

function leaveOut(imports) {
  return {
    name: "leave-out",
    setup(bundler) {
      bundler.onResolve({ filter: /./ }, ({ path }) =>
        imports.includes(path) ? { path, namespace: "left-out" } : undefined,
      );
      bundler.onLoad({ filter: /./, namespace: "left-out" }, () => ({ contents: "module.exports = {};" }));
    },
  };
}

// Puts the dashboard's page beside its server, as one script that has Preact in it.
import { cpSync, readFileSync } from "node:fs";
import { buildSync } from "esbuild";

const OUT = "dist/dashboard/static";

cpSync("src/dashboard/static", OUT, { recursive: true });
buildSync({
  entryPoints: ["src/dashboard/page/main.tsx"],
  outfile: `${OUT}/page.js`,
  bundle: true,
  format: "esm",
  banner: { js: `/*! This file includes Preact.\n\n${readFileSync("node_modules/preact/LICENSE", "utf8")}*/` },
});

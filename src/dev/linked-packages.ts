import { readFile, realpath } from "node:fs/promises";
import { createRequire } from "node:module";
import { join, sep } from "node:path";

/** The folders of the workspace packages that the app depends on, directly or not: they are its own code too. */
export async function linkedPackages(app: string): Promise<string[]> {
  const folders = new Set([app]);
  for (const folder of folders) {
    const manifest = join(folder, "package.json");
    const { dependencies = {} } = JSON.parse(await readFile(manifest, "utf8").catch(() => "{}")) as {
      dependencies?: object;
    };
    for (const name of Object.keys(dependencies)) {
      const places = createRequire(manifest).resolve.paths(name) ?? [];
      const found = await Promise.all(places.map((place) => realpath(join(place, name)).catch(() => undefined)));
      const real = found.find(Boolean);
      if (real && !real.split(sep).includes("node_modules")) folders.add(real);
    }
  }
  return [...folders].slice(1);
}

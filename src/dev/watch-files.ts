import { relative, resolve } from "node:path";
import { watch } from "chokidar";
import { linkedPackages } from "./linked-packages.js";
import type { DevOptions } from "./messages.js";
import { say } from "./readable-log.js";

/** An editor or a compiler writes several files at once. */
const SETTLE_MS = 150;
/** Not JSON or text, which handlers often write themselves. */
const SOURCE = /\.([cm]?[jt]s|ya?ml)$/;

/** Calls back with a changed file, once the app's code and the named files have settled. */
export async function watchFiles({ files, app }: DevOptions, changed: (file: string) => void): Promise<void> {
  const named = files.map((file) => resolve(file.replace(/#.*/, "")));
  let settling: NodeJS.Timeout | undefined;
  const watcher = watch([resolve(app), ...(await linkedPackages(resolve(app))), ...named], {
    ignoreInitial: true,
    ignored: (path, stats) =>
      /[\\/](node_modules|\.git)$/.test(path) ||
      (stats?.isFile() === true && !SOURCE.test(path) && !named.includes(path)),
  });
  watcher.on("error", (error) => say(`Cannot watch for changes: ${String(error)}`, { style: "yellow" }));
  watcher.on("all", (event, path) => {
    if (event.endsWith("Dir")) return;
    clearTimeout(settling);
    settling = setTimeout(() => changed(relative(".", path)), SETTLE_MS);
  });
  await new Promise<void>((ready) => watcher.once("ready", ready));
}

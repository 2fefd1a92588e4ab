// The previous release, built from this repository's history. A rolling upgrade and a rollback work only with that one.
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync, symlinkSync } from "node:fs";
import { join, resolve } from "node:path";

/** Version 0.3.0. */
const COMMIT = "e913d6f";

/** Under node_modules, where the release finds its dependencies. */
const CACHE = resolve("node_modules/.cache/released");

/** The folder of the previous release, with its `dist`. */
export function previousRelease(): string {
  const folder = join(CACHE, COMMIT);
  if (existsSync(folder)) return folder;
  mkdirSync(CACHE, { recursive: true });
  const work = mkdtempSync(join(CACHE, "build-"));
  try {
    const archive = execFileSync("git", ["archive", COMMIT], { maxBuffer: 2 ** 28 });
    execFileSync("tar", ["-x", "-C", work], { input: archive });
    // The page's build reads a file of a dependency by its path.
    symlinkSync(resolve("node_modules"), join(work, "node_modules"));
    execFileSync("npm", ["run", "build"], { cwd: work });
    rmSync(join(work, "node_modules"));
    // Another process may have been quicker.
    if (!existsSync(folder)) renameSync(work, folder);
  } finally {
    rmSync(work, { recursive: true, force: true });
  }
  return folder;
}

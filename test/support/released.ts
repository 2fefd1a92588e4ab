// The first release, built from this repository's history, for the tests of upgrades.
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from "node:fs";
import { join, resolve } from "node:path";

export const RELEASED_COMMIT = "82e9e0d";

/** Under node_modules, where it finds its dependencies. */
const CACHE = resolve("node_modules/.cache/released");

/** The folder of that commit, with its `dist`. */
export function releasedPackage(): string {
  const folder = join(CACHE, RELEASED_COMMIT);
  if (existsSync(folder)) return folder;
  mkdirSync(CACHE, { recursive: true });
  const work = mkdtempSync(join(CACHE, "build-"));
  try {
    const archive = execFileSync("git", ["archive", RELEASED_COMMIT], { maxBuffer: 2 ** 28 });
    execFileSync("tar", ["-x", "-C", work], { input: archive });
    execFileSync("npm", ["run", "build"], { cwd: work });
    // Another process may have been quicker.
    if (!existsSync(folder)) renameSync(work, folder);
  } finally {
    rmSync(work, { recursive: true, force: true });
  }
  return folder;
}

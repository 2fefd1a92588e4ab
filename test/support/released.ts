// The earlier releases, built from this repository's history, for the tests of upgrades.
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync, symlinkSync } from "node:fs";
import { join, resolve } from "node:path";

const COMMITS = { "0.1.0": "82e9e0d", "0.2.0": "dd6eaf0", "0.3.0": "e913d6f" };

export type Release = keyof typeof COMMITS;
export const RELEASES = Object.keys(COMMITS) as Release[];

/** Under node_modules, where it finds its dependencies. */
const CACHE = resolve("node_modules/.cache/released");

/** The folder of that release, with its `dist`. */
export function releasedPackage(release: Release): string {
  const folder = join(CACHE, COMMITS[release]);
  if (existsSync(folder)) return folder;
  mkdirSync(CACHE, { recursive: true });
  const work = mkdtempSync(join(CACHE, "build-"));
  try {
    const archive = execFileSync("git", ["archive", COMMITS[release]], { maxBuffer: 2 ** 28 });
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

/** The only release that this one may run beside, in a rolling upgrade or a rollback. */
export const previousRelease = (): string => releasedPackage("0.3.0");

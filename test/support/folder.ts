import { mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { onTestFinished } from "vitest";

/** A folder with these files, until the test ends. `packages` of this repository, or this one, are installed in it. */
export function folderWith(files: Record<string, string>, packages: string[] = [], finished = onTestFinished): string {
  const root = realpathSync(mkdtempSync(join(tmpdir(), "scheduledjobs-test-")));
  finished(() => rmSync(root, { recursive: true }));
  const place = (path: string): string => (mkdirSync(dirname(join(root, path)), { recursive: true }), join(root, path));
  for (const [path, content] of Object.entries(files)) {
    writeFileSync(place(path), content, { mode: content.startsWith("#!") ? 0o755 : 0o644 });
  }
  for (const name of packages) {
    symlinkSync(
      resolve(name === "scheduledjobs" ? "." : join("node_modules", name)),
      place(join("node_modules", name)),
    );
  }
  return root;
}

/** The code block of a docs page whose first line names this file. */
export function example(page: string, file: string): string {
  const blocks = readFileSync(page, "utf8").matchAll(/^```\w+\n((?:\/\/|#) (\S+)\n.*?)^```/gms);
  return [...blocks].find((block) => block[2] === file)![1];
}

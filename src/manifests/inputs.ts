import { createReadStream } from "node:fs";
import { readdir, stat } from "node:fs/promises";
import { join } from "node:path";

export const STDIN = "-";

const MAX_BYTES = 8 * 1024 * 1024;

/** The manifest files under a folder, in name order. */
export async function manifestsUnder(folder: string): Promise<string[]> {
  const entries = await readdir(folder, { withFileTypes: true });
  const files: string[] = [];
  for (const entry of entries.sort((a, b) => (a.name < b.name ? -1 : 1))) {
    if (entry.name.startsWith(".") || entry.name === "node_modules") continue;
    const path = join(folder, entry.name);
    if (entry.isDirectory()) files.push(...(await manifestsUnder(path)));
    else if (/\.(ya?ml|json)$/i.test(entry.name)) files.push(path);
  }
  return files;
}

export async function isFolder(path: string): Promise<boolean> {
  return path !== STDIN && (await stat(path)).isDirectory();
}

export function isModule(path: string): boolean {
  return /\.[cm]?[jt]s(#[^#/]+)?$/.test(path);
}

export async function readText(path: string): Promise<string> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of (path === STDIN ? process.stdin : createReadStream(path)) as AsyncIterable<Buffer>) {
    size += chunk.length;
    if (size > MAX_BYTES) throw new Error("is larger than 8 MiB: keep the ScheduledJobs in a smaller file");
    chunks.push(chunk);
  }
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(Buffer.concat(chunks));
  } catch {
    throw new Error("is not UTF-8 text: save it as UTF-8");
  }
}

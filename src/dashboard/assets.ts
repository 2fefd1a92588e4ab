import { readdir, readFile } from "node:fs/promises";
import { extname, join } from "node:path";

const TYPES: Record<string, string> = {
  ".html": "text/html; charset=utf-8",
  ".css": "text/css; charset=utf-8",
  ".js": "text/javascript; charset=utf-8",
  ".svg": "image/svg+xml",
};

export interface Asset {
  type: string;
  body: Buffer | string;
}

/** The page's files by URL path. They are read up front, so that no request ever names a file. */
export async function loadAssets(): Promise<Map<string, Asset>> {
  const assets = new Map<string, Asset>();
  const folder = join(__dirname, "static");
  for (const name of await readdir(folder)) {
    const type = TYPES[extname(name)];
    if (type) assets.set(name === "index.html" ? "/" : `/${name}`, { type, body: await readFile(join(folder, name)) });
  }
  return assets;
}

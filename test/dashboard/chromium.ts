import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

export function findChromium() {
  const names = ["chromium", "chromium-browser", "google-chrome"];
  const found = names
    .flatMap((name) => process.env.PATH.split(delimiter).map((dir) => join(dir, name)))
    .find(existsSync);
  if (!found) throw new Error(`These tests need one of ${names.join(", ")} on PATH.`);
  return found;
}

// What each release really stored. Every later version must read it all. e2e/upgrade/stored/record.mts records a release.
import { readdirSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";

const FOLDER = "test/fixtures/stored";

function fixtures(extension: string) {
  return readdirSync(FOLDER)
    .filter((file) => file.endsWith(extension))
    .map((file) => ({ version: basename(file, extension), text: readFileSync(join(FOLDER, file), "utf8") }));
}

/** Each release's ScheduledJobs as `items`, and the `pages` of its journal, as they were at `listedAt`. */
export const STORED = fixtures(".json").map(({ version, text }) => ({ version, ...JSON.parse(text) }));

/** A dump of each release's archive. */
export const STORED_ARCHIVES = fixtures(".sql").map(({ version, text }) => ({ version, sql: text }));

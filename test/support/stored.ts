// ScheduledJobs as released versions really wrote them, one file for each. Every later version must read them all.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

const FOLDER = "test/fixtures/stored";

export const STORED = readdirSync(FOLDER).map((file) => ({
  file,
  ...JSON.parse(readFileSync(join(FOLDER, file), "utf8")),
}));

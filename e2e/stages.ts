// The cluster tests run vitest several times, and print thousands of lines. This repeats at the end what failed.
import { mkdtemp, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, relative } from "node:path";
import type { JsonTestResults } from "vitest/reporters";

const LINES_OF_AN_ERROR = 12;

const firstLines = (text: string): string => text.split("\n").slice(0, LINES_OF_AN_ERROR).join("\n");

function failuresIn({ testResults }: JsonTestResults): string[] {
  return testResults
    .filter((file) => file.status === "failed")
    .flatMap((file) => [
      `FAIL ${relative(".", file.name)} ${firstLines(file.message)}`,
      ...file.assertionResults
        .filter((test) => test.status === "failed")
        .map((test) => `  ${test.fullName}\n${firstLines(test.failureMessages?.[0] ?? "")}`),
    ]);
}

export class Stages {
  readonly failures: string[] = [];

  /** Runs vitest's projects through `vitest`. It does not reject, so that one stage's failure hides no later one. */
  async run(projects: string[], vitest: (args: string[]) => Promise<unknown>): Promise<void> {
    const folder = await mkdtemp(join(tmpdir(), "scheduledjobs-stage-"));
    const report = join(folder, "report.json");
    const reporters = ["--reporter=default", "--reporter=json", `--outputFile.json=${report}`];
    try {
      await vitest([...projects.flatMap((name) => ["--project", name]), ...reporters]);
    } catch (error) {
      console.error((error as Error).message);
      const failed = await readFile(report, "utf8")
        .then((json) => failuresIn(JSON.parse(json) as JsonTestResults))
        .catch(() => ["vitest ended before it wrote a report."]);
      this.failures.push(`The stage "${projects.join(", ")}" failed.`, ...failed);
    }
    await rm(folder, { recursive: true });
  }
}

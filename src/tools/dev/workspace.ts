import { isDeepStrictEqual } from "node:util";
import { MemoryJobStore } from "../../adapters/memory/job-store.js";
import type { Clock } from "../../lib/clock.js";
import { DEFAULT_SCHEDULER, SET_LABEL } from "../../resource/names.js";
import { workOf, type Manifest } from "../../resource/scheduled-job.js";
import { MemoryLogs } from "../../sdk/client/memory-logs.js";
import { scheduleInWords } from "../../time/words.js";
import { formatProblem, type FileProblem } from "../manifests/problem.js";
import { say } from "./readable-log.js";

/** What lasts from one version of the code to the next. */
export class Workspace {
  readonly store: MemoryJobStore;
  readonly logs = new MemoryLogs();
  /** What is wrong with the files as they were last loaded. */
  problems: string[] = [];

  constructor(
    clock: Clock,
    private readonly timezone: string | undefined,
  ) {
    this.store = new MemoryJobStore(clock);
  }

  /** As a deploy would: jobs keep their status, and one whose new version has a problem stays as it was. */
  load(manifests: Manifest[], problems: FileProblem[]): void {
    const hadProblems = this.problems.length > 0;
    this.problems = problems.map(formatProblem);
    for (const problem of this.problems) say(problem, { style: "red" });
    if (hadProblems && problems.length === 0) say("No more problems.", { style: "green" });

    const names = new Set(manifests.map(({ metadata }) => metadata.name));
    for (const { metadata } of this.store.list()) {
      if (metadata.labels?.[SET_LABEL]) continue;
      // A file that cannot be read may still hold any job.
      if (names.has(metadata.name) || problems.some(({ job = metadata.name }) => job === metadata.name)) continue;
      this.store.delete(metadata.name);
      say("removed", { job: metadata.name });
    }

    const width = Math.max(0, ...[...names].map((name) => name.length));
    for (const manifest of manifests) {
      const { name } = manifest.metadata;
      const before = this.store.get(name);
      const job = this.store.apply({ ...manifest, spec: { ...manifest.spec, scheduler: DEFAULT_SCHEDULER } });
      // The verdict on the old code must not refuse a request that is made before the new code has been judged.
      void this.store.writeStatus(job, { ...job.status, observedGeneration: -1 });
      const { spec } = job;
      if (isDeepStrictEqual(spec, before?.spec)) continue;
      const remarks = [
        spec.suspend && "suspended",
        spec.handler === undefined
          ? `${workOf(spec)} is a command, which runs only on a cluster`
          : spec.mode === "Job" && "Job mode, run in this process here",
      ];
      say([scheduleInWords(spec, this.timezone), ...remarks].filter(Boolean).join("; "), { job: name.padEnd(width) });
    }
  }
}

import { isDeepStrictEqual } from "node:util";
import { MemoryJobStore } from "../memory/job-store.js";
import type { Clock } from "../lib/clock.js";
import { validateName } from "../api/metadata-rules.js";
import { DEFAULT_SCHEDULER, SET_LABEL } from "../api/names.js";
import { toManifest, workOf, type Manifest } from "../api/scheduled-job.js";
import { MemoryLogs } from "../client/memory-logs.js";
import { scheduleInWords } from "../schedule/words.js";
import { formatProblems, type FileProblem } from "../manifests/problem.js";
import { say } from "./readable-log.js";

/** The scheduler of a job that failed to load. Such a job is listed, but never run. */
const NO_SCHEDULER = "none";

/** What lasts from one version of the code to the next. */
export class Workspace {
  readonly store: MemoryJobStore;
  readonly logs = new MemoryLogs();
  /** What is wrong with the files as they were last loaded. */
  problems: string[] = [];
  /** Whether each job's file said that it is suspended. */
  private readonly suspendedInFiles = new Map<string, boolean | undefined>();

  constructor(
    clock: Clock,
    private readonly timezone: string | undefined,
  ) {
    this.store = new MemoryJobStore(clock);
  }

  /** As a deploy would: jobs keep their status, and one whose new version has a problem stays as it was. */
  load(manifests: Manifest[], problems: FileProblem[]): void {
    const hadProblems = this.problems.length > 0;
    this.problems = formatProblems(problems);
    for (const problem of this.problems) say(problem, { style: "red" });
    if (hadProblems && problems.length === 0) say("No more problems.", { style: "green" });

    const names = new Set(manifests.map(({ metadata }) => metadata.name));
    for (const { metadata, spec } of this.store.list())
      if (spec.scheduler === NO_SCHEDULER) this.store.delete(metadata.name);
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
      // A suspension from the dashboard or a client holds until the file changes its mind.
      const suspend =
        before && manifest.spec.suspend === this.suspendedInFiles.get(name)
          ? before.spec.suspend
          : manifest.spec.suspend;
      this.suspendedInFiles.set(name, manifest.spec.suspend);
      const job = this.store.apply({
        ...manifest,
        // The client, the commands and the archive's reader know only one namespace here, whichever a file names.
        metadata: { ...manifest.metadata, namespace: "default" },
        spec: { ...manifest.spec, suspend: suspend ?? false, scheduler: DEFAULT_SCHEDULER },
      });
      // The verdict on the old code must not refuse a request that is made before the new code has been judged.
      void this.store.writeStatus(job, { ...job.status, observedGeneration: -1 });
      const { spec } = job;
      if (isDeepStrictEqual(spec, before?.spec)) continue;
      const remarks = [
        spec.suspend && "suspended",
        spec.handler === undefined
          ? `${workOf(job)} is a command, which runs only on a cluster`
          : spec.mode === "Job" && "Job mode, run in this process here",
      ];
      say([scheduleInWords(spec, this.timezone), ...remarks].filter(Boolean).join("; "), { job: name.padEnd(width) });
    }
    for (const problem of problems) this.showUnloaded(problem);
  }

  /** A job that has never had a good version is listed all the same, as not ready. */
  private showUnloaded({ job: name, labels, message }: FileProblem): void {
    if (!name || validateName(name) || this.store.get(name)) return;
    const manifest = toManifest(name, { cron: "", handler: "", scheduler: NO_SCHEDULER });
    const job = this.store.apply({ ...manifest, metadata: { ...manifest.metadata, labels } });
    const { uid, creationTimestamp: now, generation } = job.metadata;
    void this.store.writeStatus(job, {
      observedGeneration: generation,
      cursor: { uid, through: now, lastOccurrence: now },
      conditions: [{ type: "Ready", status: "False", reason: "Invalid", message, lastTransitionTime: now }],
    });
  }
}

import { setImmediate } from "node:timers/promises";
import { pino, type Logger } from "pino";
import { MemoryJobStore } from "../memory/job-store.js";
import { memoryPorts } from "../memory/ports.js";
import { VirtualClock } from "../memory/virtual-clock.js";
import { Controller } from "../controller/controller.js";
import { RunOnce, type DueSummary } from "../controller/run-once.js";
import type { Listener } from "../controller/ports.js";
import { firstOfChain } from "../api/chain.js";
import { DEFAULT_SCHEDULER, REQUEST_ANNOTATION } from "../api/names.js";
import { encodeRequest, requestId, type Request } from "../api/request.js";
import { findCondition, type Manifest, type ScheduledJob, type ScheduledJobStatus } from "../api/scheduled-job.js";
import type { Hooks, JobRun } from "../handlers/boot.js";
import type { Duration } from "../handlers/context.js";
import { onRunListeners } from "../handlers/runner.js";
import { parseDuration } from "../schedule/duration.js";
import { toTime } from "../schedule/instant.js";
import { assertZone } from "../schedule/zone.js";
import type { Clock } from "../lib/clock.js";
import type { Client, Period, ReplayOptions } from "../client/client.js";
import { lazyClient } from "../client/create-client.js";
import { JobsClient } from "../client/jobs-client.js";
import type { Jobs } from "../client/jobs.js";
import { memoryJobs } from "../client/memory-jobs.js";
import { catchUpRequest, dismissRequest, seeOwed } from "../client/owed-requests.js";
import { backfillRequest } from "../client/periods.js";
import { Interruptions } from "./interruptions.js";
import { readTestJobs, type TestJobs } from "./test-jobs.js";

/** How a request deals with the jobs below and above the one that is named. */
type Reach = Pick<ReplayOptions, "alone" | "force">;

export interface TestSchedulerOptions extends Pick<Hooks, "resolve" | "around" | "onRun"> {
  /** The set of `scheduler.client`. */
  set?: string;
  /** When the jobs are created. Defaults to just before the first `runDue`, else to the real time. */
  now?: Date | string;
  /** The zone of cron jobs that name none. Defaults to UTC. */
  timezone?: string;
  /** The folder to which manifests' handlers are relative. Defaults to the working folder. */
  app?: string;
  /** Defaults to silence. */
  logger?: Logger;
}

/** Handlers take no virtual time: the clock waits for each to return. Job mode runs in this process too. */
export class TestScheduler {
  private readonly clock = new VirtualClock(0);
  private readonly store = new MemoryJobStore(this.clock);
  private readonly ports: ReturnType<typeof memoryPorts>;
  private readonly manifests: readonly Manifest[];
  /** Every run by id, oldest first, whatever `historyLimit` keeps. */
  private readonly runs = new Map<string, JobRun>();
  private readonly interruptions = new Interruptions();
  private created = false;
  private upSince: number | undefined;
  private isAdvancing = false;
  /** What `createClient` gives an app, on these jobs. With `wait`, virtual time passes until the run has ended. */
  readonly client: Client;

  constructor(
    jobs: TestJobs,
    private readonly options: TestSchedulerOptions,
  ) {
    if (options.timezone !== undefined) assertZone(options.timezone);
    const { manifests, load } = readTestJobs(jobs, options.app);
    const { clock } = this;
    const log = options.logger ?? pino({ enabled: false });
    const record: Listener = ({ job, runs }) => {
      for (const run of runs) this.runs.set(run.id, { ...run, jobName: job.metadata.name });
    };
    const runner = this.interruptions.runner({ load, hooks: options, clock, log });
    this.manifests = manifests;
    this.ports = memoryPorts(this.store, {
      runner,
      clock,
      log,
      listeners: [record],
      durableListeners: onRunListeners([options.onRun], { log }),
    });
    const jobsInStore = memoryJobs(this.store);
    const read: Jobs["read"] = (name) => {
      this.createJobs();
      return jobsInStore.read(name);
    };
    const client = new JobsClient({ ...jobsInStore, read }, this.clientClock(), { set: options.set });
    // `lazyClient` copies each call's arguments, as the client from `createClient` does in production.
    this.client = lazyClient(() => Promise.resolve(client));
    if (options.now !== undefined) this.createJobs(toTime(options.now, options.timezone));
  }

  /** The virtual time. */
  now(): Date {
    this.createJobs();
    return new Date(this.clock.now());
  }

  /** Jumps to a time, as if no scheduler had run in between, and starts what is due then. */
  async runDue(date: Date | string): Promise<DueSummary> {
    const { timezone } = this.options;
    const at = toTime(date, timezone);
    this.createJobs(Math.floor(at / 60_000) * 60_000 - 60_000);
    this.skip(Math.max(0, at - this.clock.now()));
    const summary = await new RunOnce(this.ports, { scheduler: DEFAULT_SCHEDULER, timezone, at }).run();
    this.assertReady();
    return summary;
  }

  /** Lets time pass with the scheduler running. */
  async advance(duration: Duration): Promise<void> {
    const durationMs = parseDuration(duration);
    this.createJobs();
    let since: number | undefined = (this.upSince ??= this.clock.now());
    const controller = new Controller(this.ports, {
      scheduler: DEFAULT_SCHEDULER,
      timezoneOf: () => this.options.timezone,
      leadingSince: () => since,
    });
    await controller.start();
    const settle = async (): Promise<void> => {
      await controller.until(() => controller.isIdle && this.ports.kubeJobs.isIdle);
      this.assertReady();
    };
    this.isAdvancing = true;
    try {
      await this.clock.advance(durationMs, settle);
      // Like a replica that stops, store what has been delivered to onRun, so that the next controller does not repeat
      // it.
      since = undefined;
      controller.resync();
      await settle();
    } finally {
      this.isAdvancing = false;
      controller.stop();
    }
  }

  /** Lets time pass with no scheduler running. The next `advance` catches up. */
  downtime(duration: Duration): void {
    this.createJobs();
    this.skip(parseDuration(duration));
  }

  /** Cuts the job's next attempt short, as a deploy would, once it has made that many checkpoints. */
  interrupt(name: string, { afterCheckpoints = 1 }: { afterCheckpoints?: number } = {}): void {
    this.status(name);
    this.interruptions.plan(name, afterCheckpoints);
  }

  trigger(name: string, { alone }: Pick<Reach, "alone"> = {}): Promise<void> {
    return this.request(name, { action: "Trigger" }, { alone });
  }

  replay(name: string, runId: string, { resume, ...reach }: Reach & Pick<ReplayOptions, "resume"> = {}): Promise<void> {
    return this.request(name, { action: "Replay", runId, resume: resume || undefined }, reach);
  }

  replayFailed(name: string, { resume, ...reach }: Reach & Pick<ReplayOptions, "resume"> = {}): Promise<void> {
    return this.request(name, { action: "ReplayFailed", resume: resume || undefined }, reach);
  }

  async catchUp(name: string, { from, to, ...reach }: Period & Reach = {}): Promise<void> {
    const request = catchUpRequest(seeOwed(await this.seenJob(name), this.clock.now(), { from, to }).entries);
    if (request) await this.request(name, request, reach);
  }

  async dismiss(name: string, runId?: string, period: Period = {}): Promise<void> {
    if (runId !== undefined) return this.request(name, { action: "Dismiss", runId });
    return this.request(name, dismissRequest(seeOwed(await this.seenJob(name), this.clock.now(), period)));
  }

  async backfill(name: string, { from, to, ...reach }: Required<Period> & Reach): Promise<void> {
    const job = await this.seenJob(name);
    const first = firstOfChain(job, (each) => this.store.get(each));
    return this.request(name, backfillRequest(first ?? job, { from, to }), reach);
  }

  /** Every run so far, of one job or of all, newest first. */
  history(name?: string): JobRun[] {
    const runs = [...this.runs.values()].filter(({ jobName }) => name === undefined || jobName === name).reverse();
    // The runs of a job that has been deleted stay.
    if (name !== undefined && runs.length === 0) this.status(name);
    return runs;
  }

  /** As `kubectl get` would show it. */
  status(name: string): ScheduledJobStatus {
    const names = [...new Set([...this.manifests, ...this.store.list()].map(({ metadata }) => metadata.name))];
    if (!names.includes(name)) throw new Error(`There is no job ${name}. The jobs are: ${names.join(", ")}.`);
    return structuredClone(this.store.get(name)?.status ?? { observedGeneration: -1 });
  }

  /** The job, once the scheduler has seen it. A request that is there before then is not run. */
  private async seenJob(name: string): Promise<ScheduledJob> {
    if (!this.status(name).cursor) await this.advance(0);
    const job = this.store.get(name);
    if (!job) throw new Error(`${name} has been deleted.`);
    return job;
  }

  private async request(name: string, request: Request, { alone, force }: Reach = {}): Promise<void> {
    await this.seenJob(name);
    const annotation = encodeRequest({ ...request, alone: alone || undefined, ignoresAbove: force || undefined });
    this.store.patch(name, { annotations: { [REQUEST_ANNOTATION]: annotation } });
    await this.advance(0);
    const answer = this.status(name).requests?.find(({ id }) => id === requestId(annotation));
    if (answer?.status === "Refused") throw new Error(answer.message);
  }

  /** While the client waits, the scheduler works. Time moves only if there is nothing else to wait for. */
  private clientClock(): Clock {
    const { clock, store } = this;
    const work = async (): Promise<void> => {
      // A handler is calling, so the scheduler is at work already.
      if (this.isAdvancing) return setImmediate();
      const before = store.list();
      await this.advance(0);
      if (store.list().every((job, index) => job === before[index])) await this.advance(1);
    };
    const after: Clock["after"] = (_delayMs, callback) => {
      work().then(callback, callback);
      return () => {};
    };
    return { now: () => clock.now(), monotonic: () => clock.monotonic(), at: clock.at.bind(clock), after };
  }

  private createJobs(at: number = Math.floor(Date.now() / 1000) * 1000): void {
    if (this.created) return;
    this.created = true;
    this.clock.step(at);
    for (const manifest of this.manifests) {
      this.store.apply({ ...manifest, spec: { ...manifest.spec, scheduler: DEFAULT_SCHEDULER } });
    }
  }

  private skip(durationMs: number): void {
    this.clock.step(durationMs);
    this.upSince = undefined;
  }

  /** A test that passes because nothing could run would prove nothing. */
  private assertReady(): void {
    for (const { metadata, status } of this.store.list()) {
      const ready = findCondition(status, "Ready");
      if (ready?.status === "False") throw new Error(`${metadata.name} is not ready: ${ready.message}`);
    }
  }
}

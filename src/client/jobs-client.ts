import type { Clock } from "../lib/clock.js";
import { validateArgs } from "../lib/exact-json.js";
import { warningsOf } from "../api/judge.js";
import { firstOf, type OwedEntry } from "../api/owed-entry.js";
import { failuresOf, findOwed } from "../api/owed.js";
import { isBeingReplayed } from "../api/replays.js";
import type { Request, RequestOf } from "../api/request.js";
import { openRequests, openRun, runsOf, type Run, type ScheduledJob, type TakenRequest } from "../api/scheduled-job.js";
import { encodeSuspension, MAX_REASON_LENGTH, suspensionOf } from "../api/suspension.js";
import { isRecord } from "../api/validate.js";
import type { JobRun } from "../handlers/boot.js";
import { formatInstant } from "../schedule/instant.js";
import { awaitEnd, awaitFollower, awaitReplays, runOf, type Progress } from "./await-end.js";
import { downTheChain, followerFinder, readFirstOfChain, type FindFollowers } from "./chains.js";
import type {
  Client,
  ClientOptions,
  HistoryOptions,
  HistoryRun,
  JobDefinition,
  JobInfo,
  Period,
  RepairOptions,
  ReplayOptions,
  TriggerOptions,
  WaitOptions,
} from "./client.js";
import { findRuns, type Archive, type FoundRun } from "./history.js";
import { JobSet } from "./job-set.js";
import { findRun, summariseAll } from "./job-state.js";
import { findJob, type Jobs } from "./jobs.js";
import { catchUpRequest, dismissRequest, fellInSuspension, seeOwed, type SeenAsOwed } from "./owed-requests.js";
import { backfillRequest } from "./periods.js";
import { findObservedJob, submit, type Answer } from "./submit.js";

type Options<Method extends "backfill" | "cancel" | "catchUp" | "resume" | "retry" | "suspend"> = NonNullable<
  Parameters<Client[Method]>[1]
>;

/** The one implementation behind `createClient`, the commands, the dashboard's buttons and the testing kit. */
export class JobsClient implements Client {
  private readonly set: JobSet;
  /**
   * This client's latest request that is still to be taken, by job. Its requests queue here instead of racing each
   * other.
   */
  private readonly lines = new Map<string, Promise<unknown>>();

  constructor(
    readonly jobs: Jobs,
    private readonly clock: Clock,
    private readonly options: Pick<ClientOptions, "set" | "scheduler"> & {
      archive?: Archive;
      onBehalfOf?: string;
    } = {},
  ) {
    this.set = new JobSet(jobs, options);
  }

  async upsert(
    name: string,
    spec: JobDefinition,
    { labels }: { labels?: Record<string, string> } = {},
  ): ReturnType<Client["upsert"]> {
    const { job, changed } = await this.set.upsert(name, spec, labels);
    const [info] = await this.describe([job]);
    return { ...info!, changed, warnings: warningsOf(job, job.status.timezone ?? "UTC", this.clock.now()) };
  }

  remove(name: string): Promise<boolean> {
    return this.set.remove(name);
  }

  async get(name: string): Promise<JobInfo | undefined> {
    const job = await this.jobs.read(name);
    return job && (await this.describe([job]))[0];
  }

  async list({ selector }: { selector?: string } = {}): Promise<JobInfo[]> {
    return this.describe(await this.set.list(selector));
  }

  async history(name: string, options: HistoryOptions = {}): Promise<HistoryRun[]> {
    const found = await historyOf(this.jobs, name, this.options.archive, options);
    return found.map(({ run, handler, args }) => ({
      ...structuredClone(run),
      jobName: name,
      ...(handler && { handler, givenArgs: args }),
    }));
  }

  trigger(name: string, options: TriggerOptions & { wait: true }): Promise<JobRun>;
  trigger(name: string, options?: TriggerOptions): Promise<JobRun | undefined>;
  async trigger(name: string, { args, ...options }: TriggerOptions = {}): Promise<JobRun | undefined> {
    if (args !== undefined && !isRecord(args)) throw new TypeError("args must be an object, such as { customer: 42 }");
    const validationError = args && validateArgs(args);
    if (validationError) throw new TypeError(validationError);
    return resultOf(
      await this.request(name, args ? { action: "TriggerWith", args } : { action: "Trigger" }, options),
      options,
    );
  }

  replay(name: string, runId: string, options: ReplayOptions & { wait: true }): Promise<JobRun>;
  replay(name: string, runId: string, options?: ReplayOptions): Promise<JobRun | undefined>;
  async replay(name: string, runId: string, options: ReplayOptions = {}): Promise<JobRun | undefined> {
    const job = await findJob(this.jobs, name);
    const guard = findOwed(job, runId) && ((now: ScheduledJob): void => assertUnrepaired(now, runId));
    return resultOf(await this.request(name, await this.replayOf(job, runId, options), options, guard), options);
  }

  /** Like `replay`, but refuses if the run has been repaired since the sender saw it as a failure, however long ago. */
  async repair(name: string, runId: string, options: ReplayOptions): Promise<JobRun | undefined> {
    const job = await findJob(this.jobs, name);
    const guard = (now: ScheduledJob): void => assertUnrepaired(now, runId);
    const archived = findOwed(job, runId) ? undefined : await this.archivedRun(job, runId);
    if (archived?.repairedBy) throw new Error(`${runId} has been repaired already.`);
    return resultOf(await this.request(name, await this.replayOf(job, runId, options), options, guard), options);
  }

  async replayFailed(name: string, { resume, ...options }: ReplayOptions = {}): Promise<TakenRequest | undefined> {
    if (failuresOf(await findJob(this.jobs, name)).length === 0) return undefined;
    const { request } = await this.request(name, { action: "ReplayFailed", resume: resume || undefined }, options);
    if (options.wait) await this.awaitRepairs(name, options);
    return request;
  }

  async catchUp(name: string, { from, to, ...options }: Options<"catchUp"> = {}): Promise<TakenRequest | undefined> {
    const { entries } = seeOwed(await findJob(this.jobs, name), this.clock.now(), { from, to });
    return this.catchUpOn(name, entries, options);
  }

  /** Like `catchUp`, for entries that the caller has read. */
  async catchUpOn(name: string, entries: OwedEntry[], options: RepairOptions): Promise<TakenRequest | undefined> {
    const ask = catchUpRequest(entries);
    return ask && this.requestCatchUp(name, ask, options);
  }

  /** The second step of `resume` with `catchUp`. `before` is the job as it was before the first. */
  async catchUpSuspension(before: ScheduledJob, options: WaitOptions): Promise<TakenRequest | undefined> {
    // Until the scheduler has seen the resume, one more occurrence can fall in the suspension.
    const mayGrow = before.status.cursor?.paused === "Suspended" && before.spec.catchUp !== "None";
    if (!mayGrow && fellInSuspension(before, this.clock.now()).length === 0) return undefined;
    return this.requestCatchUp(before.metadata.name, { action: "CatchUpSuspension" }, options);
  }

  /**
   * Waits until the replays that the job has now are over, whoever asked for them, and those above it that it is blocked
   * by. With `findFollowers` it waits for the runs that follow them too. Gives the job as it then is, and after it the jobs below it.
   */
  async awaitRepairs(name: string, { signal }: WaitOptions, findFollowers?: FindFollowers): Promise<ScheduledJob[]> {
    const waiting = { jobs: this.jobs, clock: this.clock, signal };
    const job = await awaitReplays(waiting, await findJob(this.jobs, name));
    if (!findFollowers) return [job];
    return [
      job,
      ...(await downTheChain(job, findFollowers, async (each, upstream) =>
        awaitReplays(waiting, await awaitFollower(waiting, each, upstream), [upstream.metadata.name]),
      )),
    ];
  }

  async dismiss(
    name: string,
    runId?: string,
    { from, to, ...options }: WaitOptions & Period = {},
  ): Promise<TakenRequest> {
    if (runId !== undefined) return (await this.request(name, { action: "Dismiss", runId }, options)).request;
    return this.dismissSeen(name, seeOwed(await findJob(this.jobs, name), this.clock.now(), { from, to }), options);
  }

  /** Like `dismiss`, for what the caller has read. Whatever has become owed since stays owed. */
  async dismissSeen(name: string, seen: SeenAsOwed, options: WaitOptions): Promise<TakenRequest> {
    return (await this.request(name, dismissRequest(seen), options)).request;
  }

  async backfill(name: string, { from, to, ...options }: Options<"backfill">): Promise<TakenRequest> {
    return this.requestBackfill(name, await this.prepareBackfill(name, { from, to }, options), options);
  }

  /** Reads a backfill's period in the job's zone. It is a step of its own so that the command can print the result. */
  async prepareBackfill(
    name: string,
    period: Required<Period>,
    { signal }: WaitOptions,
  ): Promise<RequestOf<"Backfill">> {
    const waiting = { jobs: this.jobs, clock: this.clock, signal };
    const job = await findObservedJob(waiting, name);
    const first = await readFirstOfChain(this.jobs, job);
    if (!first || first === job) return backfillRequest(job, period);
    // A follower uses the zone and schedule of its chain's first job, so wait until the scheduler has seen the first
    // job's latest spec too.
    return backfillRequest(await findObservedJob(waiting, first.metadata.name), period);
  }

  /** Like `backfill`, for what `prepareBackfill` gave. */
  async requestBackfill(name: string, ask: RequestOf<"Backfill">, options: RepairOptions): Promise<TakenRequest> {
    return (await this.request(name, ask, options)).request;
  }

  async cancel(
    name: string,
    { force, backlog, requests, only, ...options }: Options<"cancel"> = {},
  ): Promise<TakenRequest> {
    if (requests && (backlog || only !== undefined)) throw new TypeError("requests goes with neither backlog nor only");
    if (requests) return this.cancelRequests(name, { force, ...options });
    const ask: Request =
      only === undefined
        ? { action: backlog ? "CancelBacklog" : "Cancel", force }
        : { action: "CancelOne", id: only, force };
    return (await this.request(name, ask, options)).request;
  }

  async retry(
    name: string,
    { only, waitEndsAt, ...options }: Options<"retry"> & { waitEndsAt?: string } = {},
  ): Promise<TakenRequest> {
    const seen = waitEndsAt ?? (await findJob(this.jobs, name)).status.lastRun?.nextAttemptAt;
    // Two people who see one wait must not use up two attempts.
    const guard = ({ status: { lastRun } }: ScheduledJob): void => {
      if (seen && lastRun?.nextAttemptAt && lastRun.nextAttemptAt !== seen)
        throw new Error(`Run ${lastRun.id} has gone again meanwhile, and now waits until ${lastRun.nextAttemptAt}.`);
    };
    return (await this.request(name, { action: "Retry", runId: only }, options, guard)).request;
  }

  async suspend(name: string, { reason }: Options<"suspend"> = {}): Promise<boolean> {
    if (reason !== undefined && reason.length > MAX_REASON_LENGTH)
      throw new Error(`The reason has ${reason.length} characters: use at most ${MAX_REASON_LENGTH}.`);
    const changed = !(await findJob(this.jobs, name)).spec.suspend;
    if (!changed && reason === undefined) return false;
    const { onBehalfOf } = this.options;
    const note = encodeSuspension({
      reason,
      at: formatInstant(this.clock.now()),
      by: await this.jobs.user(),
      onBehalfOf,
    });
    await this.jobs.setSuspended(name, true, note);
    return changed;
  }

  async resume(name: string, { catchUp, ...options }: Options<"resume"> = {}): Promise<boolean> {
    const job = await findJob(this.jobs, name);
    if (job.spec.suspend) await this.jobs.setSuspended(name, false, suspensionOf(job) && null);
    if (catchUp) await this.catchUpSuspension(job, options);
    return job.spec.suspend === true;
  }

  async close(): Promise<void> {
    this.jobs.close();
    await this.options.archive?.close();
  }

  private async requestCatchUp(name: string, ask: Request, options: RepairOptions): Promise<TakenRequest> {
    const { request } = await this.request(name, ask, options);
    if (options.wait) await this.awaitRepairs(name, options, options.alone ? undefined : followerFinder(this.jobs));
    return request;
  }

  /** From the top down, so that no job gets a new run to follow after its own have been dropped. */
  private async cancelRequests(name: string, { force, ...options }: Options<"cancel">): Promise<TakenRequest> {
    const { job, request } = await this.request(name, { action: "CancelRequests", force }, options);
    const ask: Request = { action: "CancelRequests", following: true, force };
    await downTheChain(
      job,
      followerFinder(this.jobs),
      async ({ metadata }) => (await this.request(metadata.name, ask, { signal: options.signal })).job,
    );
    return request;
  }

  private async replayOf(job: ScheduledJob, runId: string, { resume }: ReplayOptions): Promise<Request> {
    const isListed = findOwed(job, runId) !== undefined;
    const archived = isListed ? undefined : await this.archivedRun(job, runId);
    if (!archived)
      return { action: "Replay", runId: isListed ? runId : findRun(job, runId).id, resume: resume || undefined };
    const { count = 1, scheduledAt, through, args } = archived;
    if (count > 1)
      throw new Error(`${runId} stands for ${count} occurrences. Use backfill --from ${scheduledAt} --to ${through}.`);
    const checkpoint = resume ? archived.checkpoint : undefined;
    return { action: "ReplayArchived", runId, scheduledAt, args: checkpoint ? { ...args } : args, checkpoint };
  }

  /** Undefined too for a run that status still has. */
  private async archivedRun({ metadata, status }: ScheduledJob, runId: string): Promise<Run | undefined> {
    if (runsOf(status).some(({ id }) => id === runId)) return undefined;
    return (
      await this.options.archive?.runs({ namespace: this.jobs.namespace, jobs: [metadata.name], runId, limit: 1 })
    )?.[0]?.run;
  }

  private async request(
    name: string,
    ask: Request,
    { wait, signal, onProgress, alone, force }: RepairOptions,
    assertStillMeant?: (job: ScheduledJob) => void,
  ): Promise<Answer> {
    const waiting = { jobs: this.jobs, clock: this.clock, signal };
    const report = (progress: Progress): void => {
      const { job, request, outage } = progress;
      const waitsFor = request.runId ? undefined : openRun(job.status)?.id;
      onProgress?.({ request, run: runOf(progress), waitsFor, outage });
    };
    const more = { alone: alone || undefined, ignoresAbove: force || undefined, onBehalfOf: this.options.onBehalfOf };
    const place = (): Promise<Answer> => submit(waiting, name, { ...ask, ...more }, undefined, assertStillMeant);
    const isCancel = ask.action.startsWith("Cancel");
    const answer = await (isCancel ? place() : this.inTurn(name, place));
    if (wait) return awaitEnd(waiting, answer, report);
    report(answer);
    return answer;
  }

  private inTurn(name: string, place: () => Promise<Answer>): Promise<Answer> {
    const turn = (this.lines.get(name) ?? Promise.resolve()).then(place, place);
    this.lines.set(name, turn);
    return turn.finally(() => this.lines.get(name) === turn && this.lines.delete(name));
  }

  /** A copy, since under `dev` and in tests the job is the stored one itself. */
  private async describe(jobs: ScheduledJob[]): Promise<JobInfo[]> {
    const summaries = await summariseAll(this.jobs, jobs, this.clock.now());
    return structuredClone(summaries.map((summary, index) => ({ ...summary, spec: jobs[index]!.spec })));
  }
}

/** The runs of one job, which with an archive may have been deleted. */
export async function historyOf(
  jobs: Jobs,
  name: string,
  archive: Archive | undefined,
  options: HistoryOptions,
): Promise<FoundRun[]> {
  const job = await jobs.read(name);
  const found = await findRuns({ namespace: jobs.namespace, jobs: job ? [job] : [], names: [name] }, archive, options);
  const isKnown = job ?? found[0] ?? (await archive?.runs({ namespace: jobs.namespace, jobs: [name], limit: 1 }))?.[0];
  // `findJob` throws the error for an unknown job, which suggests a similar name.
  if (!isKnown) await findJob(jobs, name);
  return found;
}

function assertUnrepaired(job: ScheduledJob, runId: string): void {
  const run = runsOf(job.status).find(({ id }) => id === runId);
  const owed = findOwed(job, runId);
  const time = run ? firstOf(run) : owed && firstOf(owed);
  if (run?.repairedBy) throw new Error(`${runId} has been repaired already, by ${run.repairedBy}.`);
  const isRequested = openRequests(job.status).some(({ retryOf }) => retryOf === runId);
  if (isRequested || (time !== undefined && isBeingReplayed(job, time)))
    throw new Error(`${runId} is being replayed already.`);
  const repair = run
    ? undefined
    : job.status.requests?.find(({ retryOf, succeeded }) => retryOf === runId && succeeded);
  if (repair) throw new Error(`${runId} has been repaired already, by ${repair.runId}.`);
}

function resultOf(answer: Answer, { wait }: WaitOptions): JobRun | undefined {
  const { job, request } = answer;
  const jobName = job.metadata.name;
  const run = runOf(answer);
  if (run || !wait) return run && { ...structuredClone(run), jobName };
  if (!request.runId) throw new Error("The request was cancelled before its run started.");
  // A small historyLimit can drop the run before it is seen to end.
  const trigger = request.action === "Replay" ? "Replay" : "Manual";
  return {
    id: request.runId,
    jobName,
    trigger,
    scheduledAt: request.takenAt,
    status: request.succeeded ? "Succeeded" : "Failed",
  };
}

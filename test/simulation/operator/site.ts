// What an operator works on: jobs whose handlers fail now and then, and a scheduler that crashes, is down for days and loses calls.
import { REQUEST_ANNOTATION } from "../../../src/api/names.js";
import { encodeRequest, requestId, type Request } from "../../../src/api/request.js";
import type { ScheduledJob, TakenRequest } from "../../../src/api/scheduled-job.js";
import { PermanentError } from "../../../src/handlers/permanent-error.js";
import { DAY, HOUR, MINUTE, SECOND } from "../../../src/schedule/duration.js";
import { formatInstant } from "../../../src/schedule/instant.js";
import { createWorld } from "../../support/world.js";
import type { OperatorHappening } from "../happenings.js";
import { ObservedWorld } from "../observed-world.js";
import { Random } from "../random.js";
import { OPERATOR_CHECKS } from "./checks.js";

/** The clocks change in America two weeks later, and in Europe after four. */
const START = "2027-02-28T12:34:56.789Z";
const MAX_DOWNTIME_MS = 3 * DAY;

export abstract class Site extends ObservedWorld<OperatorHappening> {
  readonly random: Random;
  readonly world = createWorld(START);
  /** While it is set, no handler fails and no fault begins. */
  isCalm = false;
  /** The chance that an attempt fails. An outage of what the handlers call raises it. */
  failureRate = 0.1;
  private replica: ReturnType<Site["world"]["startSolo"]> | undefined;
  private requestsMade = 0;
  private disturbedAt = -Infinity;
  /** By request id: what to tell the book in the write that takes the request. */
  private readonly whenTaken = new Map<string, (answer: TakenRequest, before: ScheduledJob) => void>();

  constructor(seed: number, log?: (line: string) => void) {
    super(log);
    this.random = new Random(seed);
    this.watch();
  }

  /** The checks that hold at every moment. */
  protected abstract check(): void;

  /** Sees each version of a job. `taken` is to be called if that version takes a request. */
  protected abstract stored(job: ScheduledJob, taken?: () => void): void;

  /** Call once the jobs have been added. */
  protected open(): void {
    this.start();
    this.planFault();
  }

  get now(): number {
    return this.world.clock.now();
  }

  job(name: string): ScheduledJob {
    return this.world.store.get(name)!;
  }

  /** Whether the scheduler is running and reaches the API server, and no fault has met it for this long. */
  isCalmFor(ms: number): boolean {
    return this.replica !== undefined && !this.replica.cutOff && this.now - this.disturbedAt >= ms;
  }

  /** Lets time pass, and then checks. */
  async pass(ms: number): Promise<void> {
    await this.world.clock.advance(ms, () => new Promise(setImmediate));
    this.check();
  }

  /** Gives false if `isOver` has not come true in a time that no backlog needs. */
  async passUntil(isOver: () => boolean, stepMs = 2 * HOUR): Promise<boolean> {
    const giveUpAt = this.now + 60 * DAY;
    await this.pass(0);
    while (!isOver() && this.now < giveUpAt) await this.pass(stepMs);
    return isOver();
  }

  /** Places a request, and waits through any downtime until it is taken. */
  async ask(
    name: string,
    request: Request,
    taken?: (answer: TakenRequest, before: ScheduledJob) => void,
  ): Promise<TakenRequest | undefined> {
    const annotation = encodeRequest(request, String(++this.requestsMade));
    let answer: TakenRequest | undefined;
    this.whenTaken.set(requestId(annotation), (given, before) => {
      answer = given;
      this.trace(name, `answers ${given.status} ${given.total ?? ""} ${given.message ?? ""}`);
      if (given.status !== "Refused") taken?.(given, before);
    });
    this.trace("operator", `asks ${name} for ${annotation}`);
    this.world.store.patch(name, { annotations: { [REQUEST_ANNOTATION]: annotation } });
    if (!(await this.passUntil(() => answer !== undefined, 30 * MINUTE)))
      this.violate(OPERATOR_CHECKS.answer, annotation);
    return answer;
  }

  edit(name: string, spec: object): void {
    this.trace("operator", `edits ${name}: ${JSON.stringify(spec)}`);
    this.world.edit(spec, name);
  }

  /** Ends the faults, and waits until the last has run its course. */
  async calm(): Promise<void> {
    this.isCalm = true;
    await this.passUntil(() => this.isCalmFor(0));
  }

  private watch(): void {
    const latest = new Map<string, ScheduledJob>();
    const changed = (job: ScheduledJob): void => {
      const { name } = job.metadata;
      const before = latest.get(name);
      latest.set(name, job);
      if (this.log && job.status !== before?.status) this.trace(name, showStatus(job));
      const isTaken = job.status.lastRequest !== before?.status.lastRequest;
      const answer = isTaken ? job.status.requests?.find(({ id }) => id === job.status.lastRequest) : undefined;
      this.stored(job, answer && (() => this.whenTaken.get(answer.id)?.(answer, before!)));
    };
    this.world.store.watch({ replaced() {}, changed, deleted() {} });
  }

  private start(): void {
    this.disturbedAt = this.now;
    this.replica = this.world.startSolo({ intercept: (method, call) => this.unreliably(method, call) });
  }

  private async unreliably(method: string, call: () => Promise<unknown>): Promise<unknown> {
    if (this.isCalm || method !== "store.writeStatus" || !this.random.chance(0.04)) return call();
    const fault = this.random.pick([
      "write lost",
      "answer lost",
      "crash before a write",
      "crash after a write",
    ] as const);
    this.note(fault);
    this.disturbedAt = this.now;
    if (fault === "answer lost" || fault === "crash after a write") await call();
    if (fault.startsWith("crash")) this.crash(this.random.spread(SECOND, MINUTE));
    throw new Error("injected");
  }

  private planFault(): void {
    const { random, world } = this;
    world.clock.after(random.between(HOUR, 6 * DAY), () => {
      const { replica } = this;
      if (this.isCalm) return;
      this.planFault();
      if (!replica) return;
      if (random.chance(0.7)) {
        this.note("downtime");
        return this.crash(random.spread(MINUTE, MAX_DOWNTIME_MS));
      }
      this.note("scheduler cut off");
      replica.cutOff = true;
      world.clock.after(random.spread(SECOND, 5 * MINUTE), () => {
        replica.cutOff = false;
        this.disturbedAt = this.now;
      });
    });
  }

  private crash(downMs: number): void {
    if (!this.replica) return;
    this.trace("world", `the scheduler is down until ${formatInstant(this.now + downMs)}`);
    this.replica.kill();
    this.replica = undefined;
    this.world.clock.after(downMs, () => this.start());
  }

  /** What every handler does: it takes a while, may or may not heed its signal, and fails now and then. */
  protected async work({ scheduledAt, signal }, sleep): Promise<void> {
    const { random } = this;
    const heedsSignal = random.chance(0.5);
    const aborted = new Promise((resolve) => heedsSignal && signal.addEventListener("abort", resolve));
    await Promise.race([sleep(`${random.spread(1, 90)}m`), aborted]);
    if (signal.aborted && heedsSignal) throw signal.reason;
    if (!this.isCalm && random.chance(this.failureRate)) {
      const message = `failed for ${formatInstant(+scheduledAt)}`;
      throw random.chance(0.3) ? new PermanentError(message) : new Error(message);
    }
  }

  protected declines(): boolean {
    return !this.isCalm && this.random.chance(0.05);
  }
}

function showStatus({
  status: { lastRun, attempt, cursor, chainCursor, backlog, unrepaired = [], owed = [] },
}: ScheduledJob): string {
  const short = (time: string): string => time.slice(5, 13);
  return [
    lastRun && `${lastRun.id} ${lastRun.status}`,
    attempt?.stopping,
    cursor && `cursor=${short((chainCursor ?? cursor).through)}${chainCursor?.mayHaveGap ? "?" : ""}`,
    cursor?.paused,
    backlog && `backlog=${backlog.map(({ next, last }) => `${short(next)}..${short(last)}`)}`,
    ...[...unrepaired, ...owed].map(
      ({ reason, scheduledAt, count = 1, date, untilNextSuccess, awaits }) =>
        `[${reason}${untilNextSuccess ? "?" : ""} ${short(scheduledAt)} x${count} ${date}${awaits ? ` awaits ${awaits}` : ""}]`,
    ),
  ]
    .filter(Boolean)
    .join(" ");
}

import type { Logger } from "pino";
import { backoffMs, within, type Cancel, type Clock } from "../../lib/clock.js";
import { stackOf } from "../../lib/error-text.js";
import type { FailureLog } from "../../lib/failure-log.js";
import { hasEnded, isDeleted, type Run, type ScheduledJob } from "../../api/scheduled-job.js";
import type { Delivery } from "../../rules/facts.js";
import { forLog, inLog } from "../announcer.js";
import type { DurableListener, RunChange, Recorded } from "../ports.js";

/** Well within the default grace, so that one call that hangs leaves time for those behind it. */
const CALL_TIMEOUT_MS = 15_000;
/** Time for the replica that recorded a run to tell of it and say so, before the leader does. */
const INHERIT_AFTER_MS = CALL_TIMEOUT_MS + 5000;
const FIRST_RETRY_MS = 1000;
const LONGEST_RETRY_MS = 60_000;
/** Changes short of an end are not stored, and must not fill the heap behind a listener that is slow. */
const MAX_CHANGES = 100;

/** What one listener is to hear of one job. */
interface Channel {
  listener: DurableListener;
  /** The first may be under way. */
  queue: RunChange[];
  /** The keys of the runs that it has been given, for as long as the outbox has them. */
  delivered: Set<string>;
  isCalling: boolean;
  failures: number;
  cancelRetry?: Cancel;
}

interface Route {
  channels: Channel[];
  deliveredSince?: number;
  cancelInheriting?: Cancel;
}

/** Delivers each job's outbox. The replica that records the end of a run tells of it, and the leader takes what is left. */
export class OutboxDelivery {
  private readonly routes = new Map<string, Route>();
  private readonly listeners: DurableListener[];
  private calls = 0;
  private isStopped = false;

  constructor(
    private readonly ports: { durableListeners?: DurableListener[]; clock: Clock; log: Logger },
    private readonly on: {
      changed(uid: string): void;
      current(uid: string): ScheduledJob | undefined;
      logFailure: FailureLog;
    },
  ) {
    this.listeners = ports.durableListeners ?? [];
  }

  /** A listener that waits to be tried again does not count. */
  get isIdle(): boolean {
    return this.calls === 0;
  }

  /** Whether it has something of the job to tell, or to acknowledge. */
  isBusyWith({ metadata }: ScheduledJob): boolean {
    return this.routes.has(metadata.uid);
  }

  deliveryOf({ metadata }: ScheduledJob): Delivery | undefined {
    if (this.listeners.length === 0) return undefined;
    const { channels = [], deliveredSince } = this.routes.get(metadata.uid) ?? {};
    return {
      listeners: this.listeners.map(({ name }) => name),
      isDelivered: (name, run) =>
        channels.some(({ listener, delivered }) => listener.name === name && delivered.has(fingerprintOf(run))),
      deliveredSince,
    };
  }

  /** Call with each write of this replica, once it is stored. */
  recorded({ job, runs }: Recorded): void {
    if (runs.length > 0) this.take(job, runs);
  }

  /** Queues these changes behind all else that the outbox has. */
  private take(job: ScheduledJob, runs: Run[]): void {
    if (this.listeners.length === 0 || this.isStopped) return;
    for (const channel of this.routeOf(job).channels) {
      const queued = new Set(channel.queue.map(({ run }) => fingerprintOf(run)));
      const waiting = unheard(job, channel).filter((run) => !queued.has(fingerprintOf(run)));
      const isOwn = (run: Run): boolean => runs.some((each) => fingerprintOf(each) === fingerprintOf(run));
      const wantsChanges = channel.listener.wantsChanges && channel.failures === 0;
      const own = runs.flatMap((run) =>
        hasEnded(run) ? waiting.filter((each) => fingerprintOf(each) === fingerprintOf(run)) : wantsChanges ? run : [],
      );
      // What another replica left goes first, to keep the order.
      if (own.length > 0 || runs.length === 0 || waiting.some((run) => run.foldedSince))
        this.enqueue(job, channel, [...waiting.filter((run) => !isOwn(run)), ...own]);
    }
  }

  /** Call with each version of a job. It lets go of what the outbox no longer has. */
  track(job: ScheduledJob, leads: boolean): void {
    const { uid } = job.metadata;
    if (!this.routes.has(uid) && !(leads && job.status.outbox && this.listeners.length > 0)) return;
    const route = this.routeOf(job);
    let isLeftOver = false;
    for (const channel of route.channels) {
      const stored = new Set(entriesFor(job, channel).map(fingerprintOf));
      channel.delivered = new Set([...channel.delivered].filter((key) => stored.has(key)));
      channel.queue = channel.queue.filter(
        ({ run }, at) => (at === 0 && channel.isCalling) || !hasEnded(run) || stored.has(fingerprintOf(run)),
      );
      isLeftOver ||=
        leads &&
        stored.size > channel.delivered.size + channel.queue.filter(({ run }) => stored.has(fingerprintOf(run))).length;
    }
    if (route.channels.every(({ delivered }) => delivered.size === 0)) route.deliveredSince = undefined;
    if (isLeftOver) route.cancelInheriting ??= this.ports.clock.after(INHERIT_AFTER_MS, () => this.inherit(uid, route));
    else if (route.channels.every(({ queue, delivered }) => queue.length + delivered.size === 0)) this.forget(uid);
  }

  forget(uid: string): void {
    const route = this.routes.get(uid);
    route?.cancelInheriting?.();
    for (const channel of route?.channels ?? []) channel.cancelRetry?.();
    this.routes.delete(uid);
  }

  /** For a shutdown. A deleted job's outbox is stored nowhere, so it does not wait out its backoff. */
  hurry(): void {
    for (const [uid, route] of this.routes) {
      const job = this.on.current(uid);
      if (!job || !isDeleted(job)) continue;
      for (const channel of route.channels) {
        channel.cancelRetry?.();
        channel.cancelRetry = undefined;
      }
      this.take(job, []);
    }
  }

  /** What is left stays in status, for the next leader. Where there is no status, the log has it. */
  stop(): void {
    this.isStopped = true;
    for (const [uid, { channels }] of this.routes) {
      const job = this.on.current(uid);
      for (const channel of job && isDeleted(job) ? channels : []) {
        for (const run of unheard(job!, channel)) {
          const about = { ...inLog(job!), runId: run.id, listener: channel.listener.name, run: forLog(run) };
          this.ports.log.error(about, "a deleted job's run was not delivered, and is lost unless a standby has it");
        }
      }
      this.forget(uid);
    }
  }

  private inherit(uid: string, route: Route): void {
    route.cancelInheriting = undefined;
    const job = this.on.current(uid);
    if (job) this.take(job, []);
  }

  private routeOf({ metadata }: ScheduledJob): Route {
    const open = (listener: DurableListener): Channel => ({
      listener,
      queue: [],
      delivered: new Set(),
      isCalling: false,
      failures: 0,
    });
    const route = this.routes.get(metadata.uid) ?? { channels: this.listeners.map(open) };
    this.routes.set(metadata.uid, route);
    return route;
  }

  private enqueue(job: ScheduledJob, channel: Channel, runs: Run[]): void {
    const specOf = (run: Run): RunChange["spec"] =>
      job.status.specs?.find(({ generation }) => generation === run.generation);
    // Without its status, of which a long queue would otherwise keep a hundred versions.
    const about = { ...job, status: {} };
    const room = MAX_CHANGES - channel.queue.filter(({ run }) => !hasEnded(run)).length;
    const added = runs
      .filter((run) => room > 0 || hasEnded(run))
      .map((run) => ({ job: about, run, spec: specOf(run) }));
    // A fold takes the place of the oldest.
    channel.queue.splice(Number(channel.isCalling), 0, ...added.filter(({ run }) => run.foldedSince));
    channel.queue.push(...added.filter(({ run }) => !run.foldedSince));
    if (!channel.isCalling && !channel.cancelRetry && channel.queue.length > 0)
      void this.deliver(job.metadata.uid, channel);
  }

  private async deliver(uid: string, channel: Channel): Promise<void> {
    const { clock } = this.ports;
    channel.isCalling = true;
    this.calls++;
    for (let change = channel.queue[0]; change && !this.isStopped; change = channel.queue[0]) {
      const wasDelivered = await this.call(channel, change);
      if (!hasEnded(change.run)) {
        channel.queue.shift();
      } else if (wasDelivered) {
        channel.queue.shift();
        channel.delivered.add(fingerprintOf(change.run));
        channel.failures = 0;
        const route = this.routes.get(uid);
        if (route) route.deliveredSince ??= clock.now();
        this.on.changed(uid);
      } else {
        channel.queue = channel.queue.filter(({ run }) => hasEnded(run));
        const again = (): void => ((channel.cancelRetry = undefined), void this.deliver(uid, channel));
        if (!this.isStopped)
          channel.cancelRetry = clock.after(backoffMs(++channel.failures, FIRST_RETRY_MS, LONGEST_RETRY_MS), again);
        break;
      }
    }
    channel.isCalling = false;
    this.calls--;
    this.on.changed(uid);
  }

  private async call({ listener, failures }: Channel, change: RunChange): Promise<boolean> {
    const about = { ...inLog(change.job), runId: change.run.id };
    try {
      // Not in the middle of the engine's own step.
      const call = Promise.resolve().then(() => listener.deliver(change));
      if (await within(this.ports.clock, CALL_TIMEOUT_MS, call)) return true;
      this.on.logFailure(`${listener.name} timed out`, "It took over 15s.", about);
    } catch (error) {
      this.on.logFailure(`${listener.name} failed`, error, {
        ...about,
        stack: failures === 0 ? stackOf(error) : undefined,
      });
    }
    return false;
  }
}

function entriesFor({ status: { outbox = [] } }: ScheduledJob, { listener }: Channel): Run[] {
  return outbox.filter(({ unheardBy }) => unheardBy.includes(listener.name)).map(({ run }) => run);
}

function unheard(job: ScheduledJob, channel: Channel): Run[] {
  return entriesFor(job, channel).filter((run) => !channel.delivered.has(fingerprintOf(run)));
}

/** A stretch of occurrences can have the id of a run. */
function fingerprintOf({ id, status, finishedAt, count }: Run): string {
  return `${id} ${status} ${finishedAt} ${count}`;
}

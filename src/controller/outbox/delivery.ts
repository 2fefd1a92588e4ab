// Delivers each job's `status.outbox` to the listeners that must get every run that ends: `onRun` and the archive.
// The replica that records the end of a run delivers it, and the leader takes over what that replica leaves.
//
// What must always hold: a run counts as delivered only after the listener's call has returned, and each listener
// gets the runs of one job in order. A listener that is down holds up no other listener, and no job.
import type { Logger } from "pino";
import { hasEnded, isDeleted, type Run, type ScheduledJob } from "../../api/scheduled-job.js";
import { within, type Cancel, type Clock } from "../../lib/clock.js";
import { stackOf } from "../../lib/error-text.js";
import type { Facts } from "../../rules/facts.js";
import { forLog, inLog } from "../announcer.js";
import type { Feature, Host, PendingWork } from "../feature.js";
import type { DurableListener, Recorded, RunChange } from "../ports.js";
import { WorkQueue } from "../work-queue.js";
import { Channel } from "./channel.js";

/** Well within the default grace, so that one call that hangs leaves time for the calls behind it. */
const CALL_TIMEOUT_MS = 15_000;
/** The time that the replica which recorded a run gets to deliver it and to store that, before the leader steps in. */
const TAKE_OVER_AFTER_MS = CALL_TIMEOUT_MS + 5000;
const BACKOFF = { firstMs: 1000, longestMs: 60_000 };
/** No delivery waits for another, so they all have the same place in the work queue. */
const ANY_PLACE = { group: "", rank: 0 };

/** The deliveries of one job. It exists only while there is something to deliver or to acknowledge. */
interface Route {
  /** One for each listener. */
  channels: Channel[];
  /** Since when a delivery has waited for the status write that acknowledges it. */
  deliveredSince?: number;
  cancelTakeOver?: Cancel;
}

export class OutboxDelivery implements Feature {
  /** By UID. */
  private readonly routes = new Map<string, Route>();
  /** By their keys in the work queue. */
  private readonly channels = new Map<string, Channel>();
  private readonly listeners: DurableListener[];
  private readonly queue: WorkQueue;
  private isStopped = false;

  constructor(
    private readonly ports: { durableListeners?: DurableListener[]; clock: Clock; log: Logger },
    private readonly host: Host,
  ) {
    this.listeners = ports.durableListeners ?? [];
    this.queue = new WorkQueue(
      ports.clock,
      { atOnce: Infinity, backoff: BACKOFF },
      { work: (key) => this.deliverNext(key), wake: (key) => this.afterTurn(key) },
    );
  }

  /** Lets go of what the outbox no longer has, and notices what another replica has left in it. */
  track(job: ScheduledJob): void {
    const { uid } = job.metadata;
    const isLeading = this.host.leadingSince(job) !== undefined;
    if (!this.routes.has(uid) && !(isLeading && job.status.outbox && this.listeners.length > 0)) return;
    const route = this.routeOf(job);
    const { channels } = route;
    for (const channel of channels) channel.dropAcknowledged(job);
    if (!channels.some((channel) => channel.hasDelivered)) route.deliveredSince = undefined;
    if (isLeading && channels.some((channel) => channel.unqueued(job).length > 0)) {
      route.cancelTakeOver ??= this.ports.clock.after(TAKE_OVER_AFTER_MS, () => this.takeOver(uid, route));
    } else if (channels.every((channel) => !channel.next && !channel.hasDelivered)) {
      this.forget(uid);
    }
  }

  hasWorkFor({ metadata }: ScheduledJob): boolean {
    return this.routes.has(metadata.uid);
  }

  observe({ metadata }: ScheduledJob, facts: Facts): void {
    if (this.listeners.length === 0) return;
    const { channels = [], deliveredSince } = this.routes.get(metadata.uid) ?? {};
    const isDelivered = (name: string, run: Run): boolean =>
      channels.some((channel) => channel.listener.name === name && channel.isDelivered(run));
    facts.delivery = { listeners: this.listeners.map(({ name }) => name), isDelivered, deliveredSince };
  }

  recorded({ job, runs }: Recorded): void {
    if (runs.length === 0 || this.listeners.length === 0 || this.isStopped) return;
    for (const channel of this.routeOf(job).channels) {
      channel.addRecorded(job, runs);
      this.askForTurn(channel);
    }
  }

  forget(uid: string): void {
    const route = this.routes.get(uid);
    route?.cancelTakeOver?.();
    for (const { key } of route?.channels ?? []) {
      this.queue.forget(key);
      this.channels.delete(key);
    }
    this.routes.delete(uid);
  }

  /** A listener that waits to be tried again does not count. */
  pending(): PendingWork | undefined {
    return this.queue.size > 0 ? "deliveries" : undefined;
  }

  /** Whether a listener has yet to get something of the job from this replica. */
  isDelivering(uid: string): boolean {
    return this.routes.get(uid)?.channels.some((channel) => channel.next) ?? false;
  }

  /** For a shutdown. A deleted job's outbox is stored nowhere, so its deliveries do not wait out their backoff. */
  hurry(): void {
    for (const [uid, route] of this.routes) {
      const job = this.host.cache.get(uid);
      if (!job || !isDeleted(job)) continue;
      for (const { key } of route.channels) this.queue.forget(key);
      this.deliverAll(job);
    }
  }

  /** What is left stays in status, for the next leader. A deleted job has no status, so its runs go to the log. */
  stop(): void {
    this.isStopped = true;
    this.queue.stop();
    for (const [uid, { channels }] of this.routes) {
      const job = this.host.cache.get(uid);
      if (job && isDeleted(job)) channels.forEach((channel) => this.logLost(job, channel));
      this.forget(uid);
    }
  }

  private logLost(job: ScheduledJob, channel: Channel): void {
    for (const run of channel.undelivered(job)) {
      const about = { ...inLog(job), runId: run.id, listener: channel.listener.name, run: forLog(run) };
      this.ports.log.error(about, "a deleted job's run was not delivered, and is lost unless a standby has it");
    }
  }

  private routeOf({ metadata: { uid } }: ScheduledJob): Route {
    const known = this.routes.get(uid);
    if (known) return known;
    const route = { channels: this.listeners.map((listener) => new Channel(uid, listener)) };
    this.routes.set(uid, route);
    for (const channel of route.channels) this.channels.set(channel.key, channel);
    return route;
  }

  private takeOver(uid: string, route: Route): void {
    route.cancelTakeOver = undefined;
    const job = this.host.cache.get(uid);
    if (job) this.deliverAll(job);
  }

  private deliverAll(job: ScheduledJob): void {
    if (this.isStopped) return;
    for (const channel of this.routeOf(job).channels) {
      channel.addAll(job);
      this.askForTurn(channel);
    }
  }

  private askForTurn(channel: Channel): void {
    if (channel.next) this.queue.add(channel.key, ANY_PLACE);
  }

  /** One turn of a channel. It rejects, so that the channel backs off, if a run that has ended was not delivered. */
  private async deliverNext(key: string): Promise<void> {
    const channel = this.channels.get(key);
    const change = channel?.beginCall();
    if (!channel || !change) return;
    const wasDelivered = await this.call(channel, change);
    channel.endCall(wasDelivered);
    if (!hasEnded(change.run)) return;
    // Also after a failure, since the run may have left the outbox during the call, and must then not be tried again.
    this.host.wake(channel.uid);
    if (!wasDelivered) throw new Error("The run was not delivered.");
    const route = this.routes.get(channel.uid);
    if (route) route.deliveredSince ??= this.ports.clock.now();
  }

  private afterTurn(key: string): void {
    const channel = this.channels.get(key);
    if (channel) this.askForTurn(channel);
    else this.queue.forget(key);
    // With nothing left to deliver, the job's next pass can let go of its route.
    if (channel && !channel.next) this.host.wake(channel.uid);
    else this.host.notifyWaiters();
  }

  private async call({ listener, isFailing }: Channel, change: RunChange): Promise<boolean> {
    const about = { ...inLog(change.job), runId: change.run.id };
    try {
      // In a later microtask, so that the app's code never runs in the middle of a step of the controller.
      const call = Promise.resolve().then(() => listener.deliver(change));
      if (await within(this.ports.clock, CALL_TIMEOUT_MS, call)) return true;
      this.host.logFailure(`${listener.name} timed out`, "It took over 15s.", about);
    } catch (error) {
      this.host.logFailure(`${listener.name} failed`, error, {
        ...about,
        stack: isFailing ? undefined : stackOf(error),
      });
    }
    return false;
  }
}

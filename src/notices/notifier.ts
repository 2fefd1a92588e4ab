// Sends the messages that each job's `status.notice` calls for. It is a feature of the controller, which has it only where
// notices are set up. Each destination has a line of its own, so that one that is down holds up no other.
//
// What must always hold: a message counts as sent only after its destination has taken it.
import type { Feature, Host, PendingWork } from "../controller/feature.js";
import { backoffMs, type Cancel, type Clock } from "../lib/clock.js";
import { isDeleted, type Notice, type ScheduledJob } from "../api/scheduled-job.js";
import type { Facts, Notices } from "../rules/facts.js";
import { afterSending, isWell, nextMessage, troubleOf, type Message } from "../rules/notice.js";
import { HOUR, MINUTE, SECOND } from "../schedule/duration.js";

/** A job becomes overdue, or has been well for long enough, with no change that would wake it. So all are looked at. */
const LOOK_EVERY_MS = 10 * SECOND;
/** A new leader waits this long with a notice from before its time, so that the last leader can store what it has sent. */
const INHERIT_AFTER_MS = 20 * SECOND;
/** Jobs that go wrong together share a message. It is sent after a quiet time with no new one, or at the longest. */
const GATHER_MS = { quiet: 5 * SECOND, longest: 30 * SECOND };
const SENDS_AT_ONCE = 4;

export type OutgoingMessage = Message & { job: ScheduledJob; notice: Notice };

/** A chat or a webhook. */
export interface Destination {
  name: string;
  /** Whether it takes the notices of many jobs in one message. */
  gathers: boolean;
  wants(job: ScheduledJob): boolean;
  /** Settles within seconds. A rejection may have `retryAfterMs`. */
  send(messages: OutgoingMessage[]): Promise<void>;
}

/** What one replica knows of a job's notice beyond status. */
interface Memory {
  wellSince: number | undefined;
  /** The messages that this replica has sent, each as its destination's name and its id. */
  sent: Set<string>;
}

export class Notifier implements Feature {
  private readonly outlets: Outlet[];
  /** By UID, for the jobs that have a notice. */
  private readonly memories = new Map<string, Memory>();
  private cancelLook: Cancel;

  constructor(
    destinations: Destination[],
    private readonly clock: Clock,
    private readonly host: Host,
  ) {
    this.outlets = destinations.map(
      (destination) =>
        new Outlet(destination, clock, ({ id, job }, wasSent) => {
          if (wasSent) this.memories.get(job.metadata.uid)?.sent.add(`${destination.name} ${id}`);
          host.wake(job.metadata.uid);
        }),
    );
    this.cancelLook = clock.after(LOOK_EVERY_MS, () => this.look());
  }

  observe(job: ScheduledJob, facts: Facts): void {
    if (this.host.isOurs(job)) facts.notices = this.noticesOf(job);
  }

  pending(): PendingWork | undefined {
    return this.outlets.some(({ sending }) => sending.size > 0) ? "deliveries" : undefined;
  }

  /** By destination, how many jobs have a message that has yet to be sent there. */
  backlog(): [string, number][] {
    return this.outlets.map(({ destination, waiting, sending }) => [destination.name, waiting.size + sending.size]);
  }

  private noticesOf(job: ScheduledJob): Notices {
    const memory = this.memories.get(job.metadata.uid);
    return {
      destinations: this.outlets.flatMap(({ destination }) => (destination.wants(job) ? destination.name : [])),
      wellSince: memory?.wellSince,
      wasSent: (name, id) => memory?.sent.has(`${name} ${id}`) ?? false,
    };
  }

  /** Whether this replica has sent something that status does not say yet. */
  hasWorkFor(job: ScheduledJob): boolean {
    const { notice } = job.status;
    const hasSent = this.memories.get(job.metadata.uid)?.sent.size;
    return notice && hasSent ? afterSending(job, notice, this.noticesOf(job)) !== notice : false;
  }

  /** Puts the job's next message, if it has one, in the line of each destination. */
  track(job: ScheduledJob): void {
    const { uid } = job.metadata;
    const stored = job.status.notice;
    if (!stored || isDeleted(job) || job.spec.suspend) return this.forget(uid);
    const now = this.clock.now();
    const memory = this.memories.get(uid) ?? { wellSince: undefined, sent: new Set() };
    this.memories.set(uid, memory);
    memory.wellSince = isWell(job, now) ? (memory.wellSince ?? now) : undefined;

    const leadingSince = this.host.leadingSince(job) ?? Infinity;
    const maySend =
      Date.parse(stored.recoveredAt ?? stored.since) >= leadingSince || now >= leadingSince + INHERIT_AFTER_MS;
    const notice = maySend ? afterSending(job, stored, this.noticesOf(job)) : undefined;
    for (const outlet of this.outlets) {
      const message = notice && outlet.destination.wants(job) && nextMessage(job, notice, outlet.destination.name);
      outlet.set(uid, message ? { ...message, job, notice } : undefined);
    }
  }

  stop(): void {
    this.cancelLook();
    for (const outlet of this.outlets) outlet.stop();
  }

  forget(uid: string): void {
    if (!this.memories.delete(uid)) return;
    for (const outlet of this.outlets) outlet.set(uid, undefined);
  }

  private look(): void {
    this.cancelLook = this.clock.after(LOOK_EVERY_MS, () => this.look());
    const now = this.clock.now();
    const lacksNotice = (job: ScheduledJob): boolean =>
      this.host.leadingSince(job) !== undefined &&
      this.outlets.some(({ destination }) => destination.wants(job)) &&
      troubleOf(job, now) !== undefined;
    for (const job of this.host.jobs()) if (job.status.notice ?? lacksNotice(job)) this.host.wake(job.metadata.uid);
  }
}

/** The line of one destination. A job has at most one message in it, so that its recovery follows its problem. */
class Outlet {
  readonly waiting = new Map<string, OutgoingMessage>();
  readonly sending = new Set<string>();
  private failures = 0;
  /** On the monotonic clock. */
  private pausedUntil = -Infinity;
  private gathering: { since: number; latest: number } | undefined;
  private cancelTurn: Cancel | undefined;
  private isStopped = false;

  constructor(
    readonly destination: Destination,
    private readonly clock: Clock,
    /** Wakes the message's job. If the message was not taken, that puts it in line again, at the back. */
    private readonly answered: (outgoing: OutgoingMessage, wasSent: boolean) => void,
  ) {}

  set(uid: string, outgoing: OutgoingMessage | undefined): void {
    if (this.sending.has(uid)) return;
    if (!outgoing) return void this.waiting.delete(uid);
    const now = this.clock.monotonic();
    if (this.waiting.size === 0) this.gathering = undefined;
    if (!this.waiting.has(uid)) this.gathering = { since: this.gathering?.since ?? now, latest: now };
    this.waiting.set(uid, outgoing);
    this.awaitTurn();
  }

  stop(): void {
    this.isStopped = true;
    this.cancelTurn?.();
  }

  private dueAt(): number {
    const { since, latest } = this.gathering!;
    const gatheredAt = Math.min(latest + GATHER_MS.quiet, since + GATHER_MS.longest);
    return Math.max(this.pausedUntil, this.destination.gathers ? gatheredAt : -Infinity);
  }

  private awaitTurn(): void {
    const atOnce = this.destination.gathers || this.failures > 0 ? 1 : SENDS_AT_ONCE;
    if (this.cancelTurn || this.isStopped || this.waiting.size === 0 || this.sending.size >= atOnce) return;
    this.cancelTurn = this.clock.after(Math.max(0, this.dueAt() - this.clock.monotonic()), () => {
      this.cancelTurn = undefined;
      const [first] = this.waiting.values();
      if (first && this.dueAt() <= this.clock.monotonic()) {
        const alike = this.destination.gathers
          ? [...this.waiting.values()].filter(({ kind }) => kind === first.kind)
          : [first];
        void this.send(alike);
      }
      this.awaitTurn();
    });
  }

  private async send(messages: OutgoingMessage[]): Promise<void> {
    for (const { job } of messages) {
      this.waiting.delete(job.metadata.uid);
      this.sending.add(job.metadata.uid);
    }
    let wasSent = false;
    try {
      await this.destination.send(messages);
      wasSent = true;
      this.failures = 0;
      // Chats take a message a second.
      if (this.destination.gathers) this.pausedUntil = this.clock.monotonic() + SECOND;
    } catch (error) {
      const askedMs = Math.min((error as { retryAfterMs?: number }).retryAfterMs ?? 0, HOUR);
      this.pausedUntil = this.clock.monotonic() + Math.max(askedMs, backoffMs(++this.failures, SECOND, MINUTE));
    }
    for (const outgoing of messages) {
      this.sending.delete(outgoing.job.metadata.uid);
      this.answered(outgoing, wasSent);
    }
    this.awaitTurn();
  }
}

// The line of messages to one destination.
//
// What must always hold: a message that the destination refuses holds up no other. So each message gets its first try at
// once, and those that have failed take turns at a slower pace. Only a `Retry-After` pauses them all.
import { backoffMs, type Cancel, type Clock } from "../lib/clock.js";
import type { ScheduledJob } from "../api/scheduled-job.js";
import { HOUR, MINUTE, SECOND } from "../schedule/duration.js";
import { isClosing, type Message } from "./message.js";

/** Jobs that go wrong together share a message. It is sent after a quiet time with no new one, or at the longest. */
const GATHER_MS = { quiet: 5 * SECOND, longest: 30 * SECOND };
const SENDS_AT_ONCE = 4;

/** A chat, a webhook or a pager. */
export interface Destination {
  name: string;
  /** Whether it takes the notices of many jobs in one message. */
  gathers: boolean;
  /** Whether it drops a closing message for which it has no open incident, as a pager does. */
  ignoresNeedlessClosing?: boolean;
  wants(job: ScheduledJob): boolean;
  /** Settles within seconds. It rejects with an error that may have the fields of `SendFailure`. */
  send(messages: Message[]): Promise<void>;
}

export interface SendFailure {
  /** Whether the destination answered. It is up, then, and may take other messages. */
  isRefusal?: boolean;
  /** Whether the message's text may be the cause, as when a firewall mistakes a job's error for an attack. */
  mayBlameContent?: boolean;
  retryAfterMs?: number;
}

/** All times here are on the monotonic clock. */
interface Entry {
  message: Message;
  failures: number;
  retryAt: number;
}

export class Outlet {
  /** By subject. Each has at most one message in the line, so that its recovery follows its problem. */
  private readonly untried = new Map<string, Entry>();
  private readonly failed = new Map<string, Entry>();
  /** By subject, for each message that is being sent: the one that has been set for that subject last. */
  private readonly sending = new Map<string, Message | undefined>();
  private readonly calls = { first: 0, repeated: 0 };
  /** How many calls in a row have had no answer. */
  private silences = 0;
  private pausedUntil = -Infinity;
  private nextRetryAt = -Infinity;
  private gathering = { since: 0, latest: 0 };
  private turn: { at: number; cancel: Cancel } | undefined;
  private isStopped = false;

  constructor(
    readonly destination: Destination,
    private readonly clock: Clock,
    private readonly taken: (message: Message) => void,
  ) {}

  get size(): number {
    return this.untried.size + this.failed.size + this.sending.size;
  }

  get isSending(): boolean {
    return this.sending.size > 0;
  }

  isUntried(subject: string): boolean {
    return this.untried.has(subject);
  }

  /** Replaces the subject's message. */
  set(subject: string, message: Message | undefined): void {
    if (this.sending.has(subject)) return void this.sending.set(subject, message);
    if (message && this.failed.get(subject)?.message.id === message.id) return;
    this.failed.delete(subject);
    if (!message) return void this.untried.delete(subject);
    const now = this.clock.monotonic();
    if (!this.untried.has(subject))
      this.gathering = { since: this.untried.size > 0 ? this.gathering.since : now, latest: now };
    this.untried.set(subject, { message, failures: 0, retryAt: now });
    this.planTurn(this.firstTryAt());
  }

  stop(): void {
    this.isStopped = true;
    this.turn?.cancel();
  }

  private firstTryAt(): number {
    const { gathers } = this.destination;
    const isFull = gathers ? this.isSending : this.calls.first >= SENDS_AT_ONCE;
    if (isFull || this.untried.size === 0) return Infinity;
    const gatheredAt = Math.min(this.gathering.latest + GATHER_MS.quiet, this.gathering.since + GATHER_MS.longest);
    return Math.max(this.pausedUntil, gathers ? gatheredAt : -Infinity);
  }

  private retryAt(): number {
    if (this.destination.gathers ? this.isSending : this.calls.repeated > 0) return Infinity;
    const soonest = [...this.failed.values()].reduce((least, { retryAt }) => Math.min(least, retryAt), Infinity);
    return Math.max(soonest, this.pausedUntil, this.nextRetryAt);
  }

  private planTurn(at: number): void {
    if (this.isStopped || at >= (this.turn?.at ?? Infinity)) return;
    this.turn?.cancel();
    this.turn = { at, cancel: this.clock.after(Math.max(0, at - this.clock.monotonic()), () => this.takeTurn()) };
  }

  private takeTurn(): void {
    this.turn = undefined;
    const now = this.clock.monotonic();
    while (this.firstTryAt() <= now) void this.send(this.untried, this.untried.values().next().value!, "first");
    if (this.retryAt() <= now) {
      // A message that has failed only once, in a short outage, goes before those that are always refused.
      const due = [...this.failed.values()].filter(({ retryAt }) => retryAt <= now);
      void this.send(
        this.failed,
        due.reduce((best, each) => (each.failures < best.failures ? each : best)),
        "repeated",
      );
    }
    this.planTurn(Math.min(this.firstTryAt(), this.retryAt()));
  }

  /** Sends the entry, and if the destination gathers, all like it in the same line. */
  private async send(line: Map<string, Entry>, entry: Entry, kind: keyof Outlet["calls"]): Promise<void> {
    const entries = this.destination.gathers
      ? [...line.values()].filter(({ message }) => canShare(message, entry.message))
      : [entry];
    for (const { message } of entries) {
      line.delete(message.subject);
      this.sending.set(message.subject, message);
    }
    this.calls[kind]++;
    const failure = await this.destination.send(entries.map(({ message }) => message)).then(
      () => undefined,
      (error: SendFailure) => error,
    );
    this.calls[kind]--;
    this.pace(failure);
    for (const { message, failures } of entries) {
      const latest = this.sending.get(message.subject);
      this.sending.delete(message.subject);
      const retryAt = this.clock.monotonic() + backoffMs(failures + 1, SECOND, MINUTE);
      // In a shared message, one job's error must not keep out the other jobs.
      const again = failure?.mayBlameContent && this.destination.gathers ? { ...message, error: undefined } : message;
      if (failure) this.failed.set(message.subject, { message: again, failures: failures + 1, retryAt });
      if (latest?.id !== message.id) this.set(message.subject, latest);
      if (!failure) this.taken(message);
    }
    this.planTurn(Math.min(this.firstTryAt(), this.retryAt()));
  }

  private pace(failure: SendFailure | undefined): void {
    const now = this.clock.monotonic();
    this.silences = failure && !failure.isRefusal ? this.silences + 1 : 0;
    this.nextRetryAt = failure ? now + backoffMs(Math.max(this.silences, 1), SECOND, MINUTE) : now;
    // Chats take a message a second.
    const pauseMs = Math.max(Math.min(failure?.retryAfterMs ?? 0, HOUR), this.destination.gathers ? SECOND : 0);
    this.pausedUntil = Math.max(this.pausedUntil, now + pauseMs);
  }
}

/** Problems of jobs can share one message. Any other type shares only with its own. */
function canShare(a: Message, b: Message): boolean {
  const isJobProblem = (message: Message): boolean => message.type.startsWith("job.") && !isClosing(message);
  return a.type === b.type || (isJobProblem(a) && isJobProblem(b));
}

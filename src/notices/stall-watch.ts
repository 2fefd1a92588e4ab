// A leader that cannot write status starts nothing, and cannot store a notice of that either. So this one message is sent
// from memory.
import { randomUUID } from "node:crypto";
import type { Clock } from "../lib/clock.js";
import { errorLine } from "../lib/error-text.js";
import { MINUTE } from "../schedule/duration.js";
import { formatInstant } from "../schedule/instant.js";
import type { Message } from "./message.js";
import type { Outlet } from "./outlet.js";

const STALLED_AFTER_MS = MINUTE;
/** A write that fails is tried again within seconds. Failures that are further apart than this are no stall. */
const LONGEST_GAP_MS = MINUTE / 2;

export interface SchedulerName {
  namespace: string;
  name: string;
}

export class StallWatch {
  readonly subject: string;
  /** The present series of failed writes, on the monotonic clock. */
  private failing: { since: number; latest: number } | undefined;
  /** The UIDs of the jobs whose writes have failed in that series. */
  private readonly failingJobs = new Set<string>();
  /** The UIDs of the jobs whose writes failed while another's succeeded. Their failures say nothing about the scheduler. */
  private readonly failingAlone = new Set<string>();
  private stalled: Message | undefined;
  private hasWritten = false;
  /** The messages that each destination is still to get, in order. */
  private readonly due = new Map<Outlet, Message[]>();

  constructor(
    private readonly scheduler: SchedulerName,
    private readonly outlets: Outlet[],
    private readonly clock: Clock,
  ) {
    this.subject = `scheduler/${scheduler.namespace}/${scheduler.name}`;
  }

  /** Whether the latest write has failed, just now or in a stall that has not ended. */
  get isFailing(): boolean {
    return this.stalled !== undefined || this.clock.monotonic() - (this.failing?.latest ?? -Infinity) <= LONGEST_GAP_MS;
  }

  writeFailed(uid: string, error: unknown): void {
    if (this.failingAlone.has(uid)) return;
    this.failingJobs.add(uid);
    const now = this.clock.monotonic();
    this.failing = { since: this.isFailing ? this.failing!.since : now, latest: now };
    if (this.stalled || now - this.failing.since < STALLED_AFTER_MS) return;
    this.stalled = { ...this.message("scheduler.stalled"), error: errorLine(error) };
    // This replaces a recovery that a destination has yet to get, and which is no longer true.
    for (const outlet of this.outlets) this.setDue(outlet, [this.stalled]);
  }

  writeSucceeded(uid: string): void {
    for (const other of this.failingJobs) this.failingAlone.add(other);
    this.failingJobs.clear();
    this.failingAlone.delete(uid);
    // An earlier process may have stalled, and been replaced before it could say that the stall was over.
    const toTell = this.outlets.filter(
      ({ destination }) => this.stalled ?? (!this.hasWritten && destination.ignoresNeedlessClosing),
    );
    for (const outlet of toTell)
      this.setDue(outlet, [...(this.due.get(outlet) ?? []), this.message("scheduler.recovered")]);
    this.failing = this.stalled = undefined;
    this.hasWritten = true;
  }

  taken(outlet: Outlet, message: Message): void {
    this.setDue(outlet, this.due.get(outlet)?.filter(({ id }) => id !== message.id) ?? []);
  }

  private setDue(outlet: Outlet, messages: Message[]): void {
    this.due.set(outlet, messages);
    outlet.set(this.subject, messages[0]);
  }

  private message(type: Message["type"]): Message {
    const timestamp = formatInstant(this.clock.now());
    return { id: `msg_${randomUUID()}`, type, timestamp, subject: this.subject, ...this.scheduler };
  }
}

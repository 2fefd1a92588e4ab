// Sends the messages that each job's `status.notice` calls for. It is a feature of the controller, which has it only where
// notices are set up. Each destination has a line of its own, so that one that is down holds up no other.
//
// What must always hold: a message counts as sent only after its destination has taken it.
import type { Feature, Host, PendingWork } from "../controller/feature.js";
import type { Cancel, Clock } from "../lib/clock.js";
import { healthOf, isBusy } from "../api/health.js";
import { isDeleted, keyOf, type Notice, type ScheduledJob } from "../api/scheduled-job.js";
import { isSuspended } from "../api/suspension.js";
import type { Facts, Notices } from "../rules/facts.js";
import { afterSending, isOpenAt, messageOfKind, nextMessage } from "../rules/notices/delivery.js";
import { standingIn } from "../rules/notices/incident.js";
import { creepingProblemsOf, isHeldUp, troublesOf } from "../rules/notices/problems.js";
import { MINUTE, SECOND } from "../schedule/duration.js";
import { formatInstant } from "../schedule/instant.js";
import { messageAbout, type Message } from "./message.js";
import { Outlet, type Destination } from "./outlet.js";
import { StallWatch, type SchedulerName } from "./stall-watch.js";

/** A job becomes overdue with no change that would wake it. So all are looked at. */
const LOOK_EVERY_MS = 10 * SECOND;
/** A new leader waits this long with a recent message from before its time, so that the last one can store what it sent. */
const INHERIT_AFTER_MS = 20 * SECOND;
/** A message that is older than this goes at once. Leaders that each live only a few seconds would never send it otherwise. */
const RECENT_MS = MINUTE;
/** A standby keeps a deletion for this long, in case the leader has died without sending it. */
const KEEP_DELETION_MS = MINUTE;

/** A deleted job whose notice was open. It has no status left to say who has been told. */
interface Deletion {
  job: ScheduledJob;
  seenAt: number;
  message: Message;
  toTell: Set<Outlet>;
  /** Set once this replica has led, and so has put the message in line. */
  isOurs?: boolean;
}

export class Notifier implements Feature {
  readonly stalls: StallWatch;
  private readonly outlets: Outlet[];
  /** By the UID of a job that has a notice: the messages that this replica has sent, each as a destination and an id. */
  private readonly sent = new Map<string, Set<string>>();
  /** By UID. */
  private readonly deletions = new Map<string, Deletion>();
  /** The UIDs of the jobs whose message this replica may not send yet. */
  private readonly inherited = new Set<string>();
  private cancelLook: Cancel;

  constructor(
    destinations: Destination[],
    scheduler: SchedulerName,
    private readonly clock: Clock,
    private readonly host: Host,
  ) {
    this.outlets = destinations.map((destination) => {
      const outlet: Outlet = new Outlet(destination, clock, (message) => this.taken(outlet, message));
      return outlet;
    });
    this.stalls = new StallWatch(scheduler, this.outlets, clock);
    this.cancelLook = clock.after(LOOK_EVERY_MS, () => this.look());
  }

  /** Puts the job's next message, if it has one, in the line of each destination. */
  track(job: ScheduledJob): void {
    const { uid } = job.metadata;
    const stored = job.status.notice;
    if (!stored) return this.forget(uid);
    if (isDeleted(job)) return this.noteDeletion(job, stored);
    this.deletions.delete(uid);
    if (!this.sent.has(uid)) this.sent.set(uid, new Set());
    const notices = this.noticesOf(job);
    if (this.maySend(job, stored)) this.inherited.delete(uid);
    else this.inherited.add(uid);
    const notice = this.inherited.has(uid) ? undefined : afterSending(job, stored, notices);
    for (const outlet of this.outlets) {
      const { name } = outlet.destination;
      const next = notice && notices.destinations.includes(name) ? nextMessage(job, notice, name) : undefined;
      outlet.set(uid, next && messageAbout(job, notice!, next, formatInstant(this.clock.now())));
    }
  }

  /** Whether this replica has sent something that status does not say yet. */
  hasWorkFor(job: ScheduledJob): boolean {
    const { notice } = job.status;
    const hasSent = !isDeleted(job) && this.sent.get(job.metadata.uid)?.size;
    return notice && hasSent ? afterSending(job, notice, this.noticesOf(job)) !== notice : false;
  }

  observe(job: ScheduledJob, facts: Facts): void {
    if (this.host.isOurs(job)) facts.notices = this.noticesOf(job);
  }

  writeEnded(job: ScheduledJob, failure: { error: unknown } | undefined): void {
    if (!failure) this.stalls.writeSucceeded(job.metadata.uid);
    else if (this.host.leadingSince(job) !== undefined) this.stalls.writeFailed(job.metadata.uid, failure.error);
  }

  /** No later leader would know of a deletion, so a shutdown also waits for that message's first try. */
  pending(): PendingWork | undefined {
    const deleted = [...this.deletions.keys()];
    const isAtWork = (outlet: Outlet): boolean => outlet.isSending || deleted.some((uid) => outlet.isUntried(uid));
    return this.outlets.some(isAtWork) ? "deliveries" : undefined;
  }

  forget(uid: string): void {
    this.inherited.delete(uid);
    if (!this.sent.delete(uid) || this.deletions.get(uid)?.isOurs) return;
    for (const outlet of this.outlets) outlet.set(uid, undefined);
  }

  stop(): void {
    this.cancelLook();
    for (const outlet of this.outlets) outlet.stop();
  }

  /** By destination, how many messages have yet to be sent there. */
  backlog(): [string, number][] {
    return this.outlets.map(({ destination, size }) => [destination.name, size]);
  }

  private maySend(job: ScheduledJob, { recoveredAt, raisedAt, since }: Notice): boolean {
    const leadingSince = this.host.leadingSince(job);
    if (leadingSince === undefined) return false;
    const madeAt = Date.parse(recoveredAt ?? raisedAt ?? since);
    return madeAt >= leadingSince || this.clock.now() >= Math.min(leadingSince + INHERIT_AFTER_MS, madeAt + RECENT_MS);
  }

  private taken(outlet: Outlet, message: Message): void {
    const { subject, id, type } = message;
    if (subject === this.stalls.subject) this.stalls.taken(outlet, message);
    else if (type === "job.deleted") this.deletions.get(subject)?.toTell.delete(outlet);
    else this.sent.get(subject)?.add(`${outlet.destination.name} ${id}`);
    this.host.wake(subject);
  }

  private noteDeletion(job: ScheduledJob, stored: Notice): void {
    const { uid } = job.metadata;
    if (this.deletions.has(uid) || !this.host.isOurs(job)) return;
    const notices = this.noticesOf(job);
    const notice = afterSending(job, stored, notices);
    const isOpen = ({ destination: { name } }: Outlet): boolean =>
      notice !== undefined && notices.destinations.includes(name) && isOpenAt(notice, name);
    const seenAt = this.clock.now();
    const message = messageAbout(job, stored, messageOfKind(job, stored, "deletion"), formatInstant(seenAt));
    const deletion = { job, seenAt, message, toTell: new Set(this.outlets.filter(isOpen)) };
    this.deletions.set(uid, deletion);
    this.sendDeletion(deletion);
  }

  private sendDeletion(deletion: Deletion): void {
    const { job, message, toTell } = deletion;
    deletion.isOurs ||= this.host.leadingSince(job) !== undefined;
    for (const outlet of this.outlets)
      outlet.set(message.subject, deletion.isOurs && toTell.has(outlet) ? message : undefined);
  }

  private noticesOf(job: ScheduledJob): Notices {
    const sent = this.sent.get(job.metadata.uid);
    // A destination that has been told of a problem hears the rest of the incident, even if the job's labels no longer choose it.
    const gets = (destination: Destination): boolean =>
      destination.wants(job) || job.status.notice?.told.includes(destination.name) === true;
    return {
      destinations: this.outlets.flatMap(({ destination }) => (gets(destination) ? destination.name : [])),
      unawareOf: (names) => this.unawareOf(job, names),
      isOwing: (name) => this.findBeside(job, name)?.status.owedCount !== undefined,
      wasSent: (name, id) => sent?.has(`${name} ${id}`) ?? false,
    };
  }

  /** The job's destinations that get no notice about one of the jobs named, unless that one is busy making up its work. */
  private unawareOf(job: ScheduledJob, names: string[]): string[] {
    const now = this.clock.now();
    const others = names.map((name) => this.findBeside(job, name));
    const hasTrouble = (other: ScheduledJob): boolean => troublesOf(other, now).length > 0;
    const hasOrGetsNotice = (other: ScheduledJob): boolean =>
      (other.status.notice && !other.status.notice.recoveredAt) ||
      hasTrouble(other) ||
      healthOf(other, now).behind !== undefined;
    const isMakingUp = (other: ScheduledJob): boolean => isBusy(other) && !isSuspended(other) && !hasTrouble(other);
    return this.outlets.flatMap(({ destination }) => {
      const hearsOfAll = others.every(
        (other) => other && (isMakingUp(other) || (destination.wants(other) && hasOrGetsNotice(other))),
      );
      return destination.wants(job) && !hearsOfAll ? destination.name : [];
    });
  }

  private findBeside({ metadata }: ScheduledJob, name: string): ScheduledJob | undefined {
    return this.host.cache.named(keyOf({ ...metadata, name })).at(-1);
  }

  /** Whether the job may have a problem that its notice lacks, or a destination that should hear of its being blocked. */
  private mayHaveNews(job: ScheduledJob, now: number): boolean {
    const { notice } = job.status;
    const open = notice?.recoveredAt ? undefined : notice;
    if (open?.mendedBy && isHeldUp(job, now)) return true;
    const isNews = (problem: Notice["problem"]): boolean => {
      if (problem !== "blocked") return !standingIn(open).includes(problem);
      if (open && !open.only && standingIn(open).length > 0) return false;
      return this.unawareOf(job, healthOf(job, now).blocked?.atFault ?? []).some((name) => !open?.only?.includes(name));
    };
    return creepingProblemsOf(job, now).some(isNews) && this.outlets.some(({ destination }) => destination.wants(job));
  }

  private look(): void {
    this.cancelLook = this.clock.after(LOOK_EVERY_MS, () => this.look());
    const now = this.clock.now();
    for (const job of this.host.jobs()) {
      const isLeading = this.host.leadingSince(job) !== undefined;
      if (isLeading && (this.inherited.has(job.metadata.uid) || this.mayHaveNews(job, now)))
        this.host.wake(job.metadata.uid);
    }

    for (const [uid, deletion] of this.deletions) {
      this.sendDeletion(deletion);
      const isOver = deletion.isOurs ? deletion.toTell.size === 0 : now - deletion.seenAt > KEEP_DELETION_MS;
      // While the deleted job is still in the cache, `track` would note it again.
      if (isOver && !this.host.cache.get(uid)) this.deletions.delete(uid);
    }
  }
}

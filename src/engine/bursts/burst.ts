import type { Cancel, Clock } from "../../lib/clock.js";
import type { FailureLog } from "../../lib/failure-log.js";
import { REQUEST_ANNOTATION } from "../../resource/names.js";
import { START_WINDOW_MS } from "../../resource/phase.js";
import { isDeleted, type ScheduledJob } from "../../resource/scheduled-job.js";
import { SECOND } from "../../time/duration.js";
import { formatInstant } from "../../time/instant.js";
import type { LocalAttempts } from "../in-process/local-attempts.js";
import type { ServerTime } from "../ports.js";
import { isOpen, markOf, MARKS, type Journal, type Page } from "./journal.js";
import { reservationOf, takenUp } from "./reservation.js";

/** Nothing is admitted any sooner than this before its time, by the API server's clock. */
export const EARLIEST_MS = 5 * SECOND;
/** Short of the start window, so that an admission's answer has time to come. */
const ADMITS_FOR_MS = START_WINDOW_MS - 5 * SECOND;
/** A run that takes longer gets a write to show that it is Running. */
const SHOW_RUNNING_AFTER_MS = SECOND;
const RETRY_MS = 250;

export interface Slot {
  readonly index: number;
  /** Of the version against which the reservation was written. */
  readonly base: ScheduledJob["metadata"];
  /** From then on the ordinary rules might decide otherwise. */
  readonly expiresAt: number;
  /** `sent`: not yet seen stored. `next`: its group has room. `admitted`: a write that says so awaits its answer. */
  state: "sent" | "waiting" | "next" | "admitted" | "running" | "succeeded";
  startedAt?: string;
  /** The ordinary path has the job again. */
  isReleased?: boolean;
}

export interface Surroundings {
  clock: Clock;
  serverTime: ServerTime;
  journal: Journal;
  local: LocalAttempts;
  logFailure: FailureLog;
  current(uid: string): ScheduledJob | undefined;
  leads(job: ScheduledJob): boolean;
  changed(this: void, uid: string): void;
  /** The same for many, a few at a time. */
  changedSoon(uids: Iterable<string>): void;
}

/** The reservations that this replica makes for one due time, from the first to the last start. */
export class Burst {
  readonly slots = new Map<string, Slot>();
  phase: "opening" | "reserving" | "probing" | "admitting" | "over" = "opening";
  /** The job whose write is to come back on the watch. */
  probe: string | undefined;
  private stored: Page | undefined;
  private slotCount = 0;
  private isWriting = false;
  private isMarkDue = false;
  private isNeeded: ((page: string) => boolean) | undefined;
  private readonly timers = new Set<Cancel>();

  constructor(
    readonly page: string,
    readonly dueAt: number,
    private readonly around: Surroundings,
  ) {}

  async open(): Promise<void> {
    await this.around.journal.open(this.page);
    if (this.phase !== "opening") return;
    this.phase = "reserving";
    this.timers.add(this.around.clock.at(this.dueAt, () => this.fallDue()));
  }

  /** A write that failed may yet commit, so each that is sent against one version names the same slot. */
  slotFor(job: ScheduledJob, expiresAt: number): Slot {
    const slot = this.slots.get(job.metadata.uid) ?? {
      index: this.slotCount++,
      base: job.metadata,
      expiresAt: Math.min(expiresAt, this.dueAt + START_WINDOW_MS),
      state: "sent",
    };
    this.slots.set(job.metadata.uid, slot);
    return slot;
  }

  /** The slot whose reservation this version of the job holds. */
  slotOf(job: ScheduledJob): Slot | undefined {
    const [slot, reservation] = [this.slots.get(job.metadata.uid), reservationOf(job)];
    return reservation?.page === this.page && reservation.slot === slot?.index ? slot : undefined;
  }

  isRecorded({ index }: Slot): boolean {
    return markOf(this.stored, index) === MARKS.succeeded;
  }

  /** Moves the job's slot on. Call with each version of the job, and whenever its run or its turn changes. */
  follow(job: ScheduledJob, hasRoom: boolean): void {
    const slot = this.slotOf(job);
    if (!slot) {
      const { state, base } = this.slots.get(job.metadata.uid) ?? {};
      const mayYetCommit = state === "sent" && base?.resourceVersion === job.metadata.resourceVersion;
      return mayYetCommit ? undefined : this.forget(job.metadata.uid);
    }
    if (slot.state === "sent") slot.state = "waiting";
    if (slot.isReleased || slot.state === "admitted") return;
    if (slot.state === "running") this.followRun(job, slot);
    if (this.phase === "over" || !this.isAsReserved(job, slot)) return this.release(job.metadata.uid, slot);
    if (this.phase === "probing") this.probe ??= job.metadata.uid;
    if (slot.state === "waiting" && hasRoom) {
      slot.state = "next";
      this.markSoon();
    }
  }

  forget(uid: string): void {
    if (this.slots.delete(uid)) this.replaceProbe(uid);
  }

  /** The probe was sent after the due time, so the watch has now shown every edit that was stored before it. */
  probeCameBack(isNeeded: (page: string) => boolean): void {
    if (this.phase !== "probing") return;
    this.phase = "admitting";
    this.isNeeded = isNeeded;
    void this.mark();
  }

  /** Nothing more is admitted, and each job goes back to the ordinary path. */
  end(): void {
    if (this.phase === "over") return;
    this.phase = "over";
    for (const cancel of this.timers) cancel();
    for (const [uid, { state }] of this.slots) {
      if (state === "sent") this.slots.delete(uid);
      else if (state === "running") this.around.changed(uid);
    }
    this.around.changedSoon(this.slots.keys());
  }

  private fallDue(): void {
    this.phase = "probing";
    this.later(ADMITS_FOR_MS, () => this.end());
    const [first, ...rest] = [...this.slots].filter(([, { state, isReleased }]) => state === "waiting" && !isReleased);
    if (!first) return this.end();
    // The others get in line while the probe is on its way.
    this.around.changed(first[0]);
    this.later(0, () => rest.forEach(([uid]) => this.around.changed(uid)));
  }

  private followRun(job: ScheduledJob, slot: Slot): void {
    const report = this.around.local.report({ ...job, status: takenUp(job) });
    if (report.state !== "ended") return;
    // A mark holds no error, summary or checkpoint. A run that has one keeps its room until its status is written.
    if (report.outcome.kind !== "succeeded" || report.notes?.checkpoint || report.notes?.progress) {
      return this.release(job.metadata.uid, slot);
    }
    slot.state = "succeeded";
    this.markSoon();
  }

  private isAsReserved(job: ScheduledJob, { base }: Slot): boolean {
    return (
      job.metadata.generation === base.generation &&
      job.metadata.annotations?.[REQUEST_ANNOTATION] === base.annotations?.[REQUEST_ANNOTATION] &&
      !job.status.attempt?.stopping &&
      !isDeleted(job) &&
      this.around.leads(job)
    );
  }

  /** The job, if its reservation may start at this moment. */
  private startable(uid: string, slot: Slot): ScheduledJob | undefined {
    const { clock, serverTime } = this.around;
    const job = this.around.current(uid);
    const isTime =
      this.dueAt <= clock.now() && clock.now() < slot.expiresAt && serverTime() >= this.dueAt - EARLIEST_MS;
    return job && isTime && this.slotOf(job) && this.isAsReserved(job, slot) ? job : undefined;
  }

  private release(uid: string, slot: Slot): void {
    slot.isReleased = true;
    this.replaceProbe(uid);
  }

  private replaceProbe(uid: string): void {
    if (this.probe !== uid || this.phase !== "probing") return;
    [this.probe] = [...this.slots].find(([, { state, isReleased }]) => state !== "sent" && !isReleased) ?? [];
    if (this.probe) this.around.changed(this.probe);
  }

  private markSoon(): void {
    if (!this.isMarkDue && !this.isWriting) this.later(0, () => void this.mark());
    this.isMarkDue = true;
  }

  /** One write reports the runs that have succeeded, and admits as many as now have room. */
  private async mark(): Promise<void> {
    if (this.phase !== "admitting" || this.isWriting) return;
    const { journal, local, logFailure, changed } = this.around;
    const marks = Array.from({ length: this.slotCount }, (_, index) => markOf(this.stored, index));
    const admitted: [string, Slot][] = [];
    for (const [uid, slot] of this.slots) {
      if (slot.state === "succeeded") marks[slot.index] = MARKS.succeeded;
      if (slot.state !== "next" || slot.isReleased) continue;
      const job = this.startable(uid, slot);
      if (job) {
        local.sending({ ...job, status: {} }, takenUp(job));
        slot.state = "admitted";
        marks[slot.index] = MARKS.admitted;
        admitted.push([uid, slot]);
      } else {
        this.release(uid, slot);
        changed(uid);
      }
    }

    [this.isWriting, this.isMarkDue] = [true, false];
    let waitMs = 0;
    try {
      this.stored = await journal.mark(this.page, marks.join(""), this.isNeeded);
      this.isNeeded = undefined;
      if (!isOpen(this.stored)) this.end();
    } catch (error) {
      logFailure("could not write the journal; will try again", error);
      this.isMarkDue = true;
      waitMs = RETRY_MS;
    }
    this.isWriting = false;
    this.start(admitted);
    if (this.isMarkDue) this.later(waitMs, () => void this.mark());
    else if ([...this.slots.values()].every(needsNoMark)) this.end();
  }

  /** Only what the journal is known to admit. The rest stands in line again. */
  private start(admitted: [string, Slot][]): void {
    const { clock, local, changed } = this.around;
    for (const [uid, slot] of admitted) {
      const job = markOf(this.stored, slot.index) === MARKS.admitted && this.startable(uid, slot);
      slot.state = job ? "running" : "next";
      if (job) {
        slot.startedAt = formatInstant(clock.now());
        local.start({ ...job, status: takenUp(job, slot.startedAt) });
      } else {
        this.isMarkDue = true;
      }
      if (!job || this.phase === "over") changed(uid);
    }
    this.later(SHOW_RUNNING_AFTER_MS, () => {
      for (const [uid, slot] of admitted.filter(([, { state }]) => state === "running")) {
        this.release(uid, slot);
        changed(uid);
      }
    });
  }

  private later(delayMs: number, callback: () => void): void {
    if (this.phase !== "over") this.timers.add(this.around.clock.after(delayMs, callback));
  }
}

function needsNoMark({ state, isReleased }: Slot): boolean {
  return isReleased === true || state === "sent" || state === "succeeded";
}

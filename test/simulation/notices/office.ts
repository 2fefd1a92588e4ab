// What someone on call looks after: jobs that flap, hang and break, a scheduler whose leaders come and go, and receivers.
import type { ScheduledJob } from "../../../src/api/scheduled-job.js";
import type { Message } from "../../../src/notices/message.js";
import { HOUR, MINUTE, SECOND } from "../../../src/schedule/duration.js";
import { formatInstant } from "../../../src/schedule/instant.js";
import { createWorld } from "../../support/world.js";
import type { NoticeHappening } from "../happenings.js";
import { ObservedWorld } from "../observed-world.js";
import { Random } from "../random.js";
import { checkDue, checkTaken } from "./checks.js";
import { JobRecord } from "./job-record.js";
import { Receiver } from "./receivers.js";

const ONCE = { retry: { maxAttempts: 1 } };
export const SPECS = {
  frequent: { cron: "*/10 * * * *", ...ONCE },
  export: { cron: "7 */3 * * *", catchUp: "All", ...ONCE },
  slow: { cron: "23 */2 * * *", timeout: "2m", retry: { maxAttempts: 3, backoff: "20m" } },
};
export type JobName = keyof typeof SPECS;
/** Jobs that have failed for good, and whose events one receiver refuses. */
const REFUSED_JOBS = 6;

export class Office extends ObservedWorld<NoticeHappening> {
  readonly random: Random;
  readonly world = createWorld();
  readonly receivers: Receiver[];
  /** Of how many calls of each job's handler one goes wrong. With 0, none does. */
  readonly failsOneIn: Record<JobName, number> = { frequent: 0, export: 0, slow: 0 };
  /** Since when one leader or another has been able to write. Infinity while none is. */
  workingSince = Infinity;
  refusesWrites = false;
  private readonly records = new Map<string, JobRecord>();
  /** By UID: the times of the messages that the job's status has called for. */
  private readonly made = new Map<string, Map<string, number>>();
  private leader: ReturnType<Office["world"]["startSolo"]> | undefined;

  constructor(seed: number, log?: (line: string) => void) {
    super(log);
    this.random = new Random(seed);
    const { clock, store } = this.world;
    const taken = (receiver: Receiver, message: Message): void => this.taken(receiver, message);
    this.receivers = [
      new Receiver("chat", true, clock, taken),
      new Receiver("pager", false, clock, taken),
      new Receiver("picky", false, clock, taken, (name) => name.startsWith("refused")),
    ];
    const deleted = ({ metadata }: ScheduledJob): void => void (this.records.get(metadata.uid)!.deletedAt = this.now);
    store.watch({ replaced() {}, changed: (job) => this.see(job), deleted });
    for (const name of Object.keys(SPECS)) this.add(name as JobName);
    const at = formatInstant(this.now + MINUTE);
    this.world.addMany("refused", REFUSED_JOBS, { at, ...ONCE }, () => Promise.reject(new Error("for good")));
    this.startLeader();
  }

  get now(): number {
    return this.world.clock.now();
  }

  add(name: JobName): void {
    let calls = 0;
    this.world.add(
      SPECS[name],
      async (_context, sleep) => {
        if (this.failsOneIn[name] === 0 || ++calls % this.failsOneIn[name] !== 0) return;
        // The slow one ignores its signal, and outlasts its timeout.
        if (name === "slow") return sleep("6m");
        throw new Error(`${name} failed`);
      },
      name,
    );
  }

  madeBy(uid: string): number[] {
    return [...(this.made.get(uid)?.values() ?? [])];
  }

  /** Lets time pass, and checks each minute or two. */
  async pass(ms: number): Promise<void> {
    for (const end = this.now + ms; this.now < end;) {
      await this.world.clock.advance(Math.min(2 * MINUTE, end - this.now), () => new Promise(setImmediate));
      for (const record of this.records.values()) {
        record.see(record.job, this.now);
        for (const receiver of this.receivers) checkDue(this, receiver, record);
      }
    }
  }

  startLeader(): void {
    const intercept = (method: string, call: () => Promise<unknown>): Promise<unknown> =>
      this.refusesWrites && method === "store.writeStatus" ? Promise.reject(new Error("403")) : call();
    this.leader = this.world.startSolo({ destinations: this.receivers, intercept });
    this.workingSince = Math.min(this.workingSince, this.now);
  }

  async replaceLeader(downMs = SECOND): Promise<void> {
    this.leader?.kill();
    if (downMs > SECOND) this.workingSince = Infinity;
    await this.pass(downMs);
    this.startLeader();
  }

  takeDown(receiver: Receiver): void {
    if (receiver.upSince === Infinity) return;
    receiver.upSince = Infinity;
    this.world.clock.after(this.random.spread(MINUTE, 12 * HOUR), () => (receiver.upSince = this.now));
  }

  private see(job: ScheduledJob): void {
    const { uid, name } = job.metadata;
    const record = this.records.get(uid) ?? new JobRecord();
    this.records.set(uid, record);
    const { notice, lastRun, owedCount } = job.status;
    if (this.log && !name.startsWith("refused"))
      this.trace(
        name,
        `${lastRun?.id} ${lastRun?.status} owes ${owedCount ?? 0} ${JSON.stringify({ ...notice, error: undefined })}`,
      );
    record.see(job, this.now);
    // Only the times are taken from status. A receiver that is down would never see some of these messages.
    const times = this.made.get(uid) ?? new Map<string, number>();
    this.made.set(uid, times);
    // On the virtual clock, several runs of a catch-up can fail in one instant.
    if (notice?.raisedAt) times.set(`${notice.raisedAt} ${notice.owed}`, Date.parse(notice.raisedAt));
    if (notice?.recoveredAt) times.set(notice.recoveredAt, Date.parse(notice.recoveredAt));
  }

  private taken(receiver: Receiver, message: Message): void {
    this.trace(receiver.name, `${message.type} ${message.name} of ${message.timestamp}`);
    this.note(message.type as NoticeHappening);
    if (message.isReminder) this.note("reminder");
    if (message.heldBack) this.note("problems summed up");
    if (message.recoveredBy) this.note(`recovery by ${message.recoveredBy}`);
    const record = this.records.get(message.subject);
    if (record) checkTaken(this, receiver, message, record);
  }
}

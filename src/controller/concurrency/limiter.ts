// The concurrency limiter grants jobs their turns to start, in order of due time, while their group has room. It knows
// only the jobs that run, wait or carry a throttle. limits.ts connects it to the reconciler.
//
// What must always hold: a group's running and granted jobs never outnumber the limit of the job that was granted last.
import type { Turn } from "../../rules/facts.js";

/** What one job has running, and wants to start. */
export interface Demand {
  group: string;
  limit: number;
  /** Set for an in-process job. After a crash, the runs of one handler are throttled together, whatever their groups. */
  handler: string | undefined;
  /** Whether it has a run that is going or unrecorded. */
  isRunning: boolean;
  /** Whether that run has ended, and the journal's next write will say so. */
  isFinishing?: boolean;
  /** Whether its start is reserved. One write to the journal can then end another run and give this job its room. */
  isReserved?: boolean;
  /** Its place in line, if it has something to start. */
  dueSince?: number;
  /** The most runs of its handler that may go at once, as far as this job knows. */
  throttle?: number;
}

/** The jobs that count together: those of a group, or of a handler. */
interface Pool {
  key: string;
  members: number;
  /** The UIDs of the jobs that take up room: those that run, and those whose turn is granted. */
  holders: Set<string>;
  /** The holders whose demand `isFinishing`. */
  finishing: Set<string>;
  /** For a handler: the throttles that its jobs carry, by UID. The lowest holds for all. */
  throttles: Map<string, number>;
  /** For a group: the jobs that wait, in order of due time unless `isUnsorted`. It may hold members that have left. */
  line: Member[];
  isUnsorted?: boolean;
  /** The highest limit that any job in that line had. With that many holders, nobody in the line can have room. */
  highestLimit: number;
}

interface Member {
  uid: string;
  demand: Demand;
  groupPool: Pool;
  handlerPool: Pool | undefined;
  turn: Turn;
}

const DEMAND_FIELDS = [
  "group",
  "limit",
  "handler",
  "isRunning",
  "isFinishing",
  "isReserved",
  "dueSince",
  "throttle",
] as const;
const NOT_IN_LINE: Turn = { granted: false };

export class ConcurrencyLimiter {
  private readonly members = new Map<string, Member>();
  private readonly pools = new Map<string, Pool>();
  /** The groups whose line may move. Only those are looked at, since a line can be thousands long. */
  private readonly changed = new Set<Pool>();
  /** The groups in which a job waits because of a throttle, which a change in any other group may lift. */
  private readonly throttled = new Set<Pool>();

  turnOf(uid: string): Turn {
    return this.members.get(uid)?.turn ?? NOT_IN_LINE;
  }

  update(uid: string, demand: Demand | undefined, now: number): void {
    const before = this.members.get(uid);
    if (before && demand && isSame(before.demand, demand)) return;
    if (before) this.leave(before);
    const { isRunning = false, dueSince, throttle = Infinity } = demand ?? {};
    if (!demand || (!isRunning && dueSince === undefined && throttle === Infinity)) return;

    const staysInLine = before?.demand.dueSince !== undefined && before.demand.group === demand.group;
    const keepsTurn = staysInLine && before.demand.isReserved === demand.isReserved;
    const since = staysInLine ? before.turn.since : now;
    const turnInLine = keepsTurn ? before.turn : { granted: false, since };
    const turn = dueSince === undefined ? NOT_IN_LINE : turnInLine;
    const handlerPool = demand.handler === undefined ? undefined : this.join(handlerKey(demand.handler));
    const member = { uid, demand, turn, groupPool: this.join(demand.group), handlerPool };
    this.members.set(uid, member);
    if (throttle < Infinity) handlerPool?.throttles.set(uid, throttle);
    if (isRunning || turn.granted) hold(member);
    if (dueSince !== undefined && !turn.granted) getInLine(member);
    this.changed.add(member.groupPool);
  }

  /** Grants the turn of each job for which there is room now, and gives their UIDs. */
  grant(): string[] {
    if (this.changed.size === 0) return [];
    const groups = [...new Set([...this.changed, ...this.throttled])];
    this.changed.clear();
    this.throttled.clear();
    const granted: string[] = [];
    const full = new Set<Pool>();
    const throttles = new Map<Pool, number>();
    const hasRoom = (pool: Pool, { uid, demand }: Member, limit: number): boolean => {
      // Some room is freed by the very write that starts the job: by the journal's, that of all finishing runs, and by
      // a status write, that of the job's own last run. Once a job has been turned away, nobody behind it may use that.
      const freedByWrite = demand.isReserved ? pool.finishing.size : Number(pool.holders.has(uid));
      const freed = full.has(pool) ? 0 : freedByWrite;
      if (pool.holders.size - freed < limit) return true;
      full.add(pool);
      return false;
    };
    const throttleOf = (pool: Pool): number => {
      if (!throttles.has(pool)) throttles.set(pool, Math.min(...pool.throttles.values()));
      return throttles.get(pool) ?? Infinity;
    };

    const staysInLine = (member: Member): boolean => {
      const { uid, groupPool, handlerPool, demand } = member;
      if (this.members.get(uid) !== member) return false;
      const fitsGroup = hasRoom(groupPool, member, demand.limit);
      member.turn.throttled = fitsGroup && handlerPool && !hasRoom(handlerPool, member, throttleOf(handlerPool));
      if (member.turn.throttled) this.throttled.add(groupPool);
      if (!fitsGroup || member.turn.throttled) return true;
      member.turn.granted = true;
      hold(member);
      granted.push(uid);
      return false;
    };

    for (const group of groups.filter(({ isUnsorted }) => isUnsorted)) {
      group.line.sort(byDueTime);
      group.isUnsorted = false;
    }
    for (const group of groups.sort((a, b) => byDueTime(a.line[0], b.line[0]))) {
      const { line, holders, highestLimit } = group;
      // The line is thinned out in place, and only as far as anybody can have room, since it may be thousands long.
      let looked = 0;
      let kept = 0;
      for (; looked < line.length && !(full.has(group) && holders.size >= highestLimit); looked++) {
        if (staysInLine(line[looked]!)) line[kept++] = line[looked]!;
      }
      line.splice(kept, looked - kept);
    }
    return granted;
  }

  private join(key: string): Pool {
    const pool = this.pools.get(key) ?? {
      key,
      members: 0,
      holders: new Set(),
      finishing: new Set(),
      throttles: new Map(),
      line: [],
      highestLimit: 0,
    };
    this.pools.set(key, pool);
    pool.members++;
    return pool;
  }

  private leave(member: Member): void {
    const { uid, groupPool } = member;
    this.members.delete(uid);
    for (const pool of poolsOf(member)) {
      pool.holders.delete(uid);
      pool.finishing.delete(uid);
      pool.throttles.delete(uid);
      if (--pool.members === 0) this.pools.delete(pool.key);
    }
    this.changed.add(groupPool);
  }
}

function handlerKey(handler: string): string {
  return `in process: ${handler}`;
}

function getInLine(member: Member): void {
  const group = member.groupPool;
  const { limit } = member.demand;
  group.isUnsorted ||= byDueTime(group.line.at(-1) ?? member, member) > 0;
  group.highestLimit = group.line.length > 0 ? Math.max(group.highestLimit, limit) : limit;
  group.line.push(member);
}

function byDueTime(a: Member | undefined, b: Member | undefined): number {
  // An ordinary claim holds its room for two writes, so it goes behind the reserved runs that are due at the same time.
  return (
    (a?.demand.dueSince ?? 0) - (b?.demand.dueSince ?? 0) ||
    Number(b?.demand.isReserved ?? 0) - Number(a?.demand.isReserved ?? 0)
  );
}

function poolsOf({ groupPool, handlerPool }: Member): Pool[] {
  return handlerPool ? [groupPool, handlerPool] : [groupPool];
}

function hold(member: Member): void {
  const { uid, demand, turn } = member;
  for (const pool of poolsOf(member)) {
    pool.holders.add(uid);
    if (demand.isFinishing && !turn.granted) pool.finishing.add(uid);
    else pool.finishing.delete(uid);
  }
}

function isSame(a: Demand, b: Demand): boolean {
  return DEMAND_FIELDS.every((key) => a[key] === b[key]);
}

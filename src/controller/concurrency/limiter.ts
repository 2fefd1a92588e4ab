import type { Turn } from "../../rules/facts.js";

/** What one job has, and wants, of the room that it shares with others. */
export interface Demand {
  group: string;
  limit: number;
  /** For an in-process job: after a crash, the runs of one handler are throttled together. */
  handler: string | undefined;
  /** Whether it has a run that is going or unrecorded. */
  isRunning: boolean;
  /** That run has ended, and the journal's next write says so. */
  isFinishing?: boolean;
  /** Whether the journal admits its start. That write can also give it the room of a run that is finishing. */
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
  /** Running, or admitted and about to claim. */
  holders: Set<string>;
  finishing: Set<string>;
  throttles: Map<string, number>;
  /** Of a group: who waits, in order of due time unless `isUnsorted`, and the highest limit that any of them had. */
  line: Member[];
  isUnsorted?: boolean;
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

/** Lets jobs start while there is room, in order of due time. It knows only jobs that run, wait or throttle. */
export class ConcurrencyLimiter {
  private readonly members = new Map<string, Member>();
  private readonly pools = new Map<string, Pool>();
  /** The groups whose line may move. Only those are looked at, since a line can be thousands long. */
  private readonly changed = new Set<Pool>();
  /** Those that wait on a throttle, which a change in any other group may lift. */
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
    const turn = dueSince === undefined ? NOT_IN_LINE : keepsTurn ? before.turn : { granted: false, since };
    const handlerPool = demand.handler === undefined ? undefined : this.join(handlerKey(demand.handler));
    const member = { uid, demand, turn, groupPool: this.join(demand.group), handlerPool };
    this.members.set(uid, member);
    if (throttle < Infinity) handlerPool?.throttles.set(uid, throttle);
    if (isRunning || turn.granted) hold(member);
    if (dueSince !== undefined && !turn.granted) getInLine(member);
    this.changed.add(member.groupPool);
  }

  /** Gives the jobs for which there is room now. */
  grant(): string[] {
    if (this.changed.size === 0) return [];
    const groups = [...new Set([...this.changed, ...this.throttled])];
    this.changed.clear();
    this.throttled.clear();
    const granted: string[] = [];
    const full = new Set<Pool>();
    const throttles = new Map<Pool, number>();
    const hasRoom = (pool: Pool, { uid, demand }: Member, limit: number): boolean => {
      // A job may go on to its next run in the write that records its last, unless others wait ahead of it.
      const freed = full.has(pool) ? 0 : demand.isReserved ? pool.finishing.size : Number(pool.holders.has(uid));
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
      let [looked, kept] = [0, 0];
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
  const [group, { limit }] = [member.groupPool, member.demand];
  group.isUnsorted ||= byDueTime(group.line.at(-1) ?? member, member) > 0;
  group.highestLimit = group.line.length > 0 ? Math.max(group.highestLimit, limit) : limit;
  group.line.push(member);
}

function byDueTime(a: Member | undefined, b: Member | undefined): number {
  // An ordinary claim holds its room for two writes, so it goes behind the reservations that are due with it.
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

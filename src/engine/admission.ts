import type { Turn } from "../runs/facts.js";

/** What one job has, and wants, of the room that it shares with others. */
export interface Demand {
  group: string;
  limit: number;
  /** For an in-process job: after a crash, the runs of one handler are throttled together. */
  handler: string | undefined;
  /** Whether it has a run that is going or unrecorded. */
  isRunning: boolean;
  /** Its place in line, if it has something to start. */
  dueSince?: number;
  /** The most runs of its handler that may go at once, as far as this job knows. */
  throttle?: number;
}

/** The jobs that count together: those of a group, or of a handler. */
interface Pool {
  members: number;
  /** Running, or admitted and about to claim. */
  holders: Set<string>;
  throttles: Map<string, number>;
}

interface Member extends Demand {
  uid: string;
  groupPool: Pool;
  handlerPool: Pool | undefined;
  turn: Turn;
}

const NOT_IN_LINE: Turn = { admitted: false };

/** Lets jobs start while there is room, in order of due time. It knows only jobs that run, wait or throttle. */
export class Admission {
  private readonly members = new Map<string, Member>();
  private readonly pools = new Map<string, Pool>();
  private line: Member[] = [];
  private hasChanged = false;

  turnOf(uid: string): Turn {
    return this.members.get(uid)?.turn ?? NOT_IN_LINE;
  }

  update(uid: string, demand: Demand | undefined, now: number): void {
    const before = this.members.get(uid);
    if (before && demand && isSame(before, demand)) return;
    if (before) this.leave(before);
    const { isRunning = false, dueSince, throttle = Infinity } = demand ?? {};
    if (!demand || (!isRunning && dueSince === undefined && throttle === Infinity)) return;

    const staysInLine = before?.dueSince !== undefined && before.group === demand.group;
    const turn = dueSince === undefined ? NOT_IN_LINE : staysInLine ? before.turn : { admitted: false, since: now };
    const handlerPool = demand.handler === undefined ? undefined : this.join(handlerKey(demand.handler));
    const member = { ...demand, uid, turn, groupPool: this.join(demand.group), handlerPool };
    this.members.set(uid, member);
    if (throttle < Infinity) handlerPool?.throttles.set(uid, throttle);
    if (isRunning || turn.admitted) hold(member);
    if (dueSince !== undefined && !turn.admitted) this.line.push(member);
    this.hasChanged = true;
  }

  /** Gives the jobs for which there is room now. */
  admit(): string[] {
    if (!this.hasChanged) return [];
    this.hasChanged = false;
    const admitted: string[] = [];
    const full = new Set<Pool>();
    const throttles = new Map<Pool, number>();
    const hasRoom = (pool: Pool, uid: string, limit: number): boolean => {
      // A job may go on to its next run in the write that records its last, unless others wait ahead of it.
      const own = pool.holders.has(uid) && !full.has(pool) ? 1 : 0;
      if (pool.holders.size - own < limit) return true;
      full.add(pool);
      return false;
    };
    const throttleOf = (pool: Pool): number => {
      if (!throttles.has(pool)) throttles.set(pool, Math.min(...pool.throttles.values()));
      return throttles.get(pool) ?? Infinity;
    };

    this.line.sort((a, b) => (a.dueSince ?? 0) - (b.dueSince ?? 0));
    this.line = this.line.filter((member) => {
      const { uid, groupPool, handlerPool, limit } = member;
      if (this.members.get(uid) !== member) return false;
      const fitsGroup = hasRoom(groupPool, uid, limit);
      member.turn.throttled = fitsGroup && handlerPool && !hasRoom(handlerPool, uid, throttleOf(handlerPool));
      if (!fitsGroup || member.turn.throttled) return true;
      member.turn.admitted = true;
      hold(member);
      admitted.push(uid);
      return false;
    });
    return admitted;
  }

  private join(key: string): Pool {
    const pool = this.pools.get(key) ?? { members: 0, holders: new Set(), throttles: new Map() };
    this.pools.set(key, pool);
    pool.members++;
    return pool;
  }

  private leave({ uid, group, handler }: Member): void {
    this.members.delete(uid);
    for (const key of handler === undefined ? [group] : [group, handlerKey(handler)]) {
      const pool = this.pools.get(key);
      pool?.holders.delete(uid);
      pool?.throttles.delete(uid);
      if (pool && --pool.members === 0) this.pools.delete(key);
    }
    this.hasChanged = true;
  }
}

function handlerKey(handler: string): string {
  return `in process: ${handler}`;
}

function hold({ uid, groupPool, handlerPool }: Member): void {
  groupPool.holders.add(uid);
  handlerPool?.holders.add(uid);
}

function isSame(a: Demand, b: Demand): boolean {
  return (["group", "limit", "handler", "isRunning", "dueSince", "throttle"] as const).every(
    (key) => a[key] === b[key],
  );
}

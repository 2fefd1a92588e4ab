import type { Logger } from "pino";
import { MemoryJobStore } from "../../src/memory/job-store.js";
import { MemoryLeaseStore } from "../../src/memory/lease-store.js";
import { BurstChecks } from "./burst-checks.js";
import { FAULTS, type Counts, type Fault, type Happening, type LastingFault } from "./happenings.js";
import type { Violation } from "./ledger/checks.js";
import type { Ledger } from "./ledger/ledger.js";
import { JournalObject } from "./journal.js";
import { mutationOf, MUTATIONS } from "./mutations.js";
import { Random } from "./random.js";
import { Timeline } from "./timeline.js";

/** The rules of bursts that the ports undo, each with the faults that it guards against. */
export const BURST_RULES = {
  admission: ["crash between two steps"],
  closing: ["Lease deleted", "watch delayed"],
  "lost-page": ["crash", "crash between two steps", "journal deleted"],
  probe: ["watch delayed", "suspended or resumed"],
} satisfies Record<string, Fault[]>;

export const SAFETY_RULES = [
  ...(["guarded-write", "evidence", "suspended-create", "acknowledgement", "requests"] as const),
  ...(Object.keys(BURST_RULES) as (keyof typeof BURST_RULES)[]),
  ...(Object.keys(MUTATIONS) as (keyof typeof MUTATIONS)[]),
];

export interface Options {
  /** A safety rule to undo, to show that the checks notice. */
  without?: (typeof SAFETY_RULES)[number];
  /** Half of the replicas are of the previous release, which is built from the git history. */
  mixed?: boolean;
  /** The world has this fault, and no other. */
  only?: Fault | LastingFault;
  /** Leaves out the few worlds that take most of the time. */
  brief?: boolean;
  /** Each world is one burst, and little else. */
  bursts?: boolean;
  /** No replica reserves anything. Each seed of `bursts` is played once more in this way. */
  withoutReservations?: boolean;
  /** Each world has jobs that follow others. Otherwise one in four has. */
  chains?: boolean;
  /** Each world is an operator's, and lasts weeks. See operator/simulate.ts. */
  operator?: boolean;
  /** Each world is that of someone on call, and lasts weeks. See notices/simulate.ts. */
  notices?: boolean;
  trace?: (line: string) => void;
}

/** What every injected failure rejects with. Any other error in the engine's log is the engine's own. */
export const INJECTED = new Error("injected");

const OVERLOADED_WRITE_MS = 400;
/** Just before midnight, so that an excluded date begins or ends in most worlds. */
const EPOCH = Date.parse("2027-01-05T23:59:00Z");

/** What all parts of one simulation share. */
export class World {
  readonly random: Random;
  /** The chance of the user's jobs, edits and deletions, so that these do not depend on what the replicas do. */
  readonly usersRandom: Random;
  readonly timeline: Timeline;
  readonly store: MemoryJobStore;
  readonly leases = new MemoryLeaseStore();
  readonly journal = new JournalObject(this);
  readonly ledger: Ledger = { jobs: [], losses: [], clockErrorMs: 0, calmSince: Infinity };
  readonly counts: Counts = {};
  readonly violations: Violation[] = [];
  /** Undefined unless asked for, so that `trace?.(...)` does not even build its line. */
  readonly trace: ((who: string, what: string) => void) | undefined;
  readonly faults: Set<Fault>;
  /** Where the timeout is all there is to go by, the guarantee rests on clocks that agree. So not in these worlds. */
  readonly hasClockSteps: boolean;
  readonly slowestCallMs: number;
  /** Set for a burst whose line lasts over a minute. */
  readonly hasLongLine: boolean;
  /** Set for a burst of so many jobs that status falls well behind the journal. */
  readonly isLarge: boolean;
  /** Whether some of its jobs follow others. */
  readonly hasChains: boolean;
  readonly burstChecks = new BurstChecks(this);
  /** How long the API server takes over each status write, one after another. */
  writeMs = 0;
  lasting: LastingFault | undefined;
  /** Until when the API server is busy with the status writes that it has taken. */
  busyUntil = 0;

  constructor(
    seed: number,
    readonly options: Options,
  ) {
    const random = (this.random = new Random(seed));
    this.usersRandom = new Random(~seed);
    this.timeline = new Timeline(EPOCH + random.between(0, 59_999));
    this.store = new MemoryJobStore({ now: () => this.now });
    const share = random.pick([0.15, 0.35, 0.6]);
    this.faults = new Set(FAULTS.filter((fault) => (options.only ? fault === options.only : random.chance(share))));
    // What these rules guard against takes several faults at once, which few worlds would have.
    if (options.without === "suspended-create") this.faults.add("write delayed past its error").add("Job deleted");
    if (options.without === "guarded-write") this.faults.add("pause between two steps").add("watch delayed");
    if (options.without === "acknowledgement") this.faults.add("listener fails").add("listener hangs");
    if (options.without === "requests") this.faults.add("trigger");
    const guardsAgainst = BURST_RULES[options.without ?? ""] ?? mutationOf(options.without)?.faults;
    if (guardsAgainst) this.faults = new Set(guardsAgainst);
    this.hasLongLine = !!options.bursts && random.chance(options.without === "earlier-line" ? 1 : 0.01);
    const isOpen = !options.without && !options.only && seed % 4 === 3;
    this.hasChains = !this.hasLongLine && !!(options.chains ?? mutationOf(options.without)?.chains ?? isOpen);
    const mayBeLarge = !!options.bursts && !this.hasLongLine && !options.brief;
    this.isLarge = mutationOf(options.without)?.large ?? (mayBeLarge && random.chance(0.005));
    if (options.bursts) this.writeMs = this.isLarge ? 100 : random.pick([0, 50, 200]);
    this.hasClockSteps = this.faults.has("clock step");
    this.slowestCallMs = random.pick([3, 30, 300]);
    const { trace } = options;
    this.trace =
      trace && ((who, what) => trace(`${new Date(this.now).toISOString().slice(11, 23)} ${who.padEnd(8)} ${what}`));
  }

  get now(): number {
    return this.timeline.now;
  }

  note(what: Happening, who = "", detail: string | number = ""): void {
    this.counts[what] = (this.counts[what] ?? 0) + 1;
    this.trace?.(who, `* ${what} ${detail}`);
  }

  noteOnce(what: Happening): void {
    if (!this.counts[what]) this.note(what);
  }

  /** Only the first of each check, since most would go on being broken. */
  violate(check: string, message: string): void {
    if (this.violations.some((violation) => violation.check === check)) return;
    this.violations.push({ check, message });
    this.trace?.("world", `! ${check}: ${message}`);
  }

  hasLasting(fault: LastingFault, who: string): boolean {
    if (this.lasting === fault) this.note(fault, who);
    return this.lasting === fault;
  }

  /** How long a status write that arrives now waits for the API server. */
  writeDelay(): number {
    if (this.lasting === "overload") this.noteOnce("overload");
    else if (this.writeMs === 0) return 0;
    else if (this.busyUntil > this.now + 2 * this.writeMs) this.noteOnce("burst outran the API server");
    this.busyUntil = Math.max(this.busyUntil, this.now) + (this.writeMs || OVERLOADED_WRITE_MS);
    return this.busyUntil - this.now;
  }

  /** Whether the fault strikes here and now. */
  strikes(fault: Fault, probability: number, who: string, detail?: string): boolean {
    if (!this.faults.has(fault) || !this.random.chance(probability)) return false;
    this.note(fault, who, detail);
    return true;
  }

  latency(): number {
    return this.random.between(1, this.slowestCallMs);
  }

  logger(who: string): Logger {
    const write = (fields: string | { err?: unknown; error?: string }, message = ""): void => {
      if (typeof fields === "string") return this.trace?.(who, fields);
      if (fields.err || (message.startsWith("could not") && !fields.error?.includes("injected"))) {
        this.violate("the engine does not throw", `${message}: ${fields.error}`);
      }
    };
    const log = { info: write, warn: write, error: write, child: () => log };
    return log as unknown as Logger;
  }
}

// The check that every state is left or explained in bounded time. It goes by status alone, as a person would.
import { REQUEST_ANNOTATION } from "../../src/api/names.js";
import { requestId } from "../../src/api/request.js";
import { findCondition, openRequests, openRun, type ScheduledJob } from "../../src/api/scheduled-job.js";
import { MINUTE, parseDuration } from "../../src/schedule/duration.js";
import { formatInstant } from "../../src/schedule/instant.js";
import type { Fleet, Member } from "./fleet.js";
import type { World } from "./world.js";

export const LIVENESS = "every state is left or explained";

const LOOK_MS = 2000;
/** A delayed watch event, and then a call that times out. */
const AFTERMATH_MS = 40_000;
/** No schedule of the simulation has longer gaps, its jitter and the errors of sound clocks included. */
const LONGEST_GAP_MS = 6 * MINUTE;

interface State {
  name: string;
  /** For how long it may last. */
  limitMs: number;
  isExplained: boolean;
}

export class Liveness {
  private leader: { member: Member; since: number } | undefined;
  private states = new Map<string, number>();

  constructor(
    private readonly world: World,
    private readonly fleet: Fleet,
  ) {}

  /** Whether one replica has been leading, and has been able to work, for long enough to know of everything. */
  get hasSoundLeader(): boolean {
    return this.leader !== undefined && this.world.now - this.leader.since >= AFTERMATH_MS;
  }

  /** Call once no new passing fault can begin. */
  start(): void {
    this.look();
    this.world.timeline.after(LOOK_MS, () => this.start());
  }

  private look(): void {
    const { world } = this;
    const member = this.fleet.alive.find(
      ({ replica, process }) => replica.isLeading && !process.isPaused && !process.isPartitioned,
    );
    if (member !== this.leader?.member) this.leader = member && { member, since: world.now };
    const before = this.states;
    this.states = new Map();
    for (const job of this.hasSoundLeader ? world.store.list() : []) {
      for (const { name, limitMs, isExplained } of statesOf(job, world.now)) {
        const key = `${job.metadata.name} (${job.metadata.uid}) ${name}`;
        const since = before.get(key) ?? world.now;
        this.states.set(key, isExplained ? world.now : since);
        if (isExplained) world.noteOnce("state explained");
        else if (world.now - since > limitMs) world.violate(LIVENESS, `${key} for over ${limitMs / 1000} s`);
      }
    }
  }
}

function* statesOf({ metadata, spec, status }: ScheduledJob, now: number): Generator<State> {
  const state = (name: string, isExplained = false, limitMs = MINUTE): State => ({ name, limitMs, isExplained });
  const annotation = metadata.annotations?.[REQUEST_ANNOTATION];
  if (annotation && requestId(annotation) !== status.lastRequest && status.cursor)
    yield state(`has not taken ${annotation}`);
  if (status.observedGeneration !== metadata.generation) yield state(`has not seen edit ${metadata.generation}`);

  const { attempt, claims, nextRunAt } = status;
  const run = openRun(status);
  const ready = findCondition(status, "Ready");
  const saysWhy = ready?.status === "False" || ready?.reason === "Waiting";
  if (!attempt) {
    const dueAt = Date.parse((run ? run.nextAttemptAt : nextRunAt) ?? "");
    const isHeldBack = ready?.reason === "CrashBackoff";
    const hasRequest = !run && (openRequests(status).length > 0 || (status.inbox && !spec.suspend));
    if (dueAt <= now) yield state(`is due since ${formatInstant(dueAt)} after claim ${claims}`, saysWhy || isHeldBack);
    if (hasRequest) yield state(`has a request waiting after claim ${claims}`, saysWhy || isHeldBack);
    if (dueAt > now + LONGEST_GAP_MS && !spec.except) yield state("is put off", saysWhy || isHeldBack);
    return;
  }
  const isExplained = saysWhy || run?.error !== undefined;
  if (attempt.stopping) {
    yield state(`is stopping claim ${claims}`, saysWhy);
  } else if (run?.status !== "Running") {
    yield state(`is ${run?.status} in claim ${claims}`, isExplained);
    // However well it is explained.
    yield state(
      `has not given up on ${run?.status} claim ${claims}`,
      false,
      parseDuration(spec.job.startTimeout) + MINUTE,
    );
  } else if (now > Date.parse(attempt.startedAt) + attempt.timeoutSeconds * 1000 + 10_000) {
    yield state(`is past the timeout of claim ${claims}`, isExplained);
  }
}

// What happened, as handlers and an outside observer saw it. Nothing in this folder knows of the simulator.
import { REQUEST_ANNOTATION } from "../../../src/api/names.js";
import { reservationOf } from "../../../src/api/phase.js";
import { requestId } from "../../../src/api/request.js";
import {
  hasEnded,
  type BacklogEntry,
  type Run,
  type ScheduledJob,
  type ScheduledJobSpec,
  type TakenRequest,
  type Trigger,
} from "../../../src/api/scheduled-job.js";
import { occurrenceId } from "../../../src/api/occurrence.js";
import { parseDuration } from "../../../src/schedule/duration.js";

/** All times are milliseconds on the observer's clock, except `scheduledAt` and those inside a `Run`. */
export interface Ledger {
  /** One for each resource: a job that is deleted and created again is another job. */
  jobs: JobLedger[];
  losses: Loss[];
  /** The most that any clock differed from the observer's. */
  clockErrorMs: number;
  /** When the last fault was over. */
  calmSince: number;
}

/** One call of a handler, written by the handler. */
export interface Delivery {
  runId: string;
  attempt: number;
  trigger: Trigger;
  scheduledAt: number;
  process: string;
  startedAt: number;
  /** Both absent if its process died first. `failed` includes ending after an abort that it saw. */
  endedAt?: number;
  outcome?: "succeeded" | "failed" | "deferred";
  checkpoint?: number;
  summary?: string;
  /** Its signal said that the scheduler was shutting down. */
  wasShutDown?: boolean;
  /** Its Pod was stopped or deleted before the outcome was read. */
  wasToldToStop?: boolean;
}

/** Something that befell a process, written by whoever did it. */
export interface Loss {
  process: string;
  /**
   * died: killed, or a scheduler that exited. crashed: the same, unasked. stopped: told to go, by a deploy or a drain.
   * removed: its Pod was force-deleted, or passed its deletion grace.
   * unseen: nobody could tell that it was alive. partitioned: the same, because its node was cut off or frozen.
   */
  kind: "died" | "crashed" | "stopped" | "removed" | "unseen" | "partitioned";
  at: number;
  until?: number;
}

/** A time in which the spec said one thing: from the edit, which a scheduler had seen by `seenAt`, to the next. */
export interface Period {
  generation: number;
  from: number;
  seenAt?: number;
  until?: number;
}

export interface SchedulePeriod extends Period {
  kind: "cron" | "interval" | "at" | "after" | "manual";
  /** No occurrence lies outside these. For a one-off, both are its time. */
  first: number;
  last: number;
  /** Undefined for a cron other than every minute or every nth, which is taken to be invalid. */
  everyMs: number | undefined;
}

export interface RequestLedger {
  /** It came with the resource, so it must not run. */
  inherited: boolean;
  force: boolean;
  /** It is for each occurrence that is owed, so its number of runs may change. */
  isSeries: boolean;
  /** Its latest entry in status, for each time that it was taken. */
  takes: Map<string, TakenRequest>;
  runIds: Set<string>;
}

export interface Claim {
  runId: string;
  attempt: number;
  timeoutAt: number;
  runner: string | undefined;
  /** The generation and the time that it was made for. */
  generation: number;
  dueAt: number;
  /** Whether it is only a reservation so far. */
  isReserved: boolean;
}

export interface JobLedger {
  name: string;
  namespace: string;
  createdAt: number;
  deletedAt?: number;
  /** The id of the run that is reserved. It may have started, although status does not say so yet. */
  reservedRun?: string;
  deliveries: Delivery[];
  /** Every spec that it has had. */
  specs: ScheduledJobSpec[];
  schedules: SchedulePeriod[];
  suspensions: Period[];
  exclusions: (Period & { dates: string })[];
  /** A job either always has `after`, or never. */
  isFollower: boolean;
  follows: (Period & { after: string })[];
  /** Each run that ended, and each addition to a stretch, with when status first showed it. */
  outcomes: { run: Run; at: number }[];
  /** The latest form of every run and stretch that status ever showed. */
  records: Map<string, Run>;
  /** By their numbers. */
  claims: Map<number, Claim>;
  /** How many status has counted. An observer whose watch had a gap has not seen them all. */
  claimCount: number;
  /** What status last said that it still owed. */
  backlog: BacklogEntry[];
  /** The latest version. */
  latest?: ScheduledJob;
  requests: Map<string, RequestLedger>;
}

export function openJobLedger({ metadata, spec }: ScheduledJob): JobLedger {
  return {
    name: metadata.name,
    namespace: metadata.namespace,
    createdAt: Date.parse(metadata.creationTimestamp),
    deliveries: [],
    specs: [],
    schedules: [],
    suspensions: [],
    exclusions: [],
    isFollower: spec.after !== undefined,
    follows: [],
    outcomes: [],
    records: new Map(),
    claims: new Map(),
    claimCount: 0,
    backlog: [],
    requests: new Map(),
  };
}

/** Call with every version of the resource, in order. No account is taken from the cursor: it is what is being judged. */
export function noteVersion(ledger: JobLedger, job: ScheduledJob, at: number): void {
  noteSpec(ledger, job, at);
  noteRequests(ledger, job);
  const { lastRun, history = [], attempt, backlog = [] } = job.status;
  const reservation = reservationOf(job);
  ledger.backlog = backlog;
  ledger.latest = job;
  ledger.claimCount = job.status.claims ?? 0;
  for (const run of lastRun ? [...history, lastRun] : history) {
    const key = recordKey(run);
    if (hasEnded(run) && ledger.records.get(key)?.finishedAt !== run.finishedAt) ledger.outcomes.push({ run, at });
    ledger.records.set(key, run);
  }
  ledger.reservedRun = reservation && occurrenceId(job, Date.parse(reservation.scheduledAt));
  if (reservation) {
    const { claims, scheduledAt, timeoutSeconds, process, generation } = reservation;
    const dueAt = Date.parse(scheduledAt);
    const claim = { runId: ledger.reservedRun!, attempt: 1, timeoutAt: dueAt + timeoutSeconds * 1000 };
    ledger.claims.set(claims + 1, { ...claim, runner: process.name, generation, dueAt, isReserved: true });
  }
  if (lastRun && attempt) {
    // A reserved run whose start is not known may have begun at its due time.
    const startedAt = attempt.journal && !lastRun.startedAt ? lastRun.scheduledAt : attempt.startedAt;
    const timeoutAt = Date.parse(startedAt) + attempt.timeoutSeconds * 1000;
    const runner = attempt.process?.name ?? attempt.batchJobUid;
    const before = ledger.claims.get(attempt.claim);
    const generation = before && (!before.isReserved || attempt.journal) ? before.generation : job.metadata.generation;
    const claim = { runId: lastRun.id, attempt: lastRun.attempts ?? 1, timeoutAt, runner };
    ledger.claims.set(attempt.claim, {
      ...claim,
      generation,
      dueAt: Date.parse(lastRun.scheduledAt),
      isReserved: false,
    });
  }
}

function noteSpec(
  { specs, schedules, suspensions, exclusions, follows, createdAt }: JobLedger,
  job: ScheduledJob,
  at: number,
): void {
  const { spec, status } = job;
  const { generation } = job.metadata;
  specs[generation - 1] = spec;
  const kind = (["cron", "interval", "at", "after", "manual"] as const).find((field) => spec[field])!;
  const first = Date.parse(spec.at ?? spec.startAt ?? "") || -Infinity;
  const last = Date.parse(spec.at ?? spec.endAt ?? "") || Infinity;
  const minutes = spec.cron ? /^\*(?:\/(\d+))? \* \* \* \*$/.exec(spec.cron) : undefined;
  const everyMs = spec.cron
    ? minutes
      ? Number(minutes[1] ?? 1) * 60_000
      : undefined
    : spec.interval && parseDuration(spec.interval);
  const schedule = schedules.at(-1);
  if (schedule?.kind !== kind || schedule.everyMs !== everyMs || schedule.first !== first || schedule.last !== last) {
    if (schedule) schedule.until = at;
    schedules.push({ generation, from: at, kind, everyMs, first, last });
  }
  if (follows.at(-1)?.after !== spec.after) {
    if (follows[0]) follows.at(-1)!.until = at;
    follows.push({ generation, from: at, after: spec.after! });
  }
  if (follows[0] && (status.observedGeneration ?? -1) >= follows.at(-1)!.generation) follows.at(-1)!.seenAt ??= at;
  const dates = spec.except?.join() ?? "";
  if (exclusions.at(-1)?.dates !== dates) {
    if (exclusions[0]) exclusions.at(-1)!.until = at;
    exclusions.push({ generation, from: at, dates });
  }
  const suspension = suspensions.findLast(({ until }) => until === undefined);
  if (spec.suspend && !suspension) suspensions.push({ generation, from: at });
  if (!spec.suspend && suspension) suspension.until = at;

  for (const period of [schedules.at(-1), suspensions.at(-1), exclusions.at(-1)]) {
    if (!period || period.until !== undefined || (status.observedGeneration ?? -1) < period.generation) continue;
    // A job counts from its creation, unless it was edited before any scheduler saw what it was created with.
    period.seenAt ??= status.observedGeneration === 1 ? createdAt : at;
  }
}

function noteRequests({ requests }: JobLedger, { metadata, status }: ScheduledJob): void {
  const annotation = metadata.annotations?.[REQUEST_ANNOTATION];
  const id = annotation && requestId(annotation);
  if (id && !requests.has(id)) {
    const inherited = status.observedGeneration === -1;
    requests.set(id, {
      inherited,
      force: annotation.includes('"force":true'),
      isSeries: /ReplayFailed|CatchUp/.test(annotation),
      takes: new Map(),
      runIds: new Set(),
    });
  }
  for (const taken of status.requests ?? []) {
    const request = requests.get(taken.id);
    request?.takes.set(taken.takenAt, taken);
    if (taken.runId) request?.runIds.add(taken.runId);
  }
}

/** Stretches can share an id: for two reasons, or from two upstream jobs once `after` has been edited. */
export function recordKey({ id, through, reason, follows, finishedAt }: Run): string {
  // Further down a chain those two follow the same id. This kind of stretch never grows, so its times tell them apart.
  if (through && reason === "Upstream") return `${id} ${reason} ${follows} ${through} ${finishedAt}`;
  return through ? `${id} ${reason} ${follows}` : id;
}

import { Ajv } from "ajv";
import { findCondition, type ScheduledJob } from "../../src/api/scheduled-job.js";
import { statusSchema } from "../../src/api/status-schema.js";
import type { BatchCluster } from "./batch-cluster.js";
import { BURST_CHECKS, isBlinded } from "./burst-checks.js";
import type { Args } from "./handlers.js";
import { STATES } from "./happenings.js";
import { overlapsOf } from "./ledger/checks.js";
import { noteVersion, openJobLedger, type JobLedger } from "./ledger/ledger.js";
import type { World } from "./world.js";

const isValidStatus = new Ajv({ strict: false, validateFormats: false }).compile(statusSchema);

/** Keeps the ledger's account of the resources, and counts the states that they reach. */
export function observe(world: World, cluster: BatchCluster): void {
  const latest = new Map<string, ScheduledJob>();
  const ledgerOf = (job: ScheduledJob): JobLedger =>
    (world.ledger.jobs[(job.spec.args as Args).ledger] ??= openJobLedger(job));
  let holder: string | undefined;
  world.leases.watch((lease) => (holder = lease.holder));
  /** Those that were on their way when their replica stopped leading, and that the next could not know of. */
  const lateClaims = new Set<string>();
  world.store.watch({
    replaced() {},
    changed(job) {
      const before = latest.get(job.metadata.uid);
      latest.set(job.metadata.uid, job);
      const ledger = ledgerOf(job);
      world.burstChecks.stored(job, before);
      noteVersion(ledger, job, world.now);
      if (!isValidStatus(job.status)) {
        world.violate("status fits its schema", JSON.stringify(isValidStatus.errors));
      }
      world.trace?.(
        job.metadata.name,
        job.metadata.generation === before?.metadata.generation ? showStatus(job) : showSpec(job),
      );
      if (before?.status.attempt && before.status.attempt.claim !== job.status.attempt?.claim) countEnd(world, job);
      const isClaim = job.status.attempt && !job.status.attempt.journal && job.status.claims !== before?.status.claims;
      if (isClaim && !holder?.startsWith(`${job.status.lastRun!.runner}_`)) lateClaims.add(claimOf(job));
      else if (before?.status.cursor && isClaim) checkLimit(world, job, lateClaims);
      if (before?.status.reservation && !job.status.reservation && job.status.claims === before.status.claims)
        world.note("reservation released");
      if (job.status.unrepaired) world.noteOnce("failure listed");
      if (job.status.inbox) world.noteOnce("outcome waited for a follower");
      if (job.status.lastRun?.follows && job.status.lastRun.trigger !== "Schedule")
        world.noteOnce("delivery that follows a request");
      if (job.status.backlog) world.noteOnce("backlog kept");
      if (findCondition(job.status, "Completed")) world.noteOnce("job completed");
      if (job.status.waitingSince) world.noteOnce("waited for its group");
      if (job.status.error?.includes("a deleted job")) world.noteOnce("waited for a deleted job");
    },
    deleted(job) {
      ledgerOf(job).deletedAt = world.now;
      world.trace?.(job.metadata.name, "deleted");
      cluster.collectGarbage();
    },
  });
}

const claimOf = ({ metadata, status }: ScheduledJob): string => `${metadata.uid} ${status.claims}`;

/** A world has one handler and one command, and so two groups. */
function checkLimit(world: World, { metadata, spec }: ScheduledJob, lateClaims: Set<string>): void {
  const limit = spec.concurrency?.limit;
  if (!limit || isBlinded(world, /write timed out/)) return;
  const others = world.store.list().filter(
    (job) =>
      job.metadata.uid !== metadata.uid &&
      job.spec.handler === spec.handler &&
      job.status.attempt &&
      !lateClaims.has(claimOf(job)) &&
      // The journal may have the outcome of one that was reserved.
      !job.status.attempt.journal,
  ).length;
  if (others > 0) world.noteOnce("group limit checked");
  if (others >= limit) world.violate(BURST_CHECKS.limit, `${metadata.name} started beside ${others} others`);
}

function countEnd(world: World, { status: { lastRun, crashes, throttle } }: ScheduledJob): void {
  if (lastRun?.status === "Deferred") world.note("run Deferred");
  if (lastRun?.error?.includes("could not start it")) world.note("claim given back unstarted");
  if (lastRun?.error?.includes("could not be seen alive")) world.note("gone a minute after the timeout");
  if (/(died|was deleted) in mid-run/.test(lastRun?.error ?? "")) world.note("gone on evidence");
  if (lastRun?.interruptions) world.noteOnce("attempt repeated for free");
  if (throttle) world.noteOnce("crowd throttled");
  if (crashes && crashes.count > 1) world.note("crash backoff");
}

export function countResults(world: World): void {
  for (const job of world.ledger.jobs) {
    for (const { reason, status } of job.records.values()) {
      const name = reason ? `reason ${reason}` : `run ${status}`;
      const state = STATES.find((each) => each === name);
      if (state) world.note(state);
    }
    for (const { takes } of job.requests.values()) {
      for (const { status } of takes.values()) if (status === "Refused") world.note("request refused");
    }
    if (!overlapsOf(job, world.ledger).next().done) world.note("overlap within the exception");
  }
}

function showSpec({ metadata, spec }: ScheduledJob): string {
  const shown = { ...spec, scheduler: undefined, handler: undefined, args: undefined, historyLimit: undefined };
  return `v${metadata.resourceVersion} spec ${JSON.stringify(shown).replaceAll('"', "")}`;
}

function showStatus({
  metadata,
  status: { lastRun: run, attempt, reservation, cursor, history, busy, backlog, error, feed, upstream, inbox },
}: ScheduledJob): string {
  const stretch = history?.[0]?.through ? history[0] : undefined;
  return [
    `v${metadata.resourceVersion}`,
    run && `${run.id} ${run.status} attempts=${run.attempts}`,
    run?.reason,
    attempt && `claim=${attempt.claim} on=${attempt.process?.name ?? attempt.batchJobUid ?? "Job"}`,
    reservation && `reserved=${reservation.page}/${reservation.slot} for ${reservation.scheduledAt.slice(11)}`,
    reservation?.probe && `probe=${reservation.probe}`,
    attempt?.journal && `journal=${attempt.journal.page}/${attempt.journal.slot}`,
    attempt?.stopping && `stopping=${attempt.stopping}`,
    `cursor=${cursor?.through.slice(11)}`,
    cursor?.paused,
    feed && `feed=${feed.version}/${feed.outcomes?.[0]?.number ?? ""}..${feed.count}`,
    upstream && `taken=${upstream.name}/${upstream.feed}/${upstream.taken}`,
    inbox && `inbox=${inbox.map(({ number }) => number)}`,
    backlog && `backlog=${backlog.map(({ next, last }) => `${next.slice(11)}..${last.slice(11)}`)}`,
    error !== run?.error && JSON.stringify(error?.slice(0, 70)),
    busy && `busy=${busy.until.slice(11)}`,
    stretch && `[${stretch.reason} ${stretch.count} from ${stretch.scheduledAt.slice(11)}]`,
    run?.error && JSON.stringify(run.error.slice(0, 70)),
  ]
    .filter(Boolean)
    .join(" ");
}

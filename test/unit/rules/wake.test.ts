// A rule that depends on time must ask to be woken (src/rules/wake.ts), or a job would sleep through its deadline.
import fc from "fast-check";
import { expect, it } from "vitest";
import { MemoryJobStore } from "../../../src/memory/job-store.js";
import { toManifest } from "../../../src/api/scheduled-job.js";
import { readSettings } from "../../../src/api/settings.js";
import { decide } from "../../../src/rules/decide.js";
import { startReserved } from "../../../src/rules/reservation.js";
import { formatInstant } from "../../../src/schedule/instant.js";

const START = Date.parse("2027-01-04T23:50:00Z");
const SELF = { id: "self", name: "self" };
const maybe = (...values) => fc.constantFrom(undefined, ...values);

const specs = fc
  .tuple(
    fc.constantFrom(
      { interval: 7 },
      { interval: "5m" },
      { cron: "*/3 * * * *", except: ["2027-01-05"] },
      { cron: "* * * * *", jitter: 20 },
      { at: formatInstant(START + 90_000), deleteAfter: "5m" },
    ),
    fc.record({
      catchUp: maybe("All", "None"),
      overlap: maybe(undefined, "Replace"),
      startingDeadline: maybe(undefined, 20, 100),
      timeout: maybe(10),
    }),
  )
  .map(([schedule, policies]) => ({ handler: "./job.js", ...schedule, ...policies }));

const crash = { kind: "failed", reason: "Interrupted", error: "died", crashed: true };
const steps = fc.record({
  afterMs: maybe(500, 20_000, 200_000),
  hasRoom: fc.boolean(),
  isOffered: fc.boolean(),
  isHeard: fc.boolean(),
  outcome: maybe(
    { kind: "succeeded" },
    { kind: "deferred", deferMs: 30_000 },
    { kind: "failed", reason: "HandlerError", error: "boom" },
    crash,
    { ...crash, blameless: true, contention: { handler: "./job.js", runs: 8 } },
  ),
  /** How far towards the wake time to look. */
  fractions: fc.array(fc.double({ min: 0, max: 1, noNaN: true }), { maxLength: 2 }),
});

it("no decision changes before its wake time", () => {
  const reached = new Set();
  const walk = (spec, path) => {
    let now = START;
    let job = new MemoryJobStore({ now: () => now }).apply(toManifest("job", spec));
    let [since, deliveredSince, isStartUnrecorded] = [undefined, undefined, false];
    for (const { afterMs, hasRoom, isOffered, isHeard, outcome, fractions } of path) {
      const claim = job.status.attempt?.claim;
      const ended = outcome && { state: "ended", outcome, endedAt: now };
      const heard = new Set(isHeard ? job.status.outbox?.map(({ run }) => run.id) : []);
      deliveredSince = heard.size > 0 ? (deliveredSince ?? now) : undefined;
      const decideAt = (time) => {
        const { attempt, nextRunAt, outbox = [] } = job.status;
        const running = { state: "running", since: now, seenAlive: true };
        const dueAt = Date.parse(nextRunAt);
        return decide(job, readSettings(job), {
          now: time,
          dueBy: time,
          leadingSince: START,
          process: SELF,
          specCheck: "ready",
          kubeJobs: [],
          observation: attempt && { report: (attempt.claim === claim && ended) || running, confirmedAt: time },
          turn: { granted: hasRoom && since !== undefined, since },
          burst: {
            offer: isOffered ? { dueAt, startBy: dueAt + 40_000, place: { page: "page", slot: 0 } } : undefined,
            isHeld: true,
            isStartUnrecorded,
          },
          delivery: {
            listeners: ["onRun"],
            isDelivered: (_, { id }) => heard.has(id),
            deliveredSince: outbox.some(({ run }) => heard.has(run.id)) ? deliveredSince : undefined,
          },
        });
      };

      let decision = decideAt(now);
      for (let turns = 0; turns < 10; turns++, decision = decideAt(now)) {
        const getsInLine = since === undefined && decision.dueSince !== undefined;
        since = decision.dueSince === undefined ? undefined : (since ?? now);
        if (decision.write) [job, isStartUnrecorded] = [{ ...job, status: decision.write.status }, false];
        else if (decision.startsReserved && hasRoom && decision.dueSince <= now) {
          [job, isStartUnrecorded] = [{ ...job, status: startReserved(job, { at: now, noticedAt: now }) }, true];
        } else if (!getsInLine) break;
      }
      expect(decision.write).toBeUndefined();

      const lastMs = Math.min((decision.wakeAt ?? Infinity) - 1 - now, 2 * 86_400_000);
      for (const fraction of [...fractions, 1]) {
        const time = now + Math.floor(fraction * lastMs);
        const later = decideAt(time);
        // An excluded day is recorded hourly, on purpose.
        if (later.write?.changes[0] && later.write.changes.every(({ reason }) => reason === "Excluded")) continue;
        expect(later, `at ${formatInstant(time)}`).toEqual(decision);
      }
      const { reservation, waitingSince, throttle, crashes, outbox, lastRun } = job.status;
      const { isExpired } = decision;
      for (const [name, value] of Object.entries({
        reservation,
        waitingSince,
        throttle,
        crashes,
        outbox,
        isStartUnrecorded,
        isExpired,
      }))
        if (value) reached.add(name);
      reached.add(lastRun?.status);
      now += afterMs ?? Math.min(lastMs + 1, 900_000);
    }
  };
  fc.assert(fc.property(specs, fc.array(steps, { minLength: 15, maxLength: 25 }), walk), { seed: 1, numRuns: 300 });
  expect([...reached]).toEqual(
    expect.arrayContaining([
      ...["reservation", "waitingSince", "throttle", "crashes", "outbox", "isStartUnrecorded", "isExpired"],
      ...["Running", "Retrying", "Deferred", "Succeeded"],
    ]),
  );
});

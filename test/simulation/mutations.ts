// Rules that are undone in the source itself, to show that the checks notice.
import { readFileSync } from "node:fs";
import type { Plugin } from "esbuild";
import type { Fault } from "./happenings.js";

/** A file of src, some of its text, and what takes the place of that. */
type Edit = [file: string, from: string, to: string];

interface Mutation {
  /** Those that the rule guards against. The world has no others. */
  faults: Fault[];
  chains?: boolean;
  large?: boolean;
  edits: Edit[];
}

const OWED = "rules/owed.ts";
const CHAIN_CURSOR = "rules/chains/chain-cursor.ts";
const BLOCKED = "rules/chains/blocked.ts";
const INCIDENT = "rules/notices/incident.ts";
const PROBLEMS = "rules/notices/problems.ts";
const NOTIFIER = "notices/notifier.ts";
const PROBE = "controller/bursts/probe.ts";
const PAGE = "controller/bursts/page.ts";
const RECOVERY = "controller/bursts/recovery.ts";

const NO_EARLY_ANNOUNCEMENTS: Edit = [
  "controller/bursts/early-announcements.ts",
  "if (slot && write &&",
  "if (false &&",
];

/** These need `--operator`. An operator's world has all of its faults, whichever rule is undone. */
const OPERATOR_EDITS = {
  "suspension-owed": ["rules/history.ts", 'Suspended: "Suspended",', ""],
  "backfill-owed": [OWED, ' || run.trigger === "Backfill"', ""],
  "cancel-owed": [OWED, 'reason === "Cancelled" &&', "false &&"],
  "miss-owed": ["rules/history.ts", 'StartingDeadline: "Missed",', ""],
  "no-early-recovery": [PROBLEMS, " && owedCount === 0", ""],
  "kept-date": ["rules/days.ts", "earlierDay(job, run);", "undefined;"],
  "same-args": [OWED, "return hasArgs(run);", "return false;"],
  "owed-stays": [
    OWED,
    "if (!entry.untilNextSuccess)",
    'if (!entry.untilNextSuccess && situation.settings.catchUp === "All")',
  ],
  "follower-ranges": ["rules/entry-list.ts", "first ? timingOfChain(first)", "false ? {}"],
  "rest-of-range": [
    "rules/requests/repairs.ts",
    "notBeingReplayed(job, partsIn(job, wanted, period));",
    "partsIn(job, wanted, period).filter((entry) => !isBeingReplayed(job, lastOf(entry)));",
  ],
  "own-error": ["api/owed-entry.ts", "span.last === last ? entry.error", "true ? entry.error"],
  "requests-only": ["rules/requests/cancel.ts", 'open?.trigger !== "Schedule" &&', ""],
  "whole-days": ["client/periods.ts", "parseEnd(to,", "parseInstant(to,"],
  "later-attempt": ["api/health.ts", "run.error || !isLaterAttempt", "true"],
  "cancelled-not-retrying": ["api/health.ts", ' || status.attempt?.stopping === "Cancelled"', ""],
  "own-namespace": ["client/history.ts", "each.namespace === namespace &&", ""],
  "only-what-was-seen": ["client/owed-requests.ts", "encodePeriods(entries.map(periodOf))", "undefined"],

  // These need `--chains` as well.
  gaps: ["rules/chains/gaps.ts", "of missedUpTo(draft, end)", "of []"],
  "own-last-occurrence": [CHAIN_CURSOR, "if (isInitialised(job) && (cron", "if (false && (cron"],
  "new-upstream": [CHAIN_CURSOR, "taken: dropped };\n  markPossibleGap(draft);", "taken: dropped };"],
  "blocked-days": ["rules/chains/not-followed.ts", "if (!atFault ||", "if (true ||"],
  "repair-in-suspension": [BLOCKED, "notBeingReplayed(draftedJob(situation), [entry])", "[]"],
  "forgotten-above": [BLOCKED, 'if (isAwaited) return "run";', ""],
  "left-out": ["rules/chains/left-out.ts", "!plan.next ||", "true ||"],
  needs: ["rules/chains/needs.ts", 'field === "needs" ? proof', "false ? proof"],
  unblocking: [BLOCKED, "relist(draft, changed);", "return;"],

  // These need `--notices` in place of `--operator`.
  "later-outage": [INCIDENT, "open.hasWorkedAgain && job.status.unrepaired !== undefined", "false"],
  reminder: [INCIDENT, "RECALL_AFTER_MS = DAY", "RECALL_AFTER_MS = 100 * DAY"],
  "stored-wait": [INCIDENT, "open.wellSince && isWell(", "Date.parse(open.wellSince) >= facts.leadingSince && isWell("],
  budget: ["rules/notices/budget.ts", "(FULL_HAND - count)", "Infinity"],
  "open-in-suspension": [
    INCIDENT,
    "if (!isSuspended(current))",
    "if (isSuspended(current)) status.notice = undefined; else",
  ],
  deletion: [NOTIFIER, "this.noteDeletion(job, stored)", "this.forget(uid)"],
  stall: ["notices/stall-watch.ts", "STALLED_AFTER_MS = MINUTE", "STALLED_AFTER_MS = Infinity"],
  "no-retry": [PROBLEMS, 'state !== "retrying"', "true"],
  "short-leaders": [NOTIFIER, "RECENT_MS = MINUTE", "RECENT_MS = Infinity"],
} satisfies Record<string, Edit>;

export const MUTATIONS = {
  ...(Object.fromEntries(
    Object.entries(OPERATOR_EDITS).map(([rule, edit]) => [rule, { faults: [], edits: [edit] }]),
  ) as Record<keyof typeof OPERATOR_EDITS, Mutation>),
  "first-try": {
    faults: [],
    edits: [
      ["notices/outlet.ts", "this.untried.set(subject,", "this.failed.set(subject,"],
      ["notices/outlet.ts", "this.planTurn(this.firstTryAt());", "this.planTurn(this.retryAt());"],
      ["notices/outlet.ts", "each.failures < best.failures", "false"],
      ["notices/outlet.ts", "failure && !failure.isRefusal", "failure"],
    ],
  },
  "fresh-probe": {
    faults: ["watch lags", "handler runs long", "suspended or resumed", "other field edited"],
    edits: [
      [PROBE, " && this.ports.clock.monotonic() - monotonic <= FRESH_MS", ""],
      [PROBE, "SLOW_PROBES_THAT_END_A_BURST = 3", "SLOW_PROBES_THAT_END_A_BURST = Infinity"],
    ],
  },
  throttle: {
    faults: ["crash"],
    edits: [
      [
        "controller/concurrency/limiter.ts",
        "throttleOf(handlerPool))",
        "demand.isReserved ? Infinity : throttleOf(handlerPool))",
      ],
    ],
  },
  "at-most-once": {
    faults: ["crash between two steps"],
    edits: [["rules/reservation.ts", "settings.maxAttempts === 1", "false"]],
  },
  overdue: {
    faults: ["crash"],
    edits: [["api/health.ts", "const phase = phaseOf(job.status);", "if (job.status.reservation) return Infinity; $&"]],
  },
  "own-field": {
    faults: [],
    edits: [
      [
        "rules/reservation.ts",
        "status.reservation = {",
        'status.lastRun = { id: "next", trigger: "Schedule", scheduledAt: formatInstant(dueAt), status: "Queued" }; $&',
      ],
    ],
  },
  "earlier-line": {
    faults: ["graceful stop"],
    edits: [["rules/schedule.ts", "queuedUnderEarlierLeaderSince(situation, dueAt) ??", ""]],
  },
  "maker-first": {
    faults: ["graceful stop"],
    edits: [[RECOVERY, 'this.enter(page, "draining");', 'this.enter(page, "settled");']],
  },
  "journal-times": {
    faults: ["crash"],
    edits: [[RECOVERY, "timeOf(job, entry.endedMs)", "undefined"]],
  },
  unrepaired: {
    faults: ["handler fails", "other field edited"],
    edits: [[OWED, "if (!entry.untilNextSuccess)", "if (false)"]],
  },
  "upstream-success": {
    faults: ["handler fails"],
    chains: true,
    edits: [["rules/chains/inbox.ts", "outcome.cause !== undefined", "false"]],
  },
  "keep-until-taken": {
    faults: ["watch lags", "crash", "trigger"],
    chains: true,
    edits: [["rules/chains/feed.ts", "Math.min(least, takenBy(each, situation))", "least"]],
  },
  "take-once": {
    faults: ["other field edited", "trigger"],
    chains: true,
    edits: [
      [
        "rules/chains/inbox.ts",
        "for (const outcome of feed.outcomes ?? []) {",
        "if (draft.job.metadata.generation !== status.observedGeneration && position.taken) status.upstream = { ...position, taken: position.taken - 1 }; $&",
      ],
    ],
  },
  "new-feed": {
    faults: ["job deleted and created again"],
    chains: true,
    edits: [[CHAIN_CURSOR, "feed: feed.version, taken: dropped", "feed: feed.version"]],
  },
  limit: {
    faults: [],
    edits: [["controller/concurrency/limiter.ts", "isReserved ? pool.finishing.size", "isReserved ? Infinity"]],
  },
  "journal-outcomes": {
    faults: ["crash"],
    edits: [[PAGE, "MARKS.indexOf(mark)", "1"]],
  },
  predecessor: {
    faults: ["graceful stop", "job deleted and created again", "handler runs long"],
    edits: [[RECOVERY, "!this.host.cache.isTombstone(job.metadata.uid) ||", "true ||"]],
  },
  "small-pages": {
    faults: [],
    large: true,
    edits: [
      [
        PAGE,
        "spans: spansOf(entries)",
        "spans: entries.map((entry) => [1, entry?.mark, entry?.endedMs, entry?.endedMs])",
      ],
    ],
  },
  followed: {
    faults: [],
    chains: true,
    edits: [["rules/reservation.ts", "if (status.feed) return undefined;", ""]],
  },
  "early-delivery": {
    faults: ["graceful stop"],
    large: true,
    edits: [NO_EARLY_ANNOUNCEMENTS],
  },
  "deleted-runs": {
    faults: ["crash", "all jobs deleted and created again"],
    large: true,
    edits: [NO_EARLY_ANNOUNCEMENTS, [RECOVERY, "!this.host.cache.isTombstone(job.metadata.uid) ||", "true ||"]],
  },
  "time-to-record": {
    faults: [],
    large: true,
    edits: [["api/health.ts", "if (reservation) return recordDeadline(reservation);", ""]],
  },
} satisfies Record<string, Mutation>;

export function mutationOf(rule: string | undefined): Mutation | undefined {
  return MUTATIONS[rule ?? ""];
}

export function mutate(rule: string | undefined): Plugin {
  const edits = mutationOf(rule)?.edits ?? [];
  return {
    name: "mutate",
    setup: (build) =>
      build.onLoad({ filter: /\.ts$/ }, ({ path }) => {
        let contents = readFileSync(path, "utf8");
        for (const [file, from, to] of edits.filter(([file]) => path.endsWith(`/src/${file}`))) {
          if (!contents.includes(from)) throw new Error(`To undo ${rule}, ${file} must have: ${from}`);
          contents = contents.replace(from, to);
        }
        return { contents, loader: "ts" };
      }),
  };
}

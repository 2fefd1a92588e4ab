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

const PROBE = "controller/bursts/probe.ts";
const PAGE = "controller/bursts/page.ts";
const RECOVERY = "controller/bursts/recovery.ts";

const NO_EARLY_ANNOUNCEMENTS: Edit = [
  "controller/bursts/early-announcements.ts",
  "if (slot && write &&",
  "if (false &&",
];

export const MUTATIONS = {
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
    edits: [["rules/repairs.ts", "if (isOwed || awaitsReplay", "if (awaitsReplay"]],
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
        "status.upstream = { ...position, taken };",
        "status.upstream = { ...position, taken: taken - Number(draft.job.metadata.generation !== status.observedGeneration) };",
      ],
    ],
  },
  "new-feed": {
    faults: ["job deleted and created again"],
    chains: true,
    edits: [["rules/chains/inbox.ts", "feed: version, taken: 0", "feed: version"]],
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

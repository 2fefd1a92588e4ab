import type { ScheduledJobSpec } from "./types.generated.js";

interface SpecRule {
  /** In CEL, for the API server. */
  rule: string;
  /** The same rule, for checks that have no cluster. */
  holds(spec: ScheduledJobSpec): boolean;
  message: string;
}

const FOLLOWS = "(has(self.job) && has(self.job.follow) && self.job.follow)";

const isRecurring = (spec: ScheduledJobSpec): boolean =>
  (spec.cron ?? spec.interval ?? spec.after) !== undefined || (spec.job?.follow === true && !hasOwnSchedule(spec));

export function hasOwnSchedule({ cron, interval, at, after, manual }: ScheduledJobSpec): boolean {
  return (cron ?? interval ?? at ?? after) !== undefined || manual === true;
}

/** The rules that span fields. */
export const SPEC_RULES: SpecRule[] = [
  {
    rule: `[has(self.cron), has(self.interval), has(self.at), has(self.after), has(self.manual) && self.manual].filter(given, given).size() in (${FOLLOWS} ? [0, 1] : [1])`,
    holds: ({ cron, interval, at, after, manual, job }) =>
      (job?.follow ? [0, 1] : [1]).includes(
        [cron, interval, at, after, manual || undefined].filter((given) => given !== undefined).length,
      ),
    message: "set exactly one of cron, interval, at, after and manual: true",
  },
  {
    rule: "!has(self.after) || !(has(self.timezone) || has(self.jitter) || has(self.deleteAfter) || (has(self.overlap) && self.overlap == 'Replace'))",
    holds: ({ after, timezone, jitter, deleteAfter, overlap }) =>
      after === undefined || ((timezone ?? jitter ?? deleteAfter) === undefined && overlap !== "Replace"),
    message:
      "a job with after takes its times and zone from the job that it follows: remove timezone, jitter, deleteAfter and overlap: Replace",
  },
  {
    rule: "!has(self.timezone) || !has(self.interval) || (type(self.interval) == string && self.interval.matches('^[0-9wd]*[wd]$'))",
    holds: ({ timezone, interval }) =>
      timezone === undefined || interval === undefined || /^[\dwd]*[wd]$/.test(String(interval)),
    message:
      "an interval takes a timezone only if it is whole days or weeks, written with d or w: write 1d for 24h, or remove timezone, or use cron",
  },
  {
    rule: `has(self.cron) || has(self.interval) || has(self.after) || (${FOLLOWS} && !has(self.at) && !(has(self.manual) && self.manual)) || !(has(self.startAt) || has(self.endAt) || has(self.except))`,
    holds: (spec) => isRecurring(spec) || (spec.startAt ?? spec.endAt ?? spec.except) === undefined,
    message: "startAt, endAt and except apply only to cron, interval and after: remove them",
  },
  {
    rule: "!has(self.deleteAfter) || has(self.at) || has(self.endAt)",
    holds: ({ deleteAfter, at, endAt }) => deleteAfter === undefined || (at ?? endAt) !== undefined,
    message: "deleteAfter applies only to a job that completes: remove it, or set at or endAt",
  },
  {
    rule: `has(self.handler) || ${FOLLOWS} || (has(self.job) && (has(self.job.cronJob) || has(self.job.template)))`,
    holds: ({ handler, job }) => (handler ?? job?.cronJob ?? job?.template) !== undefined || job?.follow === true,
    message: "say what to run: a handler such as ./jobs.js#sendInvoices, or for a command job.cronJob or job.template",
  },
  {
    rule: `!has(self.job) || !(has(self.job.cronJob) || ${FOLLOWS}) || !(has(self.handler) || has(self.job.template))`,
    holds: ({ handler, job }) =>
      !job || (job.cronJob === undefined && !job.follow) || (handler ?? job.template) === undefined,
    message:
      "with job.cronJob or job.follow, the CronJob brings its own command and Pod: remove handler and job.template",
  },
  {
    rule: "!has(self.job) || !has(self.handler) || self.mode == 'Job'",
    holds: ({ job, handler, mode }) => job === undefined || handler === undefined || mode === "Job",
    message: "job applies only in Job mode: remove it, or set mode: Job",
  },
];

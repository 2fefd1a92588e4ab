import { flag, integer, integerOrText, list, object, text, type Schema } from "./json-schema.js";
import { DEFAULT_SCHEDULER, DNS_LABEL, MAX_SCHEDULER_LENGTH } from "./names.js";
import { SPEC_RULES } from "./spec-rules.js";

/**
 * The API server fills these in. Never add one: an older scheduler would find a field that it does not know in every
 * job of the cluster, and run none of them.
 */
export const STORED_DEFAULTS = {
  mode: "InProcess",
  suspend: false,
  catchUp: "Latest",
  scheduler: DEFAULT_SCHEDULER,
} as const;

/** The scheduler fills in the rest. */
export const DEFAULTS = {
  ...STORED_DEFAULTS,
  overlap: "Skip",
  timeout: { InProcess: "1h", Job: "24h" },
  maxAttempts: 3,
  backoff: "10s",
  historyLimit: { succeeded: 5, failed: 20 },
  startTimeout: "15m",
  concurrencyLimit: 100,
} as const;

export const MAX_NEEDS = 10;
export const MAX_ATTEMPTS = 1000;

const DURATION = "^([0-9]+|([0-9]+w)?([0-9]+d)?([0-9]+h)?([0-9]+m)?([0-9]+s)?)$";
const NAME_PATTERN = "^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$";
const QUANTITY = "^([0-9]+(\\.[0-9]*)?|\\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$";

/** Checked in CEL rather than by a pattern, so that the message can show the right form. */
function duration(description: string, leastSeconds: 0 | 1): Schema {
  const digit = leastSeconds === 0 ? "[0-9]" : "[1-9]";
  return integerOrText(`${description} A number of seconds, or such as 90s, 5m, 1h30m or 1d.`, {
    maxLength: 32,
    minimum: leastSeconds,
    "x-kubernetes-validations": [
      {
        rule: `type(self) != string || (self.matches('${DURATION}') && self.matches('${digit}'))`,
        message: `must be a number of seconds or a duration such as 90s, 5m, 1h30m or 1d${leastSeconds ? ", and at least 1s" : ""}`,
      },
    ],
  });
}

function dnsLabel(maxLength: number): string {
  return `[a-z0-9]([-a-z0-9]{0,${maxLength - 2}}[a-z0-9])?`;
}

function time(description: string): Schema {
  return text(`${description} An ISO date or time, read in the job's zone if it has no offset.`, { maxLength: 64 });
}

function quantities(description: string): Schema {
  return {
    description,
    type: "object",
    additionalProperties: integerOrText("A quantity, such as 500m or 2Gi.", { pattern: QUANTITY, maxLength: 32 }),
  };
}

export const specSchema: Schema = object(
  "When to run, and what.",
  {
    cron: text(
      'Five cron fields, such as "0 2 * * *", or a macro such as @daily. Up to 10 expressions may be separated by ";" or line ends. Set exactly one of cron, interval, at, after and manual.',
      { maxLength: 512 },
    ),
    interval: duration(
      "The time between occurrences, counted from startAt, else from creation and then from the last occurrence.",
      1,
    ),
    at: time("Runs once, at this time. A time that is over a minute past when it is set is recorded Missed."),
    after: text(
      "Another job of this namespace and scheduler. Each time that job succeeds, this job runs for the same day.",
      {
        maxLength: 253,
        pattern: NAME_PATTERN,
      },
    ),
    needs: list(
      "Other jobs of this namespace and scheduler. Each occurrence waits until they have done theirs of the same date. This job and those must have catchUp: All.",
      text("A job's name.", { maxLength: 253, pattern: NAME_PATTERN }),
      { maxItems: MAX_NEEDS },
    ),
    manual: flag("With true, the job has no occurrences and runs only on request."),
    startAt: time("No occurrence is earlier than this. For an interval, it is the first occurrence."),
    endAt: time("No occurrence is later than this. A date includes that whole day."),
    except: list(
      "Days in the job's zone whose occurrences are Skipped.",
      text("A date such as 2027-12-25, or a range such as 2027-12-24..2027-12-31.", { maxLength: 32 }),
      { maxItems: 200 },
    ),
    deleteAfter: duration(
      "Deletes the resource this long after it is Completed, if its last run succeeded. Defaults to never.",
      0,
    ),
    timezone: text(
      "The job's IANA zone, such as America/New_York. Defaults to the scheduler's, else UTC. An interval uses UTC, unless it is in whole days and this field is set.",
      {
        maxLength: 64,
      },
    ),
    handler: text(
      "The function or class to call, as ./module#export relative to the app folder. Without #, the default export. Leave it out for a job with a command.",
      {
        maxLength: 512,
        "x-kubernetes-validations": [
          {
            rule: "self.matches('^[.]/[^#]+(#[^#]+)?$')",
            message: "must be ./module#export relative to the app folder, such as ./jobs.js#sendInvoices",
          },
        ],
      },
    ),
    args: {
      description: "Any JSON object up to 16 KiB, handed to the handler as context.args.",
      type: "object",
      additionalProperties: true,
      "x-kubernetes-preserve-unknown-fields": true,
    },
    mode: text(
      "InProcess calls the handler inside the scheduler. Job gives each attempt a Pod of its own, as a job with a command always has.",
      {
        title: "Mode",
        enum: ["InProcess", "Job"],
        default: DEFAULTS.mode,
      },
    ),
    suspend: flag("Starts no occurrence while true. A run under way finishes, and requests still work.", {
      default: DEFAULTS.suspend,
    }),
    catchUp: text(
      "What runs after downtime: the Latest missed occurrence, All of them in order, or None that is over a minute late.",
      { title: "CatchUp", enum: ["Latest", "All", "None"], default: DEFAULTS.catchUp },
    ),
    overlap: text(
      "When an occurrence falls due during a scheduled run: Skip it, or Replace that run once it has stopped. Defaults to Skip.",
      {
        title: "Overlap",
        enum: ["Skip", "Replace"],
      },
    ),
    startingDeadline: duration("An occurrence later than this is recorded Missed and not run.", 1),
    timeout: duration(
      `The limit for one attempt. Defaults to ${DEFAULTS.timeout.InProcess}, and to ${DEFAULTS.timeout.Job} in Job mode.`,
      1,
    ),
    retry: object("How a failed attempt is repeated.", {
      maxAttempts: integer(
        `Attempts for one run, the first included. Defaults to ${DEFAULTS.maxAttempts}; 1 gives at most once.`,
        {
          minimum: 1,
          maximum: MAX_ATTEMPTS,
        },
      ),
      backoff: duration(
        `The wait before the second attempt. It doubles up to 10m, or stays if it is longer. Defaults to ${DEFAULTS.backoff}.`,
        0,
      ),
    }),
    jitter: duration("Delays each start by up to this much, never past the next occurrence.", 0),
    concurrency: object("How many runs of different jobs may go at once. Runs of one job never overlap.", {
      group: text(
        "Jobs with the same group count together. Defaults to all jobs with this handler or template; a job of a schedule in code is its own group.",
        { pattern: DNS_LABEL.source, maxLength: 63 },
      ),
      limit: integer(
        `A run starts only while fewer than this many runs of its group are going. Defaults to ${DEFAULTS.concurrencyLimit}.`,
        { minimum: 1, maximum: 100_000 },
      ),
    }),
    historyLimit: object("How many earlier runs status.history keeps.", {
      succeeded: integer(
        `Succeeded entries, and as many Skipped ones. Defaults to ${DEFAULTS.historyLimit.succeeded}.`,
        {
          minimum: 0,
          maximum: 100,
        },
      ),
      failed: integer(`Failed, Cancelled and Missed entries. Defaults to ${DEFAULTS.historyLimit.failed}.`, {
        minimum: 0,
        maximum: 100,
      }),
    }),
    job: object("The Pod of each attempt, in Job mode.", {
      resources: object("Replaces the resources of the handler's container, or of a command's first container.", {
        requests: quantities("What the container is sure to get, by resource name."),
        limits: quantities("What the container may use at most, by resource name."),
      }),
      cronJob: text(
        "In place of a handler: a CronJob whose jobTemplate to run. It must be handed over to this job, as scheduledjobs adopt does.",
        { maxLength: 52, pattern: NAME_PATTERN },
      ),
      follow: flag(
        "Runs the CronJob of this job's name, or the one in cronJob, and takes from it each setting that this spec leaves out: schedule, zone, deadlines and retries.",
      ),
      template: text(
        "The name of one of the chart's jobTemplates. With a handler it defaults to the chart's own. Without a handler, the template must set a command.",
        {
          pattern: DNS_LABEL.source,
          maxLength: 63,
        },
      ),
      startTimeout: duration(
        `The attempt fails if its Pod has not started by then. Defaults to ${DEFAULTS.startTimeout}.`,
        1,
      ),
    }),
    scheduler: text(
      "Which scheduler owns this job, where a namespace has several apps. A scheduler that serves many namespaces is named cluster.NAMESPACE.",
      {
        pattern: `^(${dnsLabel(MAX_SCHEDULER_LENGTH)}|cluster[.]${dnsLabel(63)})$`,
        maxLength: 71,
        default: DEFAULTS.scheduler,
      },
    ),
  },
  {
    title: "ScheduledJobSpec",
    "x-kubernetes-validations": SPEC_RULES.map(({ rule, message }) => ({ rule, message })),
  },
);

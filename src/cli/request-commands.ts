import { InvalidArgumentError, Option, type Command } from "commander";
import { messageOf } from "../lib/error-text.js";
import { parseArgs } from "../api/request.js";
import type { Run } from "../api/scheduled-job.js";
import { statusSchema } from "../api/status-schema.js";
import type { DashboardOptions } from "./dashboard.js";
import type { AdoptOptions } from "./adopt/command.js";
import type { CatchUpOptions } from "./catch-up.js";
import type { DismissOptions } from "./dismiss.js";
import type { HistoryOptions } from "./inspect.js";
import type { LogsOptions } from "./logs.js";
import type { JobCommandOptions } from "./open-jobs.js";
import {
  dashboardPortOption,
  hasDefaultPort,
  namespacesOption,
  outputOption,
  withChoice,
  withCluster,
  withOwedPeriod,
  withSelection,
} from "./options.js";
import type { BackfillOptions, CancelOptions, ReplayOptions, TriggerOptions } from "./requests.js";
import type { ResumeOptions, SuspendOptions } from "./suspend.js";
import { printable } from "../lib/printable.js";

const RUN_STATUSES = statusSchema.properties?.lastRun?.properties?.status?.enum as Run["status"][];
const NAME = ["<name>", "the ScheduledJob"] as const;
const NAMES = ["[name...]", "the ScheduledJobs"] as const;
const WAIT = ["--wait", "show progress until it ends, and exit 1 unless it succeeded"] as const;
const ALONE = ["--alone", "do not run the jobs that follow it"] as const;
const FORCE = ["--force", "also run the days that a job above it has not done"] as const;

/** The commands that read and steer the jobs of a cluster. */
export function addRequestCommands(program: Command): void {
  const command = (name: string, description: string): Command =>
    withCluster(program.command(name).description(description)).addOption(outputOption());

  withSelection(command("list", "List the jobs of a namespace"))
    .option("--unhealthy", "only the jobs that need attention")
    .action(guarded(async (options: JobCommandOptions) => (await import("./inspect.js")).list(options)));

  withSelection(command("history", "List runs, newest first"))
    .argument("[name]", "the ScheduledJob (default: all)")
    .option("--from <time>", "only runs that were due or ended from then: an ISO date or time, in the job's zone")
    .option("--to <time>", "and until then; a date takes in that whole day. Either reaches back into the archive")
    .option("--limit <n>", "how many to print", parseLimit, 25)
    .option("--status <list>", "only runs with one of these statuses, such as failed,missed", parseStatuses)
    .action(
      guarded(async (name: string | undefined, options: HistoryOptions) =>
        (await import("./inspect.js")).history(name, options),
      ),
    );

  command("logs", "Print the log of a run, while Kubernetes has it")
    .argument(...NAME)
    .argument("[run-id]", "a run in its history (default: the latest)")
    .addOption(new Option("-f, --follow", "go on printing until the run has ended").conflicts("output"))
    .action(
      guarded(async (name: string, runId: string | undefined, options: LogsOptions) =>
        (await import("./logs.js")).logs(name, runId, options),
      ),
    );

  command("trigger", "Run a job now")
    .argument(...NAME)
    .option("--args <json>", "a JSON object to merge over spec.args, for this run alone", toArgs)
    .option(...ALONE)
    .option(...WAIT)
    .action(
      guarded(async (name: string, options: TriggerOptions) => (await import("./requests.js")).trigger(name, options)),
    );

  withChoice(command("replay", "Run the occurrence of an earlier run again, or of each that failed"), "with --failed: ")
    .usage("[options] NAME RUN_ID | NAME... --failed")
    .argument("[name...]", "a ScheduledJob and a run in its history or the archive; with --failed, ScheduledJobs")
    .option("--failed", "each failure that stands, oldest first")
    .option("--resume", "start from the failed run's last checkpoint")
    .option(...ALONE)
    .option(...FORCE)
    .option(...WAIT)
    .action(
      guarded(async (names: string[], options: ReplayOptions) =>
        options.failed
          ? (await import("./catch-up.js")).replayFailed(names, options)
          : (await import("./requests.js")).replay(names, options),
      ),
    );

  withOwedPeriod(withChoice(command("catch-up", "Run what jobs owe, oldest first")))
    .argument(...NAMES)
    .option(...ALONE)
    .option(...FORCE)
    .option("--wait", "wait for those runs and their followers', and exit 1 if any is still owed")
    .action(
      guarded(async (names: string[], options: CatchUpOptions) =>
        (await import("./catch-up.js")).catchUp(names, options),
      ),
    );

  withOwedPeriod(withChoice(command("dismiss", "Let go of what jobs owe, without running it")))
    .usage("[options] NAME... | NAME RUN_ID")
    .argument("[name...]", "ScheduledJobs, or one and a run of it")
    .action(
      guarded(async (words: string[], options: DismissOptions) =>
        (await import("./dismiss.js")).dismiss(words, options),
      ),
    );

  command("backfill", "Run every occurrence of a past period, oldest first")
    .argument(...NAME)
    .requiredOption("--from <time>", "the start: an ISO date or time, read in the job's zone if it has no offset")
    .requiredOption("--to <time>", "the end, included; a date takes in that whole day")
    .option("--dry-run", "say how many runs that is, and change nothing")
    .option(...ALONE)
    .option(...FORCE)
    .option(...WAIT)
    .action(
      guarded(async (name: string, options: BackfillOptions) =>
        (await import("./requests.js")).backfill(name, options),
      ),
    );

  command("retry", "Make a run that waits to retry, or is deferred, go now")
    .argument(...NAME)
    .action(
      guarded(async (name: string, options: JobCommandOptions) => (await import("./requests.js")).retry(name, options)),
    );

  command("cancel", "Stop a job's run, and drop its waiting requests")
    .argument(...NAME)
    .option("--backlog", "also drop the occurrences that are due and have not started, as Missed")
    .addOption(
      new Option("--requests", "only requested runs, such as a backfill's, and those that follow them").conflicts(
        "backlog",
      ),
    )
    .option("--force", "free the job at once, without waiting for a runner that may be lost")
    .action(
      guarded(async (name: string, options: CancelOptions) => (await import("./requests.js")).cancel(name, options)),
    );

  withChoice(command("suspend", "Start no more occurrences of jobs"))
    .argument(...NAMES)
    .option("--reason <text>", "why, for whoever finds them suspended")
    .action(
      guarded(async (names: string[], options: SuspendOptions) =>
        (await import("./suspend.js")).suspend(names, options),
      ),
    );

  withChoice(command("resume", "Go on with suspended jobs, from their next occurrence"))
    .argument(...NAMES)
    .option("--catch-up", "also run what fell in the suspension, as far as each job's catchUp asks")
    .option("--wait", "with --catch-up: wait for those runs, and exit 1 if any is still owed")
    .action(
      guarded(async (names: string[], options: ResumeOptions) => (await import("./suspend.js")).resume(names, options)),
    );

  command("adopt", "Move CronJobs over to ScheduledJobs, or back")
    .argument("[name...]", "CronJobs of the namespace")
    .option("--all", "every CronJob of the namespace")
    .option("-A, --all-namespaces", "with --all: of every namespace")
    .addOption(
      new Option("-f, --filename <file>", "print a file with its CronJobs handed over, with no cluster").conflicts(
        "undo",
      ),
    )
    .option("--undo", "hand them back, and delete their ScheduledJobs")
    .addOption(
      new Option(
        "--by-suspending",
        "for a chart that cannot set a deadline of 0; its owner then cannot stop the job",
      ).conflicts("undo"),
    )
    .option("--dry-run", "say what would happen, and change nothing")
    .option("--timezone <zone>", "the controller manager's zone, for CronJobs that name none (default: UTC)")
    .option("--scheduler <name>", "which one is to run them (default: the namespace's own, else the cluster's)")
    .action(
      guarded(async (names: string[], options: AdoptOptions) =>
        (await import("./adopt/command.js")).adopt(names, options),
      ),
    );

  withSelection(command("dashboard", "Serve a web page of the jobs, for yourself or for the team"))
    .addOption(dashboardPortOption())
    .option("--url <url>", "serve the whole team, behind a proxy that signs people in at this address")
    .option("--user-header <name>", "with --url: the header in which the proxy names the user")
    .option("--groups-header <name>", "with --url: the header for their groups, which the proxy must always set")
    .option("--user-prefix <text>", "with --url: what the cluster's OIDC puts before a user's name")
    .option("--groups-prefix <text>", "with --url: what it puts before a group's")
    .option("--scheduler <name>", "only this scheduler's jobs")
    .addOption(namespacesOption("only these namespaces").conflicts("allNamespaces"))
    .action(
      guarded(async (options: Omit<DashboardOptions, "anyPort">, self: Command) =>
        (await import("./dashboard.js")).dashboard({ ...options, anyPort: hasDefaultPort(self) }),
      ),
    );
}

/** An error may quote a job's status, which is users' text. */
function guarded<Args extends unknown[]>(action: (...args: Args) => Promise<void>): (...args: Args) => Promise<void> {
  return (...args) =>
    action(...args).catch((cause: Error) => Promise.reject(new Error(printable(cause.message), { cause })));
}

function toArgs(value: string): object {
  try {
    return parseArgs(value);
  } catch (error) {
    const hint = value.includes('"') ? "" : ` Give a JSON object in single quotes, such as '{"customer": 42}'.`;
    throw new InvalidArgumentError(messageOf(error) + hint);
  }
}

function parseLimit(value: string): number {
  if (!/^[1-9]\d*$/.test(value)) throw new InvalidArgumentError("Give a whole number, 1 or more.");
  return Number(value);
}

function parseStatuses(value: string): Run["status"][] {
  return value.split(",").map((word) => {
    const status = RUN_STATUSES.find((each) => each.toLowerCase() === word.trim().toLowerCase());
    if (!status) throw new InvalidArgumentError(`Use any of: ${RUN_STATUSES.join(", ").toLowerCase()}.`);
    return status;
  });
}

import { Option, type Command } from "commander";
import type { ApplyOptions } from "./apply.js";
import type { CheckOptions, ManifestsOptions } from "./check.js";
import type { NextOptions } from "./next.js";
import { noticesOption, outputOption, withApp, withCluster } from "./options.js";

const SCHEDULE_MODULE = "a module that exports a schedule, such as schedule.js or schedule.js#nightly";

// With no default, unlike the scheduler's own: a schedule may name its scheduler in code.
const SCHEDULER = ["--scheduler <name>", "the scheduler of the jobs that name none"] as const;

/** The commands that work on schedules as they are written: in files, or on the command line. */
export function addFileCommands(program: Command): void {
  program
    .command("next")
    .description("Print the coming occurrences of a cron expression")
    .argument("<cron>", 'five fields in quotes, such as "0 2 * * *", or a macro such as @daily')
    .allowExcessArguments()
    .option("--timezone <zone>", "the IANA zone of the expression", "UTC")
    .option("--from <time>", "an ISO time to start after, read in that zone if it has no offset (default: now)")
    .option("--count <n>", "how many to print", "5")
    .addOption(outputOption())
    .action(async (cron: string, options: NextOptions, { args }: Command) => {
      if (args.length > 1) throw new Error('put the expression in quotes, such as: next "0 2 * * *"');
      (await import("./next.js")).next(cron, options);
    });

  withCluster(withApp(program.command("check")))
    .description("Validate ScheduledJobs, load their handlers, and print when each runs")
    .argument("[file...]", "YAML or JSON manifests, a folder of them, - for standard input, or a schedule module")
    .option("--timezone <zone>", "the scheduler's zone, for jobs that name none", "UTC")
    .option("--crd", "also fail if the cluster's CRD is too old for this version of the package")
    .option("--scheduler <name>", "also load the handlers of this scheduler's jobs in the cluster")
    .option("--release <name>", "with --scheduler: leave out the jobs of this Helm release")
    .addOption(noticesOption())
    .option("--send", "with --notices: send a trial to each")
    .addOption(outputOption())
    .action(async (files: string[], options: CheckOptions) => (await import("./check.js")).check(files, options));

  withApp(program.command("manifests"))
    .description("Print the ScheduledJobs of a schedule written in code")
    .argument("<file>", SCHEDULE_MODULE)
    .option(...SCHEDULER)
    .addOption(outputOption().choices(["yaml", "json"]))
    .action(async (file: string, options: ManifestsOptions) => (await import("./check.js")).manifests(file, options));

  withCluster(withApp(program.command("apply")))
    .description("Create or update the ScheduledJobs of a schedule written in code")
    .argument("<file>", SCHEDULE_MODULE)
    .option("--prune", "delete the jobs that this schedule made and no longer defines")
    .addOption(new Option("--service-account-dir <dir>", "for the chart's hook: whose token to use").hideHelp())
    .option(...SCHEDULER)
    .addOption(outputOption())
    .action(async (file: string, options: ApplyOptions) => (await import("./apply.js")).apply(file, options));
}

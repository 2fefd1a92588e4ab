import { Option, type Command } from "commander";
import { assertMeantForCluster } from "./dev-or-cluster.js";
import type { DevCommandOptions } from "./dev.js";
import {
  dashboardPortOption,
  hasDefaultPort,
  namespacesOption,
  noticesOption,
  outputOption,
  portOption,
  schedulerOption,
  timezoneOption,
  withApp,
  withCluster,
} from "./options.js";
import type { RunAttemptOptions } from "./run-attempt.js";
import type { RunDueCommandOptions, WorkOptions } from "./work.js";

function graceOption(): Option {
  return new Option("--grace <duration>", "how long handlers get to finish after SIGTERM").default("25s");
}

/** The commands that call handlers. */
export function addSchedulerCommands(program: Command): void {
  const controllerCommand = (name: string): Command =>
    withCluster(withApp(program.command(name)))
      .addOption(schedulerOption())
      .addOption(timezoneOption())
      .addOption(graceOption())
      .option("--ignore-clock-skew", "go on although this machine's clock is over a minute from the API server's")
      .hook("preAction", (command) => assertMeantForCluster(name, command.opts()));

  controllerCommand("work")
    .description("Run the scheduler")
    .addOption(portOption("the port of /healthz, /readyz and /metrics", 9464))
    .addOption(noticesOption())
    .option("--dashboard-url <url>", "where the team's dashboard is, for a link in each notice")
    .addOption(namespacesOption("run only adopted CronJobs, of these namespaces"))
    .addOption(new Option("-A, --all-namespaces", "the same, of every namespace").conflicts("namespaces"))
    .action(async ({ allNamespaces, ...options }: WorkOptions & { allNamespaces?: boolean }) =>
      (await import("./work.js")).work(allNamespaces ? { ...options, namespaces: ["*"] } : options),
    );

  controllerCommand("run-due")
    .description("Start what is due, once, and wait for it")
    .option("--at <time>", "evaluate as of this ISO time, which may not be in the future (default: now)")
    .addOption(outputOption())
    .action(async (options: RunDueCommandOptions) => (await import("./work.js")).runDue(options));

  withApp(program.command("dev"))
    .description("Run jobs on this machine, with no cluster, and reload on change")
    .argument("[file...]", "YAML or JSON manifests, a folder of them, - for standard input, or a schedule module")
    .addOption(timezoneOption())
    .addOption(dashboardPortOption())
    .addOption(noticesOption())
    .action(async (files: string[], options: Omit<DevCommandOptions, "files" | "anyPort">, self: Command) =>
      (await import("./dev.js")).dev({ ...options, files, anyPort: hasDefaultPort(self) }),
    );

  withApp(program.command("run-attempt", { hidden: true }))
    .description("What the Pod of a Job runs")
    .addOption(graceOption())
    .action(async (options: RunAttemptOptions) => (await import("./run-attempt.js")).runAttempt(options));
}

import { InvalidArgumentError, Option, type Command } from "commander";
import { DEFAULT_SCHEDULER } from "../api/names.js";

/** kubectl's flags. They give `ClusterOptions`. */
export function withCluster(command: Command): Command {
  return command
    .option("-n, --namespace <name>", "the namespace (default: the context's)")
    .option("--context <name>", "the kubeconfig context")
    .option("--kubeconfig <file>", "the kubeconfig file");
}

/** kubectl's flags. They give `JobSelection`. */
export function withSelection(command: Command): Command {
  return command
    .option("-A, --all-namespaces", "the jobs of all namespaces")
    .option("-l, --selector <labels>", "only jobs with these labels, such as team=billing");
}

/** How a command that acts on many jobs chooses them, if they are not named. They give `ChoiceOptions`. */
export function withChoice(command: Command, condition = ""): Command {
  return command
    .option("-l, --selector <labels>", `${condition}the jobs with these labels, such as team=billing`)
    .option("--set <set>", `${condition}the jobs that a client made in this set`)
    .option("--all", `${condition}every job of the namespace`)
    .option("--dry-run", `${condition}say what would happen, and change nothing`);
}

export function withOwedPeriod(command: Command): Command {
  return command
    .option("--from <time>", "only what is owed from then: an ISO date or time, in the job's zone")
    .option("--to <time>", "and until then; a date takes in that whole day");
}

export interface AppOptions {
  app: string;
  import?: string[];
}

/** Where the app's code is. They give `AppOptions`. */
export function withApp(command: Command): Command {
  return command
    .option("--app <dir>", "the app folder, to which handlers are relative", ".")
    .option(
      "--import <module>",
      "a module to load first, which may export resolve, around, onRun and teardown (repeatable)",
      (value, earlier: string[] = []) => [...earlier, value],
    );
}

export function schedulerOption(): Option {
  return new Option("--scheduler <name>", "which scheduler's jobs").default(DEFAULT_SCHEDULER);
}

export function timezoneOption(): Option {
  return new Option("--timezone <zone>", "the zone of cron jobs that name none (default: UTC)");
}

export function namespacesOption(description: string): Option {
  return new Option("--namespaces <list>", `${description}, such as shop,data`).argParser((list) =>
    list.split(",").map((each) => each.trim()),
  );
}

export function noticesOption(): Option {
  return new Option("--notices <file>", "a YAML list of where to tell the team of trouble, as in the chart's values");
}

export function outputOption(): Option {
  return new Option("-o, --output <format>", "print for programs").choices(["json"]);
}

export function portOption(description: string, fallback: number): Option {
  return new Option("--port <number>", `${description}; 0 picks a free one`).default(fallback).argParser((value) => {
    if (!/^\d+$/.test(value) || Number(value) > 65535) throw new InvalidArgumentError("Give a number from 0 to 65535.");
    return Number(value);
  });
}

export function dashboardPortOption(): Option {
  return portOption("the dashboard's port on 127.0.0.1", 9465);
}

/** A port that the user named must be had. The default gives way to a free one. */
export function hasDefaultPort(command: Command): boolean {
  return command.getOptionValueSource("port") === "default";
}

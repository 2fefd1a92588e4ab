// Shell completion. The library completes commands, options and their choices. This adds jobs' names and files.
// The answer has the form that kubectl expects: one suggestion a line, and last a number that directs the shell.
import type { Command } from "commander";
import { validateName } from "../api/metadata-rules.js";
import type { ClusterOptions } from "../kube/client/cluster-options.js";
import { listNames } from "../kube/client/list-names.js";
import { assertMeantForCluster } from "./dev-or-cluster.js";

/** No suggestions, and the shell is to offer files as usual. */
const OFFER_FILES = ":0";
const PATH_PLACEHOLDERS = ["file", "dir", "module"];
/** A cluster that does not answer must not freeze the prompt for long. */
const PATIENCE_MS = 10_000;

export async function printScript(shell: string): Promise<void> {
  const { script } = await import("@bomb.sh/tab");
  script(shell, "scheduledjobs", "scheduledjobs");
  // The library's script for bash leaves out `-o default`, without which bash would never offer a file.
  if (shell === "bash") console.log("compopt -o default scheduledjobs");
}

/** `words` follow the program's name. The last is the word being typed, which may be empty. This changes `program`. */
export async function printSuggestions(program: Command, words: string[]): Promise<void> {
  const [commandName, ...typed] = words.slice(0, -1);
  const command = program.commands.find((each) => each.name() === commandName);
  const next = command && !words.at(-1)?.startsWith("-") ? parseTyped(command, typed) : {};
  if (PATH_PLACEHOLDERS.includes(next.optionValue ?? next.argument ?? "")) return console.log(OFFER_FILES);

  const { default: describeToLibrary } = await import("@bomb.sh/tab/commander");
  const suggestions = describeToLibrary(program);
  // The library adds a command of its own, which is not for people.
  suggestions.commands.delete("complete");
  if (command && next.argument === "name") {
    const names = (await namesFor(command)).filter((name) => !typed.includes(name));
    const argument = suggestions.commands.get(command.name())!.arguments.get("name")!;
    argument.handler = (suggest) => names.forEach((name) => suggest(name, ""));
  }
  suggestions.parse(words);
}

/** Stores the typed options in `command`. Gives what the usage calls the next word, such as "file" after `--kubeconfig`. */
function parseTyped(command: Command, typed: string[]): { optionValue?: string; argument?: string } {
  const last = typed.at(-1);
  const option = command.options.find(({ required, short, long }) => required && last && [short, long].includes(last));
  if (option) return { optionValue: /<(.+)>/.exec(option.flags)?.[1] };

  const position = command.parseOptions(typed).operands.length;
  // Without --failed, replay takes one job and then a run's id.
  if (command.name() === "replay" && position > 0 && !typed.includes("--failed")) return {};
  const argument = command.registeredArguments.find(({ variadic }, index) => variadic || index === position);
  return { argument: argument?.name() };
}

/** The jobs that the command would see, or for `adopt` the CronJobs. An error would only garble the prompt. */
async function namesFor(command: Command): Promise<string[]> {
  setTimeout(() => process.exit(1), PATIENCE_MS).unref();
  const options = command.opts<ClusterOptions>();
  const names = await (command.name() === "adopt" ? cronJobNames(options) : jobNames(options)).catch(() => []);
  // bash expands what it is given, so nothing but a valid name may reach it.
  return names.filter((name) => validateName(name) === undefined);
}

async function jobNames(options: ClusterOptions): Promise<string[]> {
  const { jobs } = await (await import("./open-jobs.js")).openJobs(options);
  return jobs.names();
}

async function cronJobNames(options: ClusterOptions): Promise<string[]> {
  assertMeantForCluster("adopt", options);
  const { Api } = await import("../kube/client/api.js");
  const { connect } = await import("../kube/client/connection.js");
  return listNames(new Api(await connect(options)), "cronjobs");
}

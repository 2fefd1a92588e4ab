import { createRequire } from "node:module";
import { Argument, Command } from "commander";
import { addFileCommands } from "./file-commands.js";
import { addRequestCommands } from "./request-commands.js";
import { addSchedulerCommands } from "./scheduler-commands.js";

const { version } = createRequire(__filename)("../../package.json") as { version: string };

/** Each command imports what it needs when it runs, so that none pays for the Kubernetes client unless it uses it. */
export function createProgram(): Command {
  const program = new Command("scheduledjobs");
  program.description("Recurring jobs for Node apps on Kubernetes").version(version);
  addSchedulerCommands(program);
  addFileCommands(program);
  addRequestCommands(program);
  program
    .command("completion")
    .description("Print the script that makes a shell complete commands, options and the names of jobs")
    .addArgument(new Argument("<shell>").choices(["bash", "zsh", "fish"]))
    .action(async (shell: string) => (await import("./completion.js")).printScript(shell));
  return program;
}

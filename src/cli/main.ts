#!/usr/bin/env node
import { createRequire } from "node:module";
import { Command } from "commander";
import { messageOf } from "../lib/error-text.js";
import { addFileCommands } from "./file-commands.js";
import { addRequestCommands } from "./request-commands.js";
import { addSchedulerCommands } from "./scheduler-commands.js";

const { version } = createRequire(__filename)("../../package.json") as { version: string };
const program = new Command("scheduledjobs").description("Recurring jobs for Node apps on Kubernetes").version(version);

// Each command imports what it needs when it runs, so that none pays for the Kubernetes client unless it uses it.
addSchedulerCommands(program);
addFileCommands(program);
addRequestCommands(program);

program.parseAsync().catch((error: unknown) => {
  console.error(`error: ${messageOf(error)}`);
  process.exit(1);
});

#!/usr/bin/env node
import { messageOf } from "../lib/error-text.js";
import { createProgram } from "./program.js";

const program = createProgram();

program
  .command("complete", { hidden: true })
  .description("What the script of `completion` calls at each Tab")
  .argument("[word...]")
  // A second program, which has parsed nothing and lacks this command.
  .action(async (words: string[]) => (await import("./completion.js")).printSuggestions(createProgram(), words));

program.parseAsync().catch((error: unknown) => {
  console.error(`error: ${messageOf(error)}`);
  process.exit(1);
});

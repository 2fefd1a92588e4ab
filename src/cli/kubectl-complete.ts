#!/usr/bin/env node
// To complete `kubectl scheduledjobs …`, kubectl calls the program kubectl_complete-scheduledjobs with the rest of the line.
import { printSuggestions } from "./completion.js";
import { createProgram } from "./program.js";

void printSuggestions(createProgram(), process.argv.slice(2));

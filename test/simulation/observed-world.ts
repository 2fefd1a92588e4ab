// What the long worlds keep of a run: how often each thing happened, which checks broke, and the trace.
import { formatInstant } from "../../src/schedule/instant.js";
import type { Counts } from "./happenings.js";
import type { Violation } from "./ledger/checks.js";

export abstract class ObservedWorld<Happening extends keyof Counts> {
  readonly counts: Counts = {};
  readonly violations: Violation[] = [];
  abstract get now(): number;

  constructor(protected readonly log?: (line: string) => void) {}

  note(what: Happening): void {
    this.counts[what] = (this.counts[what] ?? 0) + 1;
  }

  violate(check: string, message: string): void {
    if (this.violations.some((each) => each.check === check)) return;
    this.violations.push({ check, message });
    this.trace("world", `! ${check}: ${message}`);
  }

  trace(who: string, what: string): void {
    this.log?.(`${formatInstant(this.now).slice(5, 19)} ${who.padEnd(8)} ${what}`);
  }
}

import type { Runner } from "../controller/ports.js";
import { interrupted, SHUTDOWN } from "../rules/facts.js";
import type { AttemptPorts } from "../handlers/attempt.js";
import { handlerRunner } from "../handlers/runner.js";

/** The deploys that a test has asked for: by job, after how many checkpoints each of its coming attempts is cut short. */
export class Interruptions {
  private readonly planned = new Map<string, number[]>();

  plan(name: string, checkpoints: number): void {
    if (!Number.isInteger(checkpoints) || checkpoints < 1)
      throw new RangeError("afterCheckpoints must be a whole number, 1 or more.");
    this.planned.set(name, [...(this.planned.get(name) ?? []), checkpoints]);
  }

  runner(ports: AttemptPorts): Runner {
    const start: Runner["start"] = (invocation, changed) => {
      let left = this.planned.get(invocation.jobName)?.shift() ?? Infinity;
      const keepNotes = (): void => {
        if (--left === 0) attempt.abort(interrupted(SHUTDOWN.why, { blameless: true }));
        // A handler that takes no notice would, in a real deploy, be ended with its process.
        if (left < 0) throw new Error(SHUTDOWN.why);
      };
      const attempt = handlerRunner({ ...ports, keepNotes }).start(invocation, changed);
      return attempt;
    };
    return { ...handlerRunner(ports), start };
  }
}

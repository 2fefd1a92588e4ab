// Listeners that fail, hang and die, and the check that they hear of every run that ends.
import type { DurableListener } from "../../src/controller/ports.js";
import { hasEnded, type Run } from "../../src/api/scheduled-job.js";
import type { Args } from "./handlers.js";
import type { Process } from "./process.js";
import { INJECTED, type World } from "./world.js";

export const HEARING = "every ended run is heard, in order";

export class Listeners {
  /** For each listener: by the job's place in the ledger, the runs that it has taken, oldest first. */
  private readonly heard = new Map<string, Run[][]>();
  private awaited: Run[][] | undefined;

  constructor(
    private readonly world: World,
    isRequired: boolean,
  ) {
    const names = world.random.pick([[], [], [], ["onRun"], ["onRun", "archive"]]);
    for (const name of isRequired ? ["onRun", "archive"] : names) this.heard.set(name, []);
  }

  in(process: Process): DurableListener[] {
    const { world } = this;
    return [...this.heard].map(([name, byJob]) => ({
      name,
      wantsChanges: name === "onRun",
      deliver: ({ job, run }) =>
        new Promise((resolve, reject) => {
          if (world.options.without === "acknowledgement") resolve(undefined);
          if (world.strikes("listener dies", 0.03, process.name)) return process.die(true);
          if (world.strikes("listener hangs", 0.15, process.name)) return;
          const isDown = name === "archive" && world.hasLasting("a listener stays down", process.name);
          const fails = isDown || world.strikes("listener fails", 0.3, process.name);
          process.after(world.latency(), () => {
            if (fails) return reject(INJECTED);
            world.trace?.(process.name, `${name} heard ${run.id} ${run.status}`);
            if (
              hasEnded(run) &&
              world.store.get(job.metadata.name)?.status.reservation?.scheduledAt === run.scheduledAt
            )
              world.noteOnce("outcome delivered ahead of status");
            // A deleted job that only its Job remembers has no args.
            if (hasEnded(run) && job.spec.args) (byJob[(job.spec.args as Args).ledger] ??= []).push(run);
            resolve(undefined);
          });
        }),
    }));
  }

  /** For each listener, what it has had of that run. */
  heardOf(jobIndex: number, runId: string): Run[][] {
    return [...this.heard.values()].map((byJob) => (byJob[jobIndex] ?? []).filter(({ id }) => id === runId));
  }

  /** What is amiss with the runs that had ended when this was first called. A deleted job takes its outbox along. */
  *faults(): Generator<string> {
    const { ledger, store } = this.world;
    this.awaited ??= ledger.jobs.map(({ records }) => [...records.values()].filter(hasEnded));
    for (const [name, byJob] of this.heard) {
      for (const [index, runs] of this.awaited.entries()) {
        const [job, heard = []] = [ledger.jobs[index]!, byJob[index]];
        if (job.deletedAt) continue;
        // A stretch is heard in parts. After an edit of `after`, a run can have the id of a stretch.
        const placeOf = (run: Run) =>
          heard.findIndex(
            (each) => each.status === run.status && each.through === run.through && (run.through || each.id === run.id),
          );
        const unheard = runs.filter((run) => placeOf(run) < 0);
        const dropped = store.get(job.name)?.status.dropped?.count ?? 0;
        if (unheard.length > dropped) yield `${name} has not heard of ${unheard[0]!.id}`;
        const places = runs.filter((run) => !run.through && !dropped).map(placeOf);
        if (places.some((place, at) => place < places[at - 1]!))
          yield `${name} heard of ${job.name}'s runs out of order`;
      }
    }
  }
}

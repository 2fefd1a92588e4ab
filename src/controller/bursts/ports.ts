// What bursts need of the world.
import type { SchedulerProcess } from "../../api/scheduled-job.js";
import type { Clock } from "../../lib/clock.js";
import type { DurableListener, JobStore, ServerTime } from "../ports.js";
import type { Scale } from "./forecast.js";
import type { JournalStore } from "./journal.js";

export interface BurstPorts {
  clock: Clock;
  store: JobStore;
  process: SchedulerProcess;
  durableListeners?: DurableListener[];
  /** Nothing is reserved without both of these. */
  journal?: JournalStore;
  serverTime?: ServerTime;
  burstScale?: Scale;
}

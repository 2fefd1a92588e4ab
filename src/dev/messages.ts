import type { ScheduledJob, ScheduledJobStatus } from "../api/scheduled-job.js";
import type { LogRecord } from "../client/log-line.js";
import type { FileProblem } from "../manifests/problem.js";
import type { SourcedJob } from "../manifests/read-jobs.js";

export interface DevOptions {
  files: string[];
  app: string;
  import?: string[];
  timezone?: string;
  notices?: string;
}

// Node cannot unload a module, so each version of the code gets a process of its own: a session. The process that
// watches the files plays the API server, so history and the dashboard outlive any session, even one that crashes.
//
// A session talks over Node's IPC channel, and not over the HTTP server that clients use. It needs what that server
// lacks: watch events in order with the answers to its writes, and a disconnect when `dev` dies. It also writes status,
// which clients must not be able to do.

export type FromSession =
  /** What the files define. The answer is `jobs`. */
  | { kind: "loaded"; jobs: SourcedJob[]; problems: FileProblem[] }
  | { kind: "read"; id: number; name: string }
  | { kind: "writeStatus"; id: number; job: ScheduledJob; status: ScheduledJobStatus }
  | { kind: "expire"; id: number; job: ScheduledJob }
  | { kind: "log"; record: LogRecord };

export type ToSession =
  | { kind: "jobs"; jobs: ScheduledJob[] }
  | { kind: "changed" | "deleted"; job: ScheduledJob }
  | { kind: "answer"; id: number; job: ScheduledJob | undefined }
  | { kind: "stop"; why: string };

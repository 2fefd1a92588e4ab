// What the server sends to the page. Times that the page computes with are milliseconds since the epoch.
import type { Run, TakenRequest } from "../../resource/scheduled-job.js";
import type { JobSummary } from "../../sdk/client/job-state.js";

export type { RunLog } from "../../sdk/client/run-log.js";
export type { HealthState } from "../../resource/health.js";
export type { Run, TakenRequest };

export type Filter = "all" | "attention" | "running" | "suspended";

/** On every page. */
export interface Frame {
  place: { name: string; detail: string };
  now: number;
  /** Why what is shown may be stale, or nothing may be running. */
  warnings: string[];
  /** How far the timeline reaches to each side of now, and the choices for that. */
  reach: number;
  reaches: number[];
}

export interface Timeline {
  past: { id: string; status: Run["status"]; from: number; to: number; count?: number }[];
  coming: number[];
  /** Set when some coming runs are too close to tell apart. One time then stands for several. */
  dense: boolean;
}

export interface JobRow extends JobSummary {
  words: string;
  /** The run that made it failing, if that can be replayed. */
  failedRunId: string | undefined;
  /** A run has not ended, or a request is waiting. */
  busy: boolean;
  timeline: Timeline;
}

export interface Overview extends Frame {
  counts: Record<Filter, number>;
  matching: number;
  /** From 1. */
  page: number;
  pageSize: number;
  rows: JobRow[];
}

export interface JobDetail extends Frame {
  job: JobRow;
  lastSuccessAt: string | undefined;
  policy: { timeout: string; maxAttempts: number; catchUp: string; concurrency: string };
  /** Newest first. One that is running has its time so far as `durationMs`. */
  runs: Run[];
  requests: TakenRequest[];
}

export type Action = "trigger" | "replay" | "cancel" | "suspend" | "resume";

export interface ActionResult {
  message: string;
  /** The run that the action started. */
  runId?: string;
}

import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { until } from "./bench.js";

const QUIET_MS = 3000;

export interface LogLine {
  msg: string;
  time: number;
  job?: string;
  port?: number;
  attempt?: number;
  bytes?: number;
  /** The example's handler logs its occurrence as `to`. */
  scheduledAt: number;
}

/** A process of `work`, or of a peer. Times are those that it logged itself. */
export class Scheduler {
  private readonly byMessage = new Map<string, LogLine[]>();
  private readonly child;
  private readonly exited;

  constructor(args: string[]) {
    this.child = spawn(process.execPath, args, { stdio: ["ignore", "pipe", "inherit"] });
    this.exited = once(this.child, "close");
    createInterface({ input: this.child.stdout }).on("line", (json) => {
      if (!json.startsWith("{")) return;
      const { msg, time, job, port, attempt, bytes, to, scheduledAt = to } = JSON.parse(json);
      if (!this.byMessage.has(msg)) this.byMessage.set(msg, []);
      this.logged(msg).push({
        msg,
        job,
        port,
        attempt,
        bytes,
        time: Date.parse(time),
        scheduledAt: Date.parse(scheduledAt),
      });
    });
  }

  get hasEnded(): boolean {
    return this.child.exitCode !== null || this.child.signalCode !== null;
  }

  logged(message: string): LogLine[] {
    return this.byMessage.get(message) ?? [];
  }

  logs(message: string): Promise<LogLine> {
    return until(() => this.logged(message)[0]);
  }

  /** Each time that the handler's first line ran. */
  get starts(): LogLine[] {
    return this.logged("synced orders");
  }

  memoryMb(): { now: number; peak: number } {
    const status = readFileSync(`/proc/${this.child.pid}/status`, "utf8");
    const read = (field: string): number =>
      Math.round((Number(new RegExp(`${field}:\\s+(\\d+)`).exec(status)![1]) * 1024) / 1e6);
    return { now: read("VmRSS"), peak: read("VmHWM") };
  }

  /** User and system time of all threads, which Linux counts in hundredths of a second. */
  cpuMs(): number {
    const fields = readFileSync(`/proc/${this.child.pid}/stat`, "utf8").split(") ")[1]!.split(" ");
    return (Number(fields[11]) + Number(fields[12])) * 10;
  }

  async stop(signal: NodeJS.Signals): Promise<void> {
    this.child.kill(signal);
    await this.exited;
  }
}

/** The log has a burst's runs before status does, so only the end of the writes shows that status has them all. */
export function untilWritesEnd(replicas: Scheduler[]): Promise<unknown> {
  return until(() => Date.now() - lastWriteOf(replicas) > QUIET_MS, 1000);
}

export function lastWriteOf(replicas: Scheduler[]): number {
  return Math.max(...replicas.map((each) => each.logged("status write").at(-1)?.time ?? 0));
}

export const delayOf = ({ time, scheduledAt }: LogLine): number => time - scheduledAt;

import { fork, type ChildProcess } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { join } from "node:path";
import type { Cancel } from "../lib/clock.js";
import type { DevOptions, FromSession, ToSession } from "./messages.js";
import type { Workspace } from "./workspace.js";

/** A session's grace, the time for its last writes, and its teardown. Only one that spins needs it all. */
const KILL_AFTER_MS = 6000;

/** Runs one session at a time, and serves it the workspace's store. */
export class Sessions extends EventEmitter<{ loaded: []; died: [] }> {
  private child: ChildProcess | undefined;
  private stopping = false;

  constructor(
    private readonly options: DevOptions,
    private readonly workspace: Workspace,
  ) {
    super();
    process.on("exit", () => this.child?.kill("SIGKILL"));
  }

  get isAlive(): boolean {
    return this.child !== undefined;
  }

  start(): void {
    const { options, workspace } = this;
    const child = fork(join(__dirname, "session.js"), [JSON.stringify(options)], {
      stdio: [options.files.includes("-") ? "inherit" : "ignore", "inherit", "inherit", "ipc"],
    });
    [this.child, this.stopping] = [child, false];
    let unwatch: Cancel | undefined;

    child.on("message", (message: FromSession) => {
      const { store } = workspace;
      if (message.kind === "log") workspace.logs.add(message.record);
      else if (message.kind === "read") this.send({ kind: "answer", id: message.id, job: store.get(message.name) });
      else if (message.kind === "writeStatus") {
        const { id, job, status } = message;
        void store.writeStatus(job, status).then((stored) => this.send({ kind: "answer", id, job: stored }));
      } else if (message.kind === "expire") {
        void store.expire(message.job).then(() => this.send({ kind: "answer", id: message.id, job: undefined }));
      } else if (message.kind === "loaded") {
        workspace.load(
          message.jobs.map(({ manifest }) => manifest),
          message.problems,
        );
        unwatch = store.watch({
          replaced: (jobs) => this.send({ kind: "jobs", jobs }),
          changed: (job) => this.send({ kind: "changed", job }),
          deleted: (job) => this.send({ kind: "deleted", job }),
        });
        this.emit("loaded");
      }
    });
    child.on("exit", () => {
      unwatch?.();
      this.child = undefined;
      if (!this.stopping) this.emit("died");
    });
  }

  /** `why` becomes the error of a run that is cut short. */
  async stop(why: string): Promise<void> {
    const { child } = this;
    if (!child) return;
    this.stopping = true;
    this.send({ kind: "stop", why });
    const kill = setTimeout(() => child.kill("SIGKILL"), KILL_AFTER_MS);
    await once(child, "exit");
    clearTimeout(kill);
  }

  private send(message: ToSession): void {
    // A session that has just died is reported by its exit.
    this.child?.send(message, () => {});
  }
}

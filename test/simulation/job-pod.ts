import type { Container, ContainerStatus, Pod, Termination } from "../../src/kube/objects.js";
import type { LocalAttempt } from "../../src/controller/ports.js";
import type { Invocation } from "../../src/rules/invocation.js";
import { encodeResult } from "../../src/rules/jobs/termination-message.js";
import { formatInstant } from "../../src/schedule/instant.js";
import type { Collection } from "./batch-cluster.js";
import { CURRENT } from "./engines.js";
import { runCommand, runnerIn } from "./handlers.js";
import { Process } from "./process.js";
import type { World } from "./world.js";

const GRACE_MS = 10_000;

export type PodEnd = "succeeded" | "failed" | "drained";

/** As Kubernetes writes times. */
export function toSecond(time: number): string {
  return formatInstant(time - (time % 1000));
}

/** One attempt's Pod, and the kubelet that runs it and reports on it, a little late. */
export class JobPod {
  private readonly process: Process;
  private attempt: Pick<LocalAttempt, "abort"> | undefined;
  private startedAt = "";
  private exit: Termination | undefined;
  private isDeleted = false;
  private isDrained = false;
  private isReady = true;

  constructor(
    private readonly world: World,
    private readonly pods: Collection<Pod>,
    private readonly uid: string,
    private readonly job: { container: Container; ended(end: PodEnd): void },
  ) {
    this.process = new Process(world, uid, () => this.exited({ exitCode: 137 }));
    if (world.strikes("Job Pod never starts", 0.15, uid)) return;
    pods.update(uid, { spec: { ...pods.items.get(uid)!.spec, nodeName: "node" } });
    this.process.after(world.random.spread(100, 3000), () => this.start());
  }

  private get isRunning(): boolean {
    return this.attempt !== undefined && !this.exit;
  }

  /** What a deadline that has passed does. */
  stop(): void {
    const pod = this.pods.items.get(this.uid);
    if (!pod || pod.spec.activeDeadlineSeconds === 1) return;
    this.noteStop();
    this.pods.update(this.uid, { spec: { ...pod.spec, activeDeadlineSeconds: 1 } });
    this.onNode(() => {
      // Its container may have started before the node heard.
      this.noteStop();
      if (this.attempt) return this.terminate();
      this.process.isDead = true;
      this.pods.update(this.uid, { status: { phase: "Failed", reason: "DeadlineExceeded" } });
      this.job.ended(this.failure);
    });
  }

  delete(): void {
    const { world, process } = this;
    if (this.isDeleted) return;
    this.isDeleted = true;
    this.noteStop();
    const graceEndsAt = world.now + GRACE_MS;
    const deletion = { deletionTimestamp: toSecond(graceEndsAt), deletionGracePeriodSeconds: GRACE_MS / 1000 };
    this.pods.update(this.uid, {}, deletion);
    world.timeline.after(GRACE_MS, () => process.isPartitioned && process.lose("removed"));
    if (!this.exit) this.job.ended(this.failure);
    this.onNode(() => {
      this.noteStop();
      if (this.isRunning) return this.terminate(graceEndsAt - 1000 - world.now);
      process.isDead = true;
      this.report();
    });
  }

  private noteStop(): void {
    const deliveries = this.world.ledger.jobs.flatMap((job) => job.deliveries);
    for (const each of deliveries) if (each.process === this.uid) each.wasToldToStop = true;
  }

  private drain(): void {
    this.isDrained = true;
    this.process.lose("stopped");
    this.pods.update(this.uid, { status: { ...this.pods.items.get(this.uid)?.status, conditions: this.conditions() } });
    this.delete();
  }

  private conditions() {
    const types = [this.isReady && !this.exit && "Ready", this.isDrained && "DisruptionTarget"];
    return types.filter(Boolean).map((type) => ({ type, status: "True" }));
  }

  private get failure(): PodEnd {
    return this.isDrained ? "drained" : "failed";
  }

  private forceDelete(): void {
    this.process.lose("removed");
    this.pods.delete(this.uid);
    this.job.ended(this.failure);
    this.onNode(() => this.terminate());
  }

  private loseNode(durationMs: number): void {
    const { world, pods, uid } = this;
    this.process.loseNode(durationMs);
    world.timeline.after(durationMs / 4, () =>
      pods.update(uid, { status: { ...pods.items.get(uid)?.status, conditions: [] } }),
    );
    if (world.random.chance(0.5)) world.timeline.after(durationMs / 2, () => this.delete());
    this.onNode(() => this.report());
  }

  private start(): void {
    const { world, process } = this;
    const env = Object.fromEntries(this.job.container.env!.map(({ name, value }) => [name, value]));
    this.startedAt = toSecond(world.now);
    this.attempt = env.SCHEDULEDJOBS_ARGS
      ? runCommand(world, process, env, (exitCode) => this.exited({ exitCode }))
      : this.runHandler(JSON.parse(env.SCHEDULEDJOBS_ATTEMPT));
    this.isReady = world.hasClockSteps || !world.strikes("Job Pod never ready", 0.5, this.uid);
    this.onNode(() => this.report());
    world.timeline.after(world.random.spread(1, 2000), () => this.isRunning && this.suffer());
  }

  private runHandler(invocation: Invocation): LocalAttempt {
    const { world, process } = this;
    const delivering = (): void => world.note("delivery in a Job", process.name);
    const runner = runnerIn(world, process, { engine: CURRENT, hasOwnPod: true, isSupervised: true, delivering });
    const attempt = runner.start(invocation, () => {
      const report = attempt.report();
      if (report.state === "running") return void (report.hungAt && process.die(true));
      this.exited({ exitCode: report.outcome.kind === "succeeded" ? 0 : 1, message: encodeResult(report) });
    });
    return attempt;
  }

  private suffer(): void {
    const { world, uid } = this;
    if (world.strikes("Job Pod killed", 0.2, uid)) this.process.die(true);
    else if (world.strikes("Job Pod deleted", 0.2, uid)) this.delete();
    else if (world.strikes("Job Pod drained", 0.2, uid)) this.drain();
    else if (world.strikes("Job Pod force-deleted", 0.2, uid)) this.forceDelete();
    else if (world.strikes("Job Pod's node partitioned", 0.2, uid)) this.loseNode(4 * world.random.spread(500, 40_000));
  }

  private terminate(graceMs = GRACE_MS): void {
    const { process } = this;
    process.after(0, () =>
      this.attempt?.abort({ kind: "failed", reason: "Interrupted", error: "The Pod was told to stop." }),
    );
    this.world.timeline.after(graceMs, () => process.die(false));
  }

  private exited(exit: Pick<Termination, "exitCode" | "message">): void {
    this.process.isDead = true;
    this.exit = { ...exit, startedAt: this.startedAt, finishedAt: toSecond(this.world.now) };
    this.onNode(() => this.report());
  }

  private report(): void {
    const { exit, pods, uid } = this;
    if (this.attempt && !pods.items.get(uid)?.status?.containerStatuses?.[0]?.state?.terminated) {
      const state: ContainerStatus["state"] = exit ? { terminated: exit } : { running: { startedAt: this.startedAt } };
      const phase = exit ? (exit.exitCode === 0 ? "Succeeded" : "Failed") : "Running";
      const conditions = this.conditions();
      pods.update(uid, {
        status: { phase, conditions, containerStatuses: [{ name: this.job.container.name, state }] },
      });
    }
    if (this.isRunning) return;
    if (this.isDeleted) {
      // Its outcome goes with it, so for all that anybody can tell it died.
      this.process.lose("died");
      pods.delete(uid);
    }
    this.job.ended(exit?.exitCode === 0 ? "succeeded" : this.failure);
  }

  /** Nothing passes between the API server and a node that is cut off. */
  private onNode(action: () => void): void {
    const { world, process } = this;
    const waitMs = Math.max(0, process.partitionedUntil - world.now) + world.random.spread(10, 1000);
    world.timeline.after(waitMs, () => (process.isPartitioned ? this.onNode(action) : action()));
  }
}

import { setImmediate } from "node:timers/promises";
import type { Cancel, Clock } from "../lib/clock.js";
import { validateJson } from "../lib/exact-json.js";
import type { Notes } from "../rules/facts.js";
import { MAX_CHECKPOINT_BYTES, toProgress } from "../rules/jobs/termination-message.js";
import { PermanentError } from "./permanent-error.js";

/**
 * Showing progress costs a status write. A run that ends sooner than this needs none, since its outcome carries the
 * notes.
 */
const SHOW_AFTER_MS = 2000;
const YIELD_EVERY_MS = 20;

/** The checkpoint and the progress of one attempt, which a handler may set any number of times a second. */
export class ProgressReporter {
  /** The notes as they were last reported to the controller. */
  shown: Notes | undefined;
  private checkpointJson: string | undefined;
  private rawProgress: object | undefined;
  private cancelShowing: Cancel | undefined;
  private yieldedAt: number;
  private state: "paced" | "urgent" | "closed" = "paced";

  constructor(
    private readonly clock: Clock,
    private readonly on: { shown(notes: Notes): void; checkpointed?(notes: Notes): void },
  ) {
    this.yieldedAt = clock.monotonic();
  }

  get latest(): Notes {
    const { checkpointJson: checkpoint, rawProgress } = this;
    return { ...(checkpoint && { checkpoint }), ...(rawProgress && { progress: toProgress(rawProgress) }) };
  }

  async checkpoint(value: unknown): Promise<void> {
    const validationError = validateJson(value, "value");
    if (validationError) throw new PermanentError(`The checkpoint cannot be kept: its ${validationError}.`);
    const json = JSON.stringify(value);
    const bytes = Buffer.byteLength(json);
    if (bytes > MAX_CHECKPOINT_BYTES)
      throw new PermanentError(
        `A checkpoint is ${bytes} bytes, over the limit of 1 KiB. Keep a position in it, not the data.`,
      );
    if (this.state === "closed") return;
    this.checkpointJson = json;
    this.on.checkpointed?.({ ...this.shown, checkpoint: json });
    this.showSoon();
    // Yield to the event loop now and then. In a loop that awaits only checkpoints, the status write would never be
    // sent.
    if (this.clock.monotonic() - this.yieldedAt < YIELD_EVERY_MS) return;
    await setImmediate();
    this.yieldedAt = this.clock.monotonic();
  }

  progress(text: unknown, counts?: object): void {
    this.rawProgress = { ...counts, text: String(text) };
    this.showSoon();
  }

  /** Reports checkpoints without delay from now on, because the process may end at any moment. */
  hurry(): void {
    if (this.state === "paced") this.state = "urgent";
    if (this.cancelShowing) this.show();
  }

  close(): void {
    this.state = "closed";
    this.cancelShowing?.();
  }

  private showSoon(): void {
    if (this.state === "closed") return;
    this.cancelShowing ??= this.clock.after(this.state === "urgent" ? 0 : SHOW_AFTER_MS, () => this.show());
  }

  private show(): void {
    this.cancelShowing?.();
    this.cancelShowing = undefined;
    this.on.shown((this.shown = this.latest));
  }
}

/** A registered symbol, so that a copy of this class bundled into the app is recognised too. */
const PERMANENT = Symbol.for("scheduledjobs.PermanentError");

/** Thrown by a handler to end the run at once: no retry can help. */
export class PermanentError extends Error {
  static {
    this.prototype.name = "PermanentError";
    Object.defineProperty(this.prototype, PERMANENT, { value: true });
  }
}

export function isPermanent(thrown: unknown): boolean {
  return typeof thrown === "object" && thrown !== null && PERMANENT in thrown;
}

import { runOnce } from "./run-once.js";

/** Runs a handler that logs `err` in each way that a logger takes an error, and then throws it. */
export const logAndThrow = (err) =>
  runOnce(({ log }) => {
    log.error({ err });
    log.error(err, "failed: %s", err);
    log.child({ errors: [err] }).warn({ nested: { error: err } });
    throw err;
  });

import type { JobStore } from "../controller/ports.js";
import type { ScheduledJob } from "../api/scheduled-job.js";
import type { FromSession, ToSession } from "./messages.js";

export function sendToParent(message: FromSession): void {
  // If the other end has gone, "disconnect" stops this process.
  process.send?.(message, () => {});
}

/** A session's way to the store. Its watch begins by sending `loaded`. */
export function remoteStore(loaded: FromSession & { kind: "loaded" }): JobStore {
  const unanswered = new Map<number, (job: ScheduledJob | undefined) => void>();
  let lastId = 0;
  process.on("message", (message: ToSession) => {
    if (message.kind !== "answer") return;
    unanswered.get(message.id)?.(message.job);
    unanswered.delete(message.id);
  });
  const ask = (question: (id: number) => FromSession): Promise<ScheduledJob | undefined> =>
    new Promise((resolve) => {
      unanswered.set(++lastId, resolve);
      sendToParent(question(lastId));
    });

  return {
    read: (name) => ask((id) => ({ kind: "read", id, name })),
    writeStatus: (job, status) => ask((id) => ({ kind: "writeStatus", id, job, status })),
    expire: async (job) => void (await ask((id) => ({ kind: "expire", id, job }))),
    watch(watcher) {
      const deliver = (message: ToSession): void => {
        if (message.kind === "jobs") watcher.replaced(message.jobs);
        else if (message.kind === "changed" || message.kind === "deleted") watcher[message.kind](message.job);
      };
      process.on("message", deliver);
      sendToParent(loaded);
      return () => process.off("message", deliver);
    },
  };
}

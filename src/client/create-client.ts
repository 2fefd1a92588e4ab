// Importing the package loads this file, so the real client is loaded only when one of its methods is first called.
import type { Client, ClientOptions } from "./client.js";

/**
 * The client connects at its first call: to `scheduledjobs dev` if SCHEDULEDJOBS_DEV_URL is set, and otherwise as
 * kubectl would.
 */
export function createClient(options: ClientOptions = {}): Client {
  let opened: Promise<Client> | undefined;
  function open(): Promise<Client> {
    opened ??= import("./open-client.js").then(({ openClient }) => openClient(options));
    opened.catch(() => (opened = undefined));
    return opened;
  }
  const methods =
    "upsert remove get list history trigger replay replayFailed dismiss backfill cancel retry suspend resume".split(
      " ",
    );
  const forward =
    (method: string) =>
    async (...args: unknown[]) =>
      (Reflect.get(await open(), method) as (...all: unknown[]) => unknown).apply(await open(), args);
  const close = (): Promise<void> =>
    opened?.then(
      (client) => client.close(),
      () => {},
    ) ?? Promise.resolve();
  return { ...Object.fromEntries(methods.map((method) => [method, forward(method)])), close } as Client;
}

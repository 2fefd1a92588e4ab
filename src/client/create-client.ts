// Importing the package loads this file, so the real client is loaded only when one of its methods is first called.
import { snapshot } from "../lib/snapshot.js";
import type { Client, ClientOptions } from "./client.js";

/**
 * The client connects at its first call: to `scheduledjobs dev` if SCHEDULEDJOBS_DEV_URL is set, and otherwise as
 * kubectl would.
 */
export function createClient(options: ClientOptions = {}): Client {
  return lazyClient(async () => (await import("./open-client.js")).openClient(options));
}

/** Opens the real client at the first call. Each call copies its arguments before anything is awaited. */
export function lazyClient(openClient: () => Promise<Client>): Client {
  let opened: Promise<Client> | undefined;
  function open(): Promise<Client> {
    opened ??= openClient();
    opened.catch(() => (opened = undefined));
    return opened;
  }
  function forward<Method extends keyof Client>(method: Method): Client[Method] {
    const call = async (...args: unknown[]): Promise<unknown> => {
      // The real client reads the arguments after an await. By then the caller may have changed them for another call.
      const copies = args.map(snapshot);
      const client = await open();
      return Reflect.apply(client[method], client, copies);
    };
    return call as Client[Method];
  }

  // Written out, so that the compiler notices a method that is missing.
  return {
    upsert: forward("upsert"),
    remove: forward("remove"),
    get: forward("get"),
    list: forward("list"),
    history: forward("history"),
    trigger: forward("trigger"),
    replay: forward("replay"),
    replayFailed: forward("replayFailed"),
    catchUp: forward("catchUp"),
    dismiss: forward("dismiss"),
    backfill: forward("backfill"),
    cancel: forward("cancel"),
    retry: forward("retry"),
    suspend: forward("suspend"),
    resume: forward("resume"),
    async close() {
      const client = await opened?.catch(() => undefined);
      await client?.close();
    },
  };
}

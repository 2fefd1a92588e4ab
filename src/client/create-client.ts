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
  function forward<Method extends keyof Client>(method: Method): Client[Method] {
    const call = async (...args: unknown[]): Promise<unknown> => {
      const client = await open();
      return Reflect.apply(client[method], client, args);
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

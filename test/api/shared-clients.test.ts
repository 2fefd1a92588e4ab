// Errors that come back through a connection that several runs share, with the real clients and servers.
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { useNamespace } from "../support/cluster.js";
import { startPostgres } from "../support/postgres.js";
import { startRedis } from "../support/redis.js";
import { gate, ownScheduler, startWork } from "../support/scheduler.js";

const namespace = useNamespace("shared-clients");
let postgres, redis;
beforeAll(async () => void ([postgres, redis] = await Promise.all([startPostgres(), startRedis()])));
afterAll(() => Promise.all([postgres.close(), redis.close()]));

function start(finished, more = {}) {
  const jobs = ownScheduler(namespace, finished);
  const env = { TEST_POSTGRES_URL: postgres.url, TEST_REDIS_PORT: String(redis.port), ...more };
  const work = startWork(namespace, ["--scheduler", jobs.scheduler, "--import", "shared-clients.mjs"], finished, env);
  const run = (name, handler, args = {}) =>
    jobs.run(name, "", { handler: `./shared-clients.mjs#${handler}`, args, retry: { maxAttempts: 1 } });
  return { ...jobs, work, run };
}

describe.concurrent("under work", () => {
  it.for([
    ["a run", "", true],
    ["an ended run", "", false],
    ["boot", "yes", true],
  ])(
    "a query callback that throws fails its own run alone, on a connection of %s",
    async ([opener, TEST_OPEN_AT_BOOT, isGoing], { onTestFinished }) => {
      const { run, reaches, work } = start(onTestFinished, { TEST_OPEN_AT_BOOT });
      const [a, b] = ["a", "b"].map((name) => `${name}-${opener.replaceAll(" ", "-")}`);
      const { args, open } = gate(onTestFinished);
      if (!isGoing) open();
      await run(a, "openConnection", args);
      await (isGoing ? work.awaitLog("opened") : reaches(a, { lastSuccess: {} }));

      await run(b, "throwInQueryCallback");
      await reaches(b, { lastRun: { status: "Failed", error: expect.stringContaining("reading 'total'") } });
      open();
      await reaches(a, { lastRun: { status: "Succeeded" } });
      const doubts = work.lines.filter(({ msg }) => msg?.includes("owner is in doubt"));
      expect(doubts.map(({ job }) => job)).toEqual(isGoing ? [a, b] : [b]);
      expect(work.logged("draining")).toEqual([]);
    },
  );

  it("a Redis command that is not awaited fails its run, although the client is from boot", async ({
    onTestFinished,
  }) => {
    const { run, reaches, work } = start(onTestFinished);
    await run("forgets", "forgetToAwait");
    await reaches("forgets", { lastRun: { status: "Failed", error: expect.stringContaining("unknown command") } });
    expect(work.logged("draining")).toEqual([]);
  });
});

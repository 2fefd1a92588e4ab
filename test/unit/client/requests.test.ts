import { afterEach, beforeEach, describe, expect, it, vi } from "vitest";
import { awaitEnd, STANDSTILL_MS } from "../../../src/client/await-end.js";
import { requestOf } from "../../../src/client/jobs.js";
import { ANSWER_MS, submit } from "../../../src/client/submit.js";
import { ApiError } from "../../../src/kube/client/api-error.js";
import { REQUEST_ANNOTATION } from "../../../src/api/names.js";
import { memoryEngine } from "./engine.js";

const TRIGGER = { action: "Trigger" };
const silence = () => new ApiError(0, "The API server cannot be reached");

let engine, calls;
beforeEach(async () => {
  calls = [];
  engine = memoryEngine({
    ok: ({ runId }) => void calls.push(runId),
    slow: ({ signal }) => engine.nap(600_000, signal),
    fail: () => Promise.reject(new Error("boom")),
  });
  engine.create("report", "ok");
  engine.create("slow", "slow");
  await engine.start();
  await engine.advance(0);
});

const waiting = ({ signal = undefined, ...overrides } = {}) => ({
  jobs: { ...engine.jobs, ...overrides },
  clock: engine.clock,
  signal,
});
const ask = (name, request = TRIGGER, overrides = {}) => engine.settle(submit(waiting(overrides), name, request));

async function restartScheduler() {
  await engine.start();
  await engine.advance(10_000);
}

describe("a request", () => {
  it("is honoured once each, however many are made at the same moment", async () => {
    const answers = await engine.settle(
      Promise.all(Array.from({ length: 30 }, () => submit(waiting(), "report", TRIGGER))),
    );
    await engine.advance(1000);
    expect(new Set(answers.map(({ request }) => request.id)).size).toBe(30);
    expect(new Set(calls).size).toBe(30);
    expect(calls).toHaveLength(30);
  });

  it("waits until the scheduler has seen a new job, and so is not taken for part of a restore", async () => {
    await engine.stop();
    engine.create("fresh", "ok");
    const answer = submit(waiting(), "fresh", TRIGGER);
    await engine.advance(5000);
    await engine.start();
    await engine.settle(answer);
    expect(calls).toHaveLength(1);
  });

  describe("after slow reads", () => {
    // Long pauses, and a slow read always taken for a crowd.
    beforeEach(() => void vi.spyOn(Math, "random").mockReturnValue(0.1));
    afterEach(() => vi.restoreAllMocks());

    const slowAtFirst = (reads) => ({
      read: async (name) => (reads-- > 0 && (await engine.nap(3000)), engine.jobs.read(name)),
    });

    it("is made at once when only signing in was slow", async () => {
      const began = engine.clock.now();
      await ask("report", TRIGGER, slowAtFirst(1));
      expect(engine.clock.now() - began).toBeLessThan(4000);
    });

    it("does not hold its own standing back against the scheduler", async () => {
      const began = engine.clock.now();
      await ask("report", TRIGGER, slowAtFirst(2));
      expect(engine.clock.now() - began).toBeGreaterThan(ANSWER_MS);
      expect(calls).toHaveLength(1);
    });

    const readMs = (count) => (count <= 2 || count > 20 ? 600 : 2000);

    it("stands back only once when nobody else asks, however slow the reads stay", async () => {
      let reads = 0;
      const read = async (name) => (await engine.nap(readMs(++reads)), engine.jobs.read(name));
      await ask("report", TRIGGER, { read });
      // To sign in, to look, to look again, and for the answer.
      expect(reads).toBe(4);
      expect(calls).toHaveLength(1);
    });

    it("goes on standing back while the requests of others are taken", async () => {
      let reads = 0;
      async function read(name) {
        await engine.nap(readMs(++reads));
        if (reads > 5) return engine.jobs.read(name);
        engine.store.patch(name, { annotations: { [REQUEST_ANNOTATION]: `other-${reads}` } });
        await engine.nap(1);
        return engine.jobs.read(name);
      }
      await ask("report", TRIGGER, { read });
      expect(reads).toBe(7);
      expect(calls).toHaveLength(6);
    });
  });

  it("does not overwrite an earlier one that is yet to be taken", async () => {
    await engine.stop();
    engine.store.patch("report", { annotations: { [REQUEST_ANNOTATION]: "by-kubectl" } });
    await expect(ask("report")).rejects.toThrow(/An earlier request is still waiting.*Nothing was requested/);
    await restartScheduler();
    expect(calls).toHaveLength(1);
  });

  it("is withdrawn when no scheduler takes it, and does not fire later", async () => {
    await engine.stop();
    const began = engine.clock.now();
    await expect(ask("report")).rejects.toThrow(/No scheduler answered for report in 20s.*was withdrawn/);
    expect(engine.clock.now() - began).toBeLessThan(ANSWER_MS + 2000);
    await restartScheduler();
    expect(calls).toEqual([]);
  });

  it("is withdrawn when the user interrupts", async () => {
    await engine.stop();
    const interrupt = new AbortController();
    engine.clock.after(2000, () => interrupt.abort());
    await expect(ask("report", TRIGGER, { signal: interrupt.signal })).rejects.toThrow(/Interrupted.*was withdrawn/);
    expect(requestOf(engine.store.get("report"))).toBeFalsy();
  });

  it("counts as taken when the scheduler beats the withdrawal", async () => {
    await engine.stop();
    async function swapRequest(seen, annotation) {
      if (annotation === undefined) await Promise.all([engine.start(), engine.nap(1000)]);
      return engine.jobs.swapRequest(seen, annotation);
    }
    expect((await ask("report", TRIGGER, { swapRequest })).request.status).toBe("Done");
    expect(calls).toHaveLength(1);
  });

  it.each([
    ["landed", true],
    ["did not land", false],
  ])("runs once when the answer is lost to a write that %s", async (_, lands) => {
    let writes = 0;
    async function swapRequest(seen, annotation) {
      if (writes++ > 0) return engine.jobs.swapRequest(seen, annotation);
      if (lands) await engine.jobs.swapRequest(seen, annotation);
      throw silence();
    }
    await ask("report", TRIGGER, { swapRequest });
    await engine.advance(5000);
    expect(calls).toHaveLength(1);
  });

  it("is said to be in doubt when the API server goes away after the write", async () => {
    const read = async (name) => (calls.length > 0 ? Promise.reject(silence()) : engine.jobs.read(name));
    await expect(ask("report", TRIGGER, { read })).rejects.toThrow(/cannot be reached\. The request may still run/);
  });

  it("is not made again by a client that slept until its answer had left status", async () => {
    const answer = submit(waiting(), "report", TRIGGER);
    await engine.advance(0);
    engine.clock.step(3_600_000);
    engine.store.patch("report", { annotations: { [REQUEST_ANNOTATION]: "somebody-else" } });
    await expect(engine.settle(answer)).rejects.toThrow(/no longer on record/);
    expect(calls).toHaveLength(2);
  });

  it("is refused for a job that is not ready, though a cancel is not", async () => {
    engine.create("broken", "missing");
    await expect(ask("broken")).rejects.toThrow(/broken is not ready \(InvalidHandler\).*no export named missing/);
    expect(requestOf(engine.store.get("broken"))).toBeUndefined();
    expect((await ask("broken", { action: "Cancel" })).request.message).toBe("No run was under way.");
  });

  it("names a near job when its own is unknown", async () => {
    await expect(ask("reprot")).rejects.toThrow('Did you mean "report"?');
  });
});

const hasSucceeded = ({ request }) => request.status === "Done" && !request.failed;

describe("waiting for the outcome", () => {
  async function outcome(name, meanwhile = () => {}, overrides = {}) {
    const taken = await ask(name);
    engine.clock.after(2000, meanwhile);
    return engine.settle(awaitEnd(waiting(overrides), taken, () => {}));
  }

  it("lasts through retries, and knows the outcome even where no history is kept", async () => {
    engine.create("failing", "fail", { historyLimit: { succeeded: 0, failed: 0 } });
    const answer = await outcome("failing");
    expect([hasSucceeded(answer), answer.job.status.lastRun.attempts]).toEqual([false, 3]);
  });

  it("ends, as a failure, when somebody cancels", async () => {
    const answer = await outcome("slow", () => submit(waiting(), "slow", { action: "Cancel" }));
    expect([hasSucceeded(answer), answer.job.status.lastRun.status]).toEqual([false, "Cancelled"]);
  });

  it("ends when the job is deleted, even if one of that name is made again", async () => {
    const recreate = () => (engine.store.delete("slow"), engine.create("slow", "slow"));
    await expect(outcome("slow", recreate)).rejects.toThrow("slow has been deleted.");
  });

  it("lasts through an API outage, in which a restarting server may refuse too", async () => {
    const began = engine.clock.now();
    async function read(name) {
      const elapsed = engine.clock.now() - began;
      if (elapsed > 5000 && elapsed < 60_000) throw elapsed < 55_000 ? silence() : new ApiError(403, "forbidden");
      return engine.jobs.read(name);
    }
    expect(hasSucceeded(await outcome("slow", undefined, { read }))).toBe(true);
  });

  it("ends when the API server stays away", async () => {
    const began = engine.clock.now();
    await expect(outcome("slow", undefined, { read: () => Promise.reject(silence()) })).rejects.toThrow(
      /request stands/,
    );
    expect(engine.clock.now() - began).toBeGreaterThanOrEqual(STANDSTILL_MS.outage);
  });

  it("ends when the scheduler has no leader any more, but not while it has one", async () => {
    const beating = async () => String(engine.clock.now());
    expect(hasSucceeded(await outcome("slow", undefined, { heartbeat: beating }))).toBe(true);
    await expect(outcome("slow", undefined, { heartbeat: async () => "7" })).rejects.toThrow(/no leader for 1m/);
  });

  it("ends when the job stops being ready between attempts", async () => {
    engine.create("failing", "fail");
    const breakIt = () => engine.create("failing", "missing");
    await expect(outcome("failing", breakIt)).rejects.toThrow(/no longer ready \(InvalidHandler\).*request stands/);
  });
});

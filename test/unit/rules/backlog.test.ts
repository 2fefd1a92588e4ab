// catchUp: All never drops what it owes.
import { describe, expect, it } from "vitest";
import { createWorld, takes } from "../../support/world.js";

/** At 15:05:00, running 15:01 and owing 15:02 to 15:05. Each run takes 10 s. */
async function behind(spec = {}) {
  const world = createWorld();
  world.add({ interval: "1m", catchUp: "All", ...spec }, takes(10));
  await world.pass("5m");
  const scheduler = world.startSolo();
  await world.pass(0);
  const change = (edit, thenPass) => (world.edit(edit), world.pass(thenPass));
  return { ...world, scheduler, change, minutes: () => world.times("for").map((time) => time.slice(3)) };
}
const notRun = (world) => world.runs().filter(({ through }) => through);
const OWED = ["01:00", "02:00", "03:00", "04:00", "05:00"];

describe("a backlog", () => {
  it("runs on resume, and only what fell due in the suspension is Skipped", async () => {
    const world = await behind();
    await world.change({ suspend: true }, "2m30s");
    expect(world.minutes()).toEqual(["01:00"]);
    await world.change({ suspend: false }, "1m");
    expect(world.minutes()).toEqual([...OWED, "08:00"]);
    expect(notRun(world)).toMatchObject([{ status: "Skipped", scheduledAt: "2027-01-04T15:06:00Z", count: 2 }]);
    expect(world.status().backlog).toBeUndefined();
  });

  it("runs after two edits of the schedule and a change of leader, each occurrence by its own schedule", async () => {
    const world = await behind({ mode: "Job" });
    await world.change({ interval: 2 }, 5);
    await world.change({ interval: undefined, cron: "7 * * * *" }, 1);
    expect(world.status().nextRunAt).toBe("2027-01-04T15:02:00Z");
    world.scheduler.kill();
    world.startSolo();
    await world.pass("3m");
    expect(world.minutes()).toEqual([...OWED, "05:02", "05:04", "07:00"]);
    expect(notRun(world)).toEqual([]);
  });

  it("outlasts a schedule that is invalid for a while", async () => {
    const world = await behind();
    await world.change({ interval: undefined, cron: "61 * * * *" }, 30);
    await world.change({ cron: "@daily" }, "1m");
    expect(world.minutes()).toEqual(OWED);
  });

  it("is still held to startingDeadline", async () => {
    const world = await behind({ startingDeadline: "5m" });
    await world.change({ suspend: true }, "3m30s");
    await world.change({ suspend: false }, 25);
    expect(world.minutes()).toEqual(["01:00", "04:00", "05:00"]);
    expect(notRun(world)).toContainEqual(expect.objectContaining({ reason: "StartingDeadline", count: 2 }));
  });

  it("is Missed once catchUp is no longer All", async () => {
    const world = await behind();
    await world.change({ suspend: true }, 1);
    await world.change({ suspend: false, catchUp: "Latest" }, 30);
    expect([world.minutes(), notRun(world)]).toMatchObject([["01:00"], [{ status: "Missed", count: 4 }]]);
  });

  it.each([{}, { suspend: true }, { interval: "2m" }])(
    "is Missed after cancel --backlog, also after %j",
    async (edit) => {
      const world = await behind();
      await world.change(edit, 1);
      const { message } = await world.request({ action: "CancelBacklog" });
      expect(message).toBe("The run was told to stop. Occurrences dropped: 4.");
      await world.change({ suspend: false }, 50);
      expect(world.minutes()).toEqual(["01:00"]);
      expect(notRun(world)).toMatchObject([{ status: "Missed", reason: "Cancelled", count: 4 }]);
    },
  );

  it("goes on after a plain cancel", async () => {
    const world = await behind();
    await world.request({ action: "Cancel" });
    await world.pass(50);
    expect(world.minutes()).toEqual(OWED);
  });
});

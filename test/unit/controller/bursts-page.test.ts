import fc from "fast-check";
import { expect, it } from "vitest";
import { Burst } from "../../../src/controller/bursts/burst.js";
import { Journal } from "../../../src/controller/bursts/journal.js";
import { ADMITTED, entriesOf, LATEST_END_MS, pageOf } from "../../../src/controller/bursts/page.js";
import { PageWriter } from "../../../src/controller/bursts/page-writer.js";
import { Random } from "../../simulation/random.js";
import { createWorld } from "../../support/world.js";

const ends = fc.record({ mark: fc.constantFrom("succeeded", "skipped"), endedMs: fc.nat(LATEST_END_MS) });
const pages = fc.array(fc.oneof(fc.constantFrom(undefined, ADMITTED), ends), { maxLength: 80, size: "max" });
const stored = (entries) => JSON.parse(JSON.stringify(pageOf(entries)));

it("a page gives back each slot's mark, and its end to a quarter of a second", () => {
  const rounded = (entry) => (entry?.endedMs ? { ...entry, endedMs: entry.endedMs - (entry.endedMs % 250) } : entry);
  const property = fc.property(
    pages,
    (entries) => void expect(entriesOf(stored(entries))).toEqual(entries.map(rounded)),
  );
  fc.assert(property, { seed: 1 });
});

it("what 0.3.0 reads of a slot is its mark, or else that it is admitted", () => {
  const property = fc.property(pages, (entries) => {
    const read = entriesOf({ spans: stored(entries).spans });
    for (const [slot, entry] of entries.entries()) expect([entry?.mark, "admitted"]).toContain(read[slot]?.mark);
  });
  fc.assert(property, { seed: 1 });
});

it("0.3.0 reads the page of handlers that take equally long exactly", () => {
  const entries = [...Array(900).fill({ mark: "succeeded", endedMs: 0 }), ...Array(100).fill(ADMITTED), undefined];
  expect(pageOf(entries).spans).toEqual([
    [900, "succeeded"],
    [100, "admitted"],
  ]);
});

it.each([
  { seconds: 1, endsInAWrite: 10_000 },
  { seconds: 5, endsInAWrite: 10_000 },
  { seconds: 60, endsInAWrite: 1000 },
  { seconds: 3600, endsInAWrite: 100 },
])("the journal stays under 16 kB when 10,000 runs end at random within $seconds s", async (spread) => {
  const { clock, journal: store, pass } = createWorld();
  const journal = new Journal(store);
  const writer = new PageWriter({ clock, journal }, { notifyWaiters() {} }, { stored() {}, isNeeded: () => true });
  const random = new Random(1);
  const burst = new Burst("page", clock.now(), 10_000);
  await journal.open("page");
  const slots = Array.from({ length: 10_000 }, (_, index) => burst.addSlot(String(index)));
  for (const slot of slots) writer.enter(slot, ADMITTED);
  const runs = slots.map((slot) => ({ slot, endedMs: random.between(0, spread.seconds * 1000) }));
  runs.sort((a, b) => a.endedMs - b.endedMs);

  // Status takes over none of the ends, which is the worst case.
  while (runs.length > 0 && !writer.isFull) {
    for (const { slot, endedMs } of runs.splice(0, spread.endsInAWrite))
      writer.enter(slot, { mark: random.pick(["succeeded", "skipped"]), endedMs });
    await pass(1);
  }
  expect(JSON.stringify(store.stored.pages).length).toSatisfy((bytes) => bytes > 2000 && bytes < 16_000);
});

import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { memoise } from "../../../src/lib/memoise.js";
import { intervalCadence, jitterDelay } from "../../../src/schedule/cadence.js";
import { formatDuration, parseDuration } from "../../../src/schedule/duration.js";
import { formatInstant, parseInstant } from "../../../src/schedule/instant.js";
import { assertZone } from "../../../src/schedule/zone.js";

describe("a duration", () => {
  it.each([
    [90, 90],
    ["90", 90],
    [0, 0],
    ["90s", 90],
    ["1h30m", 5400],
    ["1d", 86_400],
  ])("%j is %i seconds", (value, seconds) => {
    expect(parseDuration(value)).toBe(seconds * 1000);
  });

  it.each(["", "5 m", "5M", "500ms", "1.5h", "30m1h", "1d1w", "m", -1, 1.5, NaN])(
    "%j is refused with examples",
    (value) => {
      expect(() => parseDuration(value)).toThrow(/is not a duration: .*1h30m/);
    },
  );

  it("is at most ten years", () => {
    expect(parseDuration("3650d")).toBe(3650 * 86_400_000);
    expect(() => parseDuration("3700d")).toThrow('"3700d" is longer than 10 years');
  });

  it("is written in its shortest form, which reads back", () => {
    expect([0, 900_000, 5_400_000, 86_400_000, 86_401_000].map(formatDuration).join()).toBe("0s,15m,1h30m,1d,1d1s");
    const readsBack = fc.property(fc.nat(3e8), (s) => parseDuration(formatDuration(s * 1000)) === s * 1000);
    fc.assert(readsBack, { seed: 1 });
  });
});

describe("a zone", () => {
  it("may be any that Intl lists, or a newer or older IANA name", () => {
    for (const zone of [
      ...Intl.supportedValuesOf("timeZone"),
      "UTC",
      "Etc/GMT+5",
      "Asia/Kolkata",
      "US/Pacific",
      "CET",
    ]) {
      expect(() => assertZone(zone)).not.toThrow();
    }
  });

  it.each(["", "local", "+05:30", "UTC+2", "BST", "IST", "PST", "Mars/Olympus_Mons"])("is not %j", (zone) => {
    expect(() => assertZone(zone)).toThrow(`"${zone}" is not an IANA time zone`);
  });

  it.each([
    ["Americas/Vancouver", "America/Vancouver"],
    ["America/New York", "America/New_York"],
    ["Europe/Lodnon", "Europe/London"],
    ["berlin", "Europe/Berlin"],
  ])("%s brings the suggestion %s", (zone, meant) => {
    expect(() => assertZone(zone)).toThrow(`did you mean ${meant}?`);
  });
});

describe("an instant", () => {
  it.each([
    ["2027-01-05T07:00:00Z", undefined, "2027-01-05T07:00:00Z"],
    ["2027-01-05T07:00:00.120Z", undefined, "2027-01-05T07:00:00.120Z"],
    ["2027-01-05 07:00+05:30", "Europe/Paris", "2027-01-05T01:30:00Z"],
    ["2027-07-05T07:00", "America/New_York", "2027-07-05T11:00:00Z"],
    ["2027-01-05", "America/New_York", "2027-01-05T05:00:00Z"],
    ["2027-03-14", "America/Havana", "2027-03-14T05:00:00Z"],
    ["2027-11-07", "America/Havana", "2027-11-07T04:00:00Z"],
  ])("%s in %s is %s", (text, zone, expected) => {
    expect(formatInstant(parseInstant(text, zone))).toBe(expected);
  });

  it.each([
    ["tomorrow", "UTC", "not a valid ISO time"],
    ["01/02/2027", "UTC", "not a valid ISO time"],
    ["2027", "UTC", "not a valid ISO time"],
    ["2027-02-30T00:00:00Z", "UTC", "not a valid ISO time"],
    ["0027-01-01T00:00:00Z", "UTC", "before 1970"],
    ["2027-01-05T07:00", undefined, "has no offset: write 2027-01-05T07:00:00Z"],
    ["2027-03-14T02:30", "America/New_York", "does not exist"],
    ["2027-11-07T01:30", "America/New_York", /happens twice.*2027-11-07T05:30:00Z or 2027-11-07T06:30:00Z/],
  ])("%s in %s is refused", (text, zone, cause) => {
    expect(() => parseInstant(text, zone)).toThrow(cause);
  });
});

describe("jitter", () => {
  const minutely = intervalCadence(60_000, 0);
  const keys = Array.from({ length: 2000 }, (_, index) => `job-${index}`);

  it("is the same whenever it is asked for, and differs between occurrences", () => {
    expect(jitterDelay("a", 0, 30_000, minutely)).toBe(jitterDelay("a", 0, 30_000, minutely));
    expect(jitterDelay("a", 0, 30_000, minutely)).not.toBe(jitterDelay("a", 60_000, 30_000, minutely));
    expect(jitterDelay("a", 0, 0, minutely)).toBe(0);
  });

  it.each([
    [10_000, 10_001],
    [3_600_000, 60_000],
  ])("of %i ms spreads jobs evenly below %i ms", (jitter, limit) => {
    const tenths = keys.map((key) => Math.floor((jitterDelay(key, 0, jitter, minutely) / limit) * 10));
    expect([...new Set(tenths)].sort()).toEqual([0, 1, 2, 3, 4, 5, 6, 7, 8, 9]);
    for (const tenth of new Set(tenths)) expect(tenths.filter((other) => other === tenth).length).toBeGreaterThan(150);
  });
});

it("a memoised function forgets its oldest key once it is full", () => {
  const asked = [];
  const remembered = memoise(2, (key) => asked.push(key));
  for (const key of "ababca") remembered(key);
  expect(asked.join("")).toBe("abca");
});

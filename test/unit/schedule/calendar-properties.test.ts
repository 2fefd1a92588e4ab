// Each rule is held against an oracle that knows only what Intl shows on a zone's clock.
import fc from "fast-check";
import { expect, it } from "vitest";
import { readSettings } from "../../../src/api/settings.js";
import { cadenceOf, comingTimes } from "../../../src/api/timing.js";
import { upcoming } from "../../../src/schedule/cadence.js";
import { cronCadence } from "../../../src/schedule/cron.js";
import { DAY, HOUR } from "../../../src/schedule/duration.js";
import { scheduleInWords } from "../../../src/schedule/words.js";

const ZONES = Intl.supportedValuesOf("timeZone");
const START = Date.parse("2027-01-01T00:00:00Z");
const dayAfter = (days) => new Date(START + days * DAY).toISOString().slice(0, 10);
const formats = new Map();
function wall(time, timeZone) {
  if (!formats.has(timeZone))
    formats.set(timeZone, new Intl.DateTimeFormat("sv", { timeZone, dateStyle: "short", timeStyle: "short" }));
  return formats.get(timeZone).format(time);
}
function timesOf(spec, count) {
  const { timing, bounds, problem } = readSettings({ spec });
  expect(problem).toBeUndefined();
  return comingTimes({ ...timing, ...bounds }, START - 2 * DAY, count);
}
/** One seeded case for each zone. */
const inEveryZone = (arbitrary, check) =>
  fc.sample(arbitrary, { seed: 1, numRuns: ZONES.length }).forEach((value, index) => check(value, ZONES[index]));

it("an interval of days keeps its time of day, but for a gap, in every zone", () => {
  inEveryZone(
    fc.tuple(fc.constantFrom(1, 7, 14), fc.constantFrom("00:30", "01:30", "02:30", "09:00", "23:30")),
    ([days, time], timezone) => {
      // From a Sunday, the day on which most clocks change.
      const spec = { interval: `${days}d`, timezone, startAt: `${dayAfter(2)}T${time}` };
      const times = timesOf(spec, Math.ceil(330 / days));
      const cadence = cadenceOf(readSettings({ spec }).timing, 0);
      for (const [index, instant] of times.entries()) {
        const wanted = `${dayAfter(2 + index * days)} ${time}`;
        if (cadence.isShifted(instant))
          expect(Date.parse(`${wall(instant, timezone)}Z`) - Date.parse(`${wanted}Z`)).toBeOneOf([
            HOUR / 2,
            HOUR,
            2 * HOUR,
          ]);
        else if (wall(instant, timezone) !== wanted || wall(instant - HOUR, timezone) === wanted)
          expect.fail(`${timezone} ${wanted}`);
      }
      expect(cadence.span(times[0], times.at(-1))).toEqual({
        first: times[1],
        last: times.at(-1),
        count: times.length - 1,
      });
    },
  );
});

it("startAt, endAt and except leave exactly the occurrences of the days that they allow, in every zone", () => {
  const day = fc.integer({ min: 0, max: 9 });
  inEveryZone(
    fc.tuple(fc.constantFrom(66, 80, 87, 297, 305), day, day, day),
    ([from, single, first, length], timezone) => {
      const [startAt, endAt, one, low, high] = [0, 9, single, first, first + length].map((days) =>
        dayAfter(from + days),
      );
      const cron = "0,59 0,23 * * *";
      const allowed = upcoming(cronCadence(cron, timezone), START + (from - 2) * DAY, 60).filter((time) => {
        const date = wall(time, timezone).slice(0, 10);
        return startAt <= date && date <= endAt && date !== one && !(low <= date && date <= high);
      });
      expect(timesOf({ cron, timezone, startAt, endAt, except: [one, `${low}..${high}`] }, 60), timezone).toEqual(
        allowed,
      );
    },
  );
});

it("at is that time on the zone's clock, once, in every zone", () => {
  inEveryZone(fc.integer({ min: 0, max: 700 }), (days, timezone) => {
    expect(timesOf({ at: `${dayAfter(days)}T12:15`, timezone }, 3).map((time) => wall(time, timezone))).toEqual([
      `${dayAfter(days)} 12:15`,
    ]);
  });
});

it("W is the nearest weekday of the same month, and LW the last, in every zone", () => {
  inEveryZone(fc.constantFrom("1", "2", "15", "28", "30", "31", "L"), (day, timezone) => {
    const expected = Array.from({ length: 24 }, (_, month) => {
      const dates = Array.from({ length: 31 }, (_, index) => new Date(Date.UTC(2027, month, index + 1))).filter(
        (date) => date.getUTCMonth() === month % 12,
      );
      const target = dates.at(day === "L" ? -1 : Number(day) - 1);
      const weekdays = dates.filter((date) => date.getUTCDay() % 6 !== 0);
      return target
        ? weekdays
            .sort((a, b) => Math.abs(a - target) - Math.abs(b - target))[0]
            .toISOString()
            .slice(0, 10)
        : [];
    }).flat();
    const times = timesOf({ cron: `0 12 ${day}W * *`, timezone, startAt: "2027-01-01" }, expected.length);
    expect(times.map((time) => wall(time, timezone).slice(0, 10))).toEqual(expected);
  });
});

it.each([
  [{ at: "2027-01-05T00:00:00Z", timezone: "Asia/Tokyo" }, "Once, on Tue 2027-01-05 09:00 (Asia/Tokyo)"],
  [{ manual: true }, "Only on request"],
  [
    { interval: "2w", timezone: "Europe/Paris", startAt: "2027-01-08T09:00" },
    "Every 14d, from Fri 2027-01-08 09:00 (Europe/Paris)",
  ],
  [
    { cron: "0 9 LW * *", endAt: "2027-12-31", except: ["2027-12-24..2027-12-31"] },
    "At 09:00, on the last weekday of the month, until 2027-12-31, except 2027-12-24 to 2027-12-31 (UTC)",
  ],
  [{ cron: "0 9 15W * *" }, "At 09:00, on the weekday nearest day 15 of the month (UTC)"],
])("%j reads %s", (spec, words) => expect(scheduleInWords(spec)).toBe(words));

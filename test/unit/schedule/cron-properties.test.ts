import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { cronCadence } from "../../../src/schedule/cron.js";
import { DAY, HOUR, MINUTE } from "../../../src/schedule/duration.js";
import { upcoming } from "../../../src/schedule/cadence.js";

const ZONES = ["UTC", ...Intl.supportedValuesOf("timeZone")];
const YEAR = Date.parse("2027-01-01T00:00Z");

/** Reads a zone's clock through Intl alone, so that nothing here shares code with what it tests. */
function clockOf(timeZone) {
  const format = new Intl.DateTimeFormat("sv-SE", { timeZone, dateStyle: "short", timeStyle: "medium" });
  return (instant) => Date.parse(`${format.format(instant).replace(" ", "T")}Z`);
}

/** For each change of the zone's offset in the year, the first whole hour at or after it. */
function changesOf(zone) {
  const clock = clockOf(zone);
  const changed = (from, to) => clock(from) - from !== clock(to) - to;
  const changes = [];
  for (let week = YEAR; week < YEAR + 365 * DAY; week += 7 * DAY) {
    if (!changed(week, week + 7 * DAY)) continue;
    let hour = week;
    while (!changed(week, hour)) hour += HOUR;
    changes.push(hour);
  }
  return changes;
}

const moments = ZONES.flatMap((zone) => [YEAR, ...changesOf(zone)].map((moment) => ({ zone, moment })));

const range = (from, to) => Array.from({ length: to - from + 1 }, (_, index) => from + index);
const some = (values, maxLength = values.length) => fc.subarray(values, { minLength: 1, maxLength });
const schedules = fc
  .record({
    minutes: some(range(0, 59), 4),
    hours: fc.oneof(fc.constant(range(0, 23)), some([0, 1, 2, 3, 4, 22, 23]), some(range(0, 23))),
    dates: fc.option(some(range(1, 31)), { freq: 2 }),
    weekdays: fc.option(some(range(0, 6)), { freq: 2 }),
  })
  .map((s) => ({ ...s, cron: `${s.minutes} ${s.hours} ${s.dates ?? "*"} * ${s.weekdays ?? "*"}` }));

function stepped(cadence, after, through) {
  const times = [];
  for (let time = cadence.next(after); time <= through; time = cadence.next(time)) times.push(time);
  return times;
}

function forEveryMoment(check) {
  for (const [seed, { zone, moment }] of moments.entries()) {
    const starts = fc.integer({ min: moment - 3 * HOUR, max: moment + 2 * HOUR });
    const property = fc.property(schedules, starts, ({ cron }, start) => check(cronCadence(cron, zone), start));
    fc.assert(property, { seed, numRuns: 8 });
  }
}

describe("in every zone, around each of its changes", () => {
  it("there are changes to test", () => {
    expect(moments.length - ZONES.length).toBeGreaterThan(200);
  });

  it("occurrences strictly increase", () => {
    forEveryMoment((cadence, start) => {
      const times = [start, ...upcoming(cadence, start, 12)];
      expect(times).toEqual([...new Set(times)].sort((a, b) => a - b));
    });
  });

  it("the answer does not depend on where you start asking", () => {
    forEveryMoment((cadence, start) => {
      const fromEarlier = stepped(cadence, start - 2 * DAY, start).at(-1) ?? start - 2 * DAY;
      expect(upcoming(cadence, start, 4)).toEqual(upcoming(cadence, fromEarlier, 4));
    });
  });

  it("a span is what stepping finds", () => {
    forEveryMoment((cadence, start) => {
      for (const [after, through] of [
        [start - 3 * DAY, start],
        [start, start + 5 * DAY],
        [cadence.next(start - DAY), cadence.next(start)],
      ]) {
        const times = stepped(cadence, after, through);
        const expected = times.length ? { first: times[0], last: times.at(-1), count: times.length } : undefined;
        expect(cadence.span(after, through)).toEqual(expected);
      }
    });
  });
});

/** Watches the clock a minute at a time, and applies the daylight-saving rules as the manual words them. */
function watchClock(readings, { minutes, hours, dates, weekdays }) {
  function matches(wall) {
    const date = new Date(wall);
    const isDay = (!dates && !weekdays) || dates?.includes(date.getUTCDate()) || weekdays?.includes(date.getUTCDay());
    return isDay && hours.includes(date.getUTCHours()) && minutes.includes(date.getUTCMinutes());
  }
  if (hours.length === 24) return readings.filter(({ wall }) => matches(wall)).map(({ instant }) => instant);
  const runs = new Set<number>();
  let furthest = readings[0].wall - MINUTE;
  for (const { instant, wall } of readings) {
    for (let skipped = furthest + MINUTE; skipped < wall; skipped += MINUTE) {
      if (matches(skipped)) runs.add(instant + (skipped - furthest - MINUTE));
    }
    if (wall > furthest && matches(wall)) runs.add(instant);
    furthest = Math.max(furthest, wall);
  }
  return [...runs].sort((a, b) => a - b);
}

it.each([
  "America/New_York",
  "America/Havana",
  "America/Santiago",
  "America/Godthab",
  "Europe/Dublin",
  "Africa/Cairo",
  "Australia/Lord_Howe",
  "Pacific/Chatham",
  "Antarctica/Troll",
])("occurrences in %s are those of watching its clock minute by minute", (zone) => {
  const clock = clockOf(zone);
  expect(changesOf(zone)).toHaveLength(2);
  for (const change of changesOf(zone)) {
    const instants = range(-1800, 1800).map((minute) => change + minute * MINUTE);
    const readings = instants.map((instant) => ({ instant, wall: clock(instant) }));
    const property = fc.property(schedules, (schedule) => {
      const found = stepped(cronCadence(schedule.cron, zone), instants[0] - 1, instants.at(-1));
      expect(found).toEqual(watchClock(readings, schedule));
    });
    fc.assert(property, { seed: 1, numRuns: 60 });
  }
});

describe("several expressions", () => {
  it("have the times of each alone, in every zone and around each of its changes", () => {
    for (const [seed, { zone, moment }] of moments.entries()) {
      const property = fc.property(fc.array(schedules, { minLength: 2, maxLength: 4 }), (several) => {
        const [after, through] = [moment - 26 * HOUR, moment + 26 * HOUR];
        const alone = several.map(({ cron }) => cronCadence(cron, zone));
        const timesAlone = alone.map((cadence) => stepped(cadence, after, through));
        const union = [...new Set(timesAlone.flat())].sort((a, b) => a - b);
        const together = cronCadence(several.map(({ cron }) => cron).join(";"), zone);

        expect(stepped(together, after, through)).toEqual(union);
        expect(together.span(after, through)).toEqual(
          union.length ? { first: union[0], last: union.at(-1), count: union.length } : undefined,
        );
        const isShiftedInEach = (time) =>
          alone.every((cadence, index) => !timesAlone[index].includes(time) || cadence.isShifted(time));
        expect(union.filter((time) => together.isShifted(time))).toEqual(union.filter(isShiftedInEach));
      });
      fc.assert(property, { seed, numRuns: 4 });
    }
  });

  it("may be on lines of their own, and end with a separator", () => {
    const times = (cron) => upcoming(cronCadence(cron, "UTC"), YEAR, 8);
    expect(times("30 8 * * MON-FRI\r\n\r\n  0 11 * * SAT,SUN;\n")).toEqual(times("30 8 * * MON-FRI; 0 11 * * SAT,SUN"));
  });

  it.each([
    ["@daily; 0 0 31 2 *", 'cron "0 0 31 2 *" never fires'],
    ["@daily; 0 25 * * *", 'cron "0 25 * * *" has "25" as its hour'],
    ["@daily;".repeat(11), "cron has 11 expressions: use at most 10"],
    [";", "needs 5 fields"],
  ])("refuse %j", (cron, cause) => {
    expect(() => cronCadence(cron, "UTC")).toThrow(cause);
  });
});

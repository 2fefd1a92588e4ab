import { describe, expect, it } from "vitest";
import { cronCadence } from "../../../src/schedule/cron.js";
import { ScheduleError } from "../../../src/schedule/errors.js";
import { formatInstant } from "../../../src/schedule/instant.js";
import { upcoming } from "../../../src/schedule/cadence.js";
import cases from "./cron-cases.json";

const at = Date.parse;
const next = (cron, timezone, from, count) => upcoming(cronCadence(cron, timezone), at(from), count).map(formatInstant);

describe("a cron expression", () => {
  it.each(cases.valid)("$cron in $timezone fires as expected from $from", ({ cron, timezone, from, next: times }) => {
    expect(next(cron, timezone, from, times.length)).toEqual(times);
  });

  it.each(cases.invalid)("$cron is refused: $why", ({ cron }) => {
    expect(() => cronCadence(cron, "UTC")).toThrow(ScheduleError);
    expect(() => cronCadence(cron, "UTC")).toThrow(JSON.stringify(cron));
  });

  it.each([
    ["0 0 2 * * *", 'write cron: "0 2 * * *"'],
    ["H * * * *", "set jitter"],
    ["@every 5m", "write interval: 5m"],
    ["TZ=UTC 0 2 * * *", 'timezone: "UTC"'],
    ["0 0 31 2 *", "never fires"],
    ["0 22-2 * * *", "cannot wrap around"],
    ["0 0 * * FRI-MON", "cannot wrap around"],
    ["1-2-3 * * * *", '"1-2-3" as its minute'],
    ["1,,2 * * * *", '"" as its minute'],
    ["0 0 32W * *", '"32W" as its day of month'],
    ["0 0 31 2 *", "write manual: true"],
    ["0 0 *,32 * *", '"32" as its day of month'],
    ["0 0 * MON *", '"MON" as its month'],
    ["0 0 * * MONDAY", '"MONDAY" as its day of week'],
    ["0 0 * * 1#6", '"1#6" as its day of week'],
    ["0 0 * * L", '"L" as its day of week'],
  ])("%s is refused with the cause", (cron, cause) => {
    expect(() => cronCadence(cron, "UTC")).toThrow(cause);
  });

  it.each([
    ["0 0 * * fril", ["2027-01-29", "2027-02-26"]],
    ["0 0 * * MON#1,MON#3", ["2027-01-04", "2027-01-18"]],
    ["0 0 15,L 2 *", ["2027-02-15", "2027-02-28", "2028-02-15", "2028-02-29"]],
    ["0 0 */1 * MON", ["2027-01-04", "2027-01-11"]],
    ["0 0 * * 6-0", ["2027-01-02", "2027-01-03", "2027-01-09"]],
    ["0 0 * 2 1#5", ["2044-02-29", "2072-02-29", "2112-02-29"]],
  ])("%s fires on the days that it names", (cron, days) => {
    expect(next(cron, "UTC", "2027-01-01T00:00Z", days.length)).toEqual(days.map((day) => `${day}T00:00:00Z`));
  });
});

describe("daylight saving", () => {
  it("gives a minutely schedule 1,380 runs on the short day and 1,500 on the long one", () => {
    const cadence = cronCadence("* * * * *", "America/New_York");
    expect(cadence.span(at("2027-03-14T00:00-05:00"), at("2027-03-15T00:00-04:00"))?.count).toBe(1380);
    expect(cadence.span(at("2027-11-07T00:00-04:00"), at("2027-11-08T00:00-05:00"))?.count).toBe(1500);
  });

  it("counts every minute of ten years", () => {
    const [from, through] = [at("2027-01-01T00:00Z"), at("2037-01-01T00:00Z")];
    expect(cronCadence("* * * * *", "Europe/Berlin").span(from, through)).toEqual({
      first: from + 60_000,
      last: through,
      count: (through - from) / 60_000,
    });
  });

  it("calls an occurrence shifted only when nothing but the gap put it there", () => {
    const isShifted = (cron, time) => cronCadence(cron, "America/New_York").isShifted(at(time));
    expect(isShifted("30 2 * * *", "2027-03-14T07:30Z")).toBe(true);
    expect(isShifted("30 2 * * *", "2027-03-15T06:30Z")).toBe(false);
    expect(isShifted("30 2,3 * * *", "2027-03-14T07:30Z")).toBe(false);
    expect(isShifted("30 * * * *", "2027-03-14T07:30Z")).toBe(false);
  });

  it("runs once across the day that Samoa skipped", () => {
    expect(next("0 9 * * *", "Pacific/Apia", "2011-12-29T00:00Z", 3)).toEqual([
      "2011-12-29T19:00:00Z",
      "2011-12-30T19:00:00Z",
      "2011-12-31T19:00:00Z",
    ]);
  });

  it("follows real time into a repeated hour that returns to the day before", () => {
    expect(next("0 * * * SAT", "America/Santiago", "2027-04-04T02:30Z", 2)).toEqual([
      "2027-04-04T03:00:00Z",
      "2027-04-10T04:00:00Z",
    ]);
  });
});

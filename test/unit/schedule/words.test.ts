import { expect, it } from "vitest";
import { cronInWords, scheduleInWords } from "../../../src/schedule/words.js";
import cases from "./cron-cases.json";

it.each([
  ["* * * * *", "Every minute"],
  ["@midnight", "At 00:00"],
  ["*/15,30 * * * *", "Every 15 minutes"],
  ["*/45 * * * *", "At 0 and 45 minutes past the hour"],
  ["*/90 * * * *", "Every hour"],
  ["0 */5 * * *", "At 00:00, 05:00, 10:00, 15:00, and 20:00"],
  ["*/15 9-17 ? * 1-5", "Every 15 minutes, between 09:00 and 17:59, Monday through Friday"],
  ["*/15 3,9 * * *", "Every 15 minutes, in the hours that start at 03:00 and 09:00"],
  ["0 9 * * FRI-SUN", "At 09:00, Friday through Sunday"],
  ["0 0 * * 0,7", "At 00:00, on Sunday"],
  ["0 0 13 * FRI", "At 00:00, on day 13 of the month or on Friday"],
  ["0 0 13 * 0-6", "At 00:00"],
  ["0 23 L 2 *", "At 23:00, on the last day of the month, only in February"],
  ["0 9 * * 1#2,5L", "At 09:00, on the second Monday of the month or on the last Friday of the month"],
])("%s reads as: %s", (cron, words) => {
  expect(cronInWords(cron)).toBe(words);
});

it("every accepted expression has words", () => {
  for (const { cron } of cases.valid) expect(cronInWords(cron)).toMatch(/^(At|Every|On) (?!.*(undefined|null|NaN))/);
});

it("a schedule names its zone, or its interval", () => {
  expect(scheduleInWords({ cron: "@daily" }, "Europe/Paris")).toBe("At 00:00 (Europe/Paris)");
  expect(scheduleInWords({ interval: 5400 })).toBe("Every 1h30m");
});

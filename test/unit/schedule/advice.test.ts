import { CronExpression } from "@nestjs/schedule";
import { CronTime } from "cron";
import { expect, it } from "vitest";
import { upcoming } from "../../../src/schedule/cadence.js";
import { quartzWarning } from "../../../src/schedule/cron-dialects.js";
import { cronCadence } from "../../../src/schedule/cron.js";
import { assertZone, zoneWarning } from "../../../src/schedule/zone.js";

function adviceFor(cron) {
  try {
    cronCadence(cron, "UTC");
  } catch (error) {
    return error.message;
  }
}

const presets = Object.entries(CronExpression).filter(([, cron]) => cron.split(" ").length === 6);

it.each(presets)("the replacement for %s of @nestjs/schedule fires when that does", (_, preset) => {
  const [, cron, seconds] = /write (?:cron: "(.*)"$|interval: (\d+)s)/.exec(adviceFor(preset));
  const theirs = [Date.parse("2027-01-01T00:00:00Z")];
  const time = new CronTime(preset, "UTC");
  while (theirs.length <= 40) theirs.push(time.getNextDateFrom(new Date(theirs.at(-1)), "UTC").toMillis());
  const [start, ...expected] = theirs;
  const ours = cron
    ? upcoming(cronCadence(cron, "UTC"), start, 40)
    : expected.map((_, at) => start + (at + 1) * seconds * 1000);
  expect(ours).toEqual(expected);
});

it.each([
  [
    "0 0 9 ? * 2-6",
    'Quartz counts from Sunday = 1, so write cron: "0 9 * * MON-FRI". From Spring, which counts from 0, write cron: "0 9 * * 2-6"',
  ],
  ["0 15 10 ? * 6#3 2027", 'so write cron: "15 10 * * FRI#3", which runs in every year'],
  ["0 15 10 ? * 6L", 'so write cron: "15 10 * * FRIL"'],
  ["0 0 12 * * ?", 'write cron: "0 12 * * *"'],
  ["30 0 2 * * 1", 'write cron: "0 2 * * 1", which runs 30s earlier'],
  ["*/10 * 9-17 * * *", 'at most once a minute, as cron: "* 9-17 * * *"'],
  ["cron(0 18 ? * 2-6 *)", 'EventBridge counts from Sunday = 1, so write cron: "0 18 * * MON-FRI"'],
  ["0 12 * * ? *", 'write cron: "0 12 * * *"'],
  ["rate(5 minutes)", "write interval: 5m"],
  ["@every 1h30m", "write interval: 1h30m"],
  ["CRON_TZ=Europe/Paris 0 2 * * *", 'write cron: "0 2 * * *" and timezone: "Europe/Paris"'],
  ["0 2 * * * /usr/bin/backup --all", 'drop the command, and write cron: "0 2 * * *"'],
  ["0 99 * * * *", "drop any seconds or year field"],
])("%s is answered with %s", (cron, advice) => expect(adviceFor(cron)).toContain(advice));

it.each([
  ["UTC+2", "write Etc/GMT-2, whose sign is reversed"],
  ["GMT-05:00", "write Etc/GMT+5"],
  ["+0530", "write Asia/Kolkata"],
  ["PST", "America/Los_Angeles"],
  ["Eastern Standard Time", "America/New_York"],
])("the zone %s is answered with %s", (zone, advice) => expect(() => assertZone(zone)).toThrow(advice));

it("what is valid but likely a slip gets a warning", () => {
  expect(zoneWarning("EST")).toBe("EST ignores summer time. To follow it, write timezone: America/New_York");
  expect(zoneWarning("Etc/GMT+2")).toContain("2h behind UTC");
  expect(quartzWarning("0 9 ? * 2-6")).toContain('"0 9 ? * MON-FRI"');
  expect([
    zoneWarning("Etc/GMT-2"),
    zoneWarning("UTC"),
    quartzWarning("0 9 * * 2-6"),
    quartzWarning("0 9 ? * MON#2"),
  ]).toEqual(Array(4).fill(undefined));
});

import { describe, expect, it } from "vitest";
import { defineSchedule } from "../../../src/define/define-schedule.js";
import { JobBuilder } from "../../../src/define/job-builder.js";
import { isSchedule } from "../../../src/handlers/schedule.js";
import { specSchema } from "../../../src/api/spec-schema.js";

class DatabaseBackup {
  handle() {}
}
const work = () => {};
const specOf = (build) => defineSchedule((schedule) => build(schedule.call(work).name("a"))).jobs[0].spec;

describe("a schedule", () => {
  it("holds classes and factories in Job mode, and calls in process", () => {
    const create = () => new DatabaseBackup();
    const { jobs } = defineSchedule((schedule) => {
      schedule.job(DatabaseBackup).dailyAt("02:05").timezone("Europe/London");
      schedule.job(create).name("org-report").cron("0 6 * * MON");
      schedule.call(work).every("5m").name("clear-recent");
    });
    expect(jobs).toEqual([
      {
        name: "database-backup",
        spec: { mode: "Job", cron: "5 2 * * *", timezone: "Europe/London" },
        handler: { kind: "class", Class: DatabaseBackup },
      },
      { name: "org-report", spec: { mode: "Job", cron: "0 6 * * MON" }, handler: { kind: "factory", create } },
      { name: "clear-recent", spec: { interval: "5m" }, handler: { kind: "function", call: work } },
    ]);
  });

  it("names a class by name(), else its jobName, else itself", () => {
    class Named extends DatabaseBackup {
      static jobName = "nightly";
    }
    class SyncCRMToS3Bucket {
      handle = work;
    }
    const { jobs } = defineSchedule((schedule) => {
      schedule.job(Named).name("chosen").daily();
      schedule.job(Named).daily();
      schedule.job(SyncCRMToS3Bucket).daily();
    });
    expect(jobs.map(({ name }) => name)).toEqual(["chosen", "nightly", "sync-crm-to-s3-bucket"]);
  });

  it("is recognised when another copy of the package made it, and a lookalike is not", () => {
    expect(isSchedule(defineSchedule(work))).toBe(true);
    expect(isSchedule({ [Symbol.for("scheduledjobs.Schedule")]: true, jobs: [] })).toBe(true);
    expect([{ jobs: [] }, null, work].some(isSchedule)).toBe(false);
  });
});

describe("the builder", () => {
  it("has hourly and daily", () => {
    expect([specOf((job) => job.hourly()), specOf((job) => job.daily())]).toEqual([
      { cron: "0 * * * *" },
      { cron: "0 0 * * *" },
    ]);
  });

  it("sets every field of spec by its own name", () => {
    const spec = {
      cron: "@daily",
      timezone: "UTC",
      args: { region: "eu", ids: [1, null] },
      mode: "Job",
      suspend: true,
      catchUp: "All",
      startingDeadline: "1h",
      timeout: 600,
      retry: { maxAttempts: 5, backoff: 0 },
      jitter: "30s",
      concurrency: { group: "database", limit: 5 },
      historyLimit: { succeeded: 0, failed: 3 },
      job: { template: "large", startTimeout: "5m", resources: { limits: { memory: "2Gi" } } },
      scheduler: "shop",
      overlap: "Replace",
      startAt: "2027-01-01",
      endAt: "2027-12-31",
      except: ["2027-12-25"],
      needs: ["export", "load"],
    };
    expect([...Object.keys(spec), "interval", "at", "after", "manual", "handler", "deleteAfter"].sort()).toEqual(
      Object.keys(specSchema.properties).sort(),
    );
    expect(specOf((job) => Object.entries(spec).forEach(([option, value]) => job[option](value)))).toEqual(spec);
    expect(specOf((job) => job.interval(90))).toEqual({ interval: 90 });
    expect(specOf((job) => job.after("export"))).toEqual({ after: "export" });
    expect([specOf((job) => job.at(new Date(1e12))), specOf((job) => job.manual())]).toEqual([
      { at: "2001-09-09T01:46:40Z" },
      { manual: true },
    ]);
    expect(() => specOf((job) => job.at("2027-01-01").deleteAfter("1d"))).toThrow("would create it again");
  });

  it("takes several crons, several needs, and labels", () => {
    const [job] = defineSchedule((schedule) =>
      schedule
        .call(work)
        .name("a")
        .cron("30 8 * * MON-FRI", "0 11 * * SAT,SUN")
        .catchUp("All")
        .needs("b", "c")
        .needs("c", "d")
        .labels({ team: "billing" })
        .labels({ tier: "1" }),
    ).jobs;
    expect(job.spec).toMatchObject({ cron: "30 8 * * MON-FRI; 0 11 * * SAT,SUN", needs: ["b", "c", "d"] });
    expect(job.labels).toEqual({ team: "billing", tier: "1" });
  });

  it("ignores no argument of any method", () => {
    const methods = Object.getOwnPropertyNames(JobBuilder.prototype).filter((name) => name !== "constructor");
    const valid = { cron: "@daily", needs: "b", except: "2027-12-25" };
    expect(methods.length).toBeGreaterThan(25);
    for (const name of methods) {
      const cause = name in valid ? "must be a string" : "and was given 2";
      expect(() => specOf((job) => job[name](valid[name], 5)), name).toThrow(cause);
    }
  });

  it.each([
    [(job) => job.after("a", "b"), 'use after("a").needs("b")'],
    [(job) => job.hourly(15), "takes no argument"],
    [(job) => job.labels({ team: "a b" }), "is not a valid label"],
    [(job) => job.labels({ tier: 1 }), "the label tier must be a string"],
    [(job) => job.labels({ "scheduledjobs.dev/set": "a" }), "for scheduledjobs itself"],
    [(job) => job.needs([..."abcdefghijk"]), "use at most 10"],
    [(job) => job.name("Send Invoices"), "such as send-invoices"],
    [(job) => job.name(undefined), "must be a string"],
    [(job) => job.dailyAt("24:00"), '"24:00" is not a time of day'],
    [(job) => job.dailyAt("2pm"), "use HH:mm"],
    [(job) => job.daily("02:00"), 'use dailyAt("02:00")'],
    [(job) => job.daily().timezone("Europe/Lndon"), "did you mean Europe/London?"],
    [(job) => job.cron("0 0 31 2 *"), "never fires"],
    [(job) => job.every("5 minutes"), "is not a duration"],
    [(job) => job.every(0), "use at least 1s"],
    [(job) => job, 'job "a" has no cadence'],
    [(job) => job.daily().every("5m"), "keep one cadence"],
    [(job) => job.every("5m").timezone("UTC"), "only if it is whole days or weeks"],
    [(job) => job.daily().job({ template: "large" }), "only in Job mode"],
    [(job) => job.catchUp("all"), '"Latest", "All", "None"'],
    [(job) => job.retry(3), "retry takes { maxAttempts, backoff }, not 3"],
    [(job) => job.retry({ attempts: 3 }), 'not "attempts"'],
    [(job) => job.args([1]), "must be a plain object"],
    [(job) => job.args({ ids: new Set([1]) }), "args.ids is of the class Set, which is not JSON"],
  ])("refuses %s", (build, cause) => {
    expect(() => specOf(build)).toThrow(cause);
  });
});

describe("defining", () => {
  it.each([
    [(s) => s.call(work).daily(), "job 1 of the schedule has no name"],
    [(s) => s.job(() => new DatabaseBackup()).daily(), "has no name"],
    [(s) => [s.job(DatabaseBackup).daily(), s.call(work).name("database-backup").daily()], "two jobs are named"],
    [(s) => s.job(new DatabaseBackup()), "takes a class, or a factory"],
    [(s) => s.job((context) => context), "use schedule.call"],
    [(s) => s.call(DatabaseBackup), "use schedule.job"],
    [(s) => s.job(class Idle {}), "The class Idle has no method handle"],
    [(s) => s.call(work, { region: "eu" }), "with .args("],
    [(s) => s.call(undefined), "was given undefined"],
    [async (s) => s.call(await work), "cannot be async"],
  ])("refuses %s", (define, cause) => {
    expect(() => defineSchedule(define)).toThrow(cause);
  });

  it("points the stack of a late-found fault at the line that added the job", () => {
    function addsNamelessJob(schedule) {
      schedule.call(work).daily();
    }
    expect(() => defineSchedule(addsNamelessJob)).toThrow(
      expect.objectContaining({ stack: expect.stringMatching(/^ScheduleError: job 1[^]*addsNamelessJob/) }),
    );
  });

  it("refuses a job added after the callback has returned", () => {
    let kept;
    defineSchedule((schedule) => void (kept = schedule));
    expect(() => kept.call(work)).toThrow("after defineSchedule returned");
  });
});

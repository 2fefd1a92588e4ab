import { exec } from "../cluster/exec.js";
import { report, spread } from "./bench.js";

/** Each sample is a new process on the built package. */
async function sample(script: string, rounds = 5): Promise<string> {
  const timed = `const began = performance.now(); (async () => { ${script} })().then(() => console.log(performance.now() - began))`;
  const times: number[] = [];
  for (let round = 0; round < rounds; round++)
    times.push(Math.round(Number(await exec(process.execPath, ["-e", timed]))));
  return spread(times);
}

export async function withoutCluster(): Promise<void> {
  report("Importing the package", await sample(`await import("scheduledjobs")`));
  const year = `
    const schedule = require("scheduledjobs").defineSchedule((s) => s.call(() => {}).name("a").dailyAt("09:00").timezone("Europe/London"));
    await require("scheduledjobs/testing").createTestScheduler(schedule).advance("365d");`;
  report("A year of a daily job in the testing kit, with imports", await sample(year));
  report(
    "Heap over 100,000 runs on the in-memory store",
    (await exec(process.execPath, ["--expose-gc", "e2e/bench/soak.cjs"])).trim(),
  );
}

export async function deepChains(): Promise<void> {
  for (const depth of [100, 300, 1000]) {
    const tenDays = `
      const schedule = require("scheduledjobs").defineSchedule((s) => {
        s.call(() => {}).name("step-0").daily();
        for (let step = 1; step < ${depth}; step++) s.call(() => {}).name("step-" + step).after("step-" + (step - 1));
      });
      await require("scheduledjobs/testing").createTestScheduler(schedule).advance("10d");`;
    report(`Ten days of a chain of ${depth}, in the testing kit`, await sample(tenDays, 3));
  }
}

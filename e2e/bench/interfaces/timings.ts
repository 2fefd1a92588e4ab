import { median, report } from "../bench.js";

export const SIZES = [10, 5000];
const SAMPLES = 3;

/** Times one action. `prepare` runs before each sample, and is not timed. */
export type Time = (
  what: string,
  action: (sample: number) => unknown,
  options?: { prepare?: (sample: number) => unknown; samples?: number },
) => Promise<void>;

/** Calls `measure` with each number of jobs, and reports the median of every action that it times. */
export async function atEachSize(measure: (count: number, time: Time) => Promise<void>): Promise<void> {
  for (const count of SIZES) {
    console.log(`-- ${count} jobs`);
    await measure(count, async (what, action, { prepare, samples = SAMPLES } = {}) => {
      const times = [];
      for (let sample = 0; sample < samples; sample++) {
        await prepare?.(sample);
        const began = performance.now();
        await action(sample);
        times.push(Math.round(performance.now() - began));
      }
      report(what, `${median(times)} ms (${times.join(", ")})`);
    });
  }
}

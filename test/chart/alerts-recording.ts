// Scrapes the real engine on a virtual clock, and has promtool judge the chart's rules by what was scraped.
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { exec } from "../../e2e/cluster/exec.js";
import { parseDuration } from "../../src/schedule/duration.js";
import { program } from "../support/programs.js";
import { createWorld } from "../support/world.js";
import { samplesOf, startScraped } from "../unit/metrics/scraped.js";

const STEP_SECONDS = 30;
const secondsOf = (duration) => parseDuration(duration) / 1000;

/** A scheduler's world. It begins when promtool's clock does, on the first of a month. */
export function record(labels = { namespace: "store", scheduler: "default" }) {
  const world = createWorld("1970-01-01T00:00:00Z", [], labels.namespace);
  const pods = [];
  const series = new Map();
  let steps = 0;

  async function scrape() {
    const answering = pods.filter((pod) => pod.diedAt === undefined && !pod.blocked);
    for (const pod of answering) {
      for (const [name, value] of samplesOf(await pod.scrape())) {
        const key = name.replace("{", `{pod="${pod.name}",`);
        if (!series.has(key)) series.set(key, []);
        series.get(key)[steps] = value;
      }
    }
    steps++;
  }

  return {
    ...world,
    startPod: (options?) => pods[pods.push(startScraped(world, labels, options)) - 1],
    /** Lets time pass until this long after the start. */
    async until(time) {
      const passTo = (seconds) => world.pass(seconds - world.clock.now() / 1000);
      while (steps * STEP_SECONDS <= secondsOf(time)) await passTo(steps * STEP_SECONDS).then(scrape);
      await passTo(secondsOf(time));
    },
    inputSeries: () =>
      [...series].map(([name, values]) => ({
        series: name,
        // Prometheus marks a series stale at the first scrape that lacks it.
        values: Array.from({ length: steps }, (_, i) => values[i] ?? (i - 1 in values ? "stale" : "_")).join(" "),
      })),
  };
}

/** Runs `promtool test rules`, which rejects with what differs. */
export async function promtoolTest(groups, recordings, checks) {
  const cwd = await mkdtemp(join(tmpdir(), "scheduledjobs-rules-"));
  const input_series = recordings.flatMap((recording) => recording.inputSeries());
  const interval = `${STEP_SECONDS}s`;
  const tests = [{ interval, input_series, ...checks }];
  try {
    await writeFile(join(cwd, "rules.json"), JSON.stringify({ groups }));
    await writeFile(
      join(cwd, "test.json"),
      JSON.stringify({ rule_files: ["rules.json"], evaluation_interval: interval, tests }),
    );
    return await exec(await program("promtool"), ["test", "rules", "test.json"], { cwd });
  } finally {
    await rm(cwd, { recursive: true });
  }
}

/**
 * Checks that at every evaluation up to `endMs` exactly these alerts fire, once each.
 * The evaluations right at the `from` and `to` of one may go either way.
 */
export function firesOnly(alerts, endMs) {
  const promql_expr_test = [];
  const edges = alerts.flatMap(({ from, to }) => (to ? [from, to] : [from])).map(secondsOf);
  for (let time = 0; time * 1000 <= endMs; time += STEP_SECONDS) {
    if (edges.some((edge) => Math.abs(edge - time) <= STEP_SECONDS)) continue;
    const firing = alerts.filter(({ from, to }) => secondsOf(from) < time && (!to || time < secondsOf(to)));
    promql_expr_test.push({
      expr: 'count by (alertname, namespace, scheduler, scheduledjob) (ALERTS{alertstate="firing"})',
      eval_time: `${time}s`,
      exp_samples: firing.map(({ alert, job, scheduler = "default" }) => ({
        labels: `{alertname="${alert}", namespace="store", scheduler="${scheduler}"${job ? `, scheduledjob="${job}"` : ""}}`,
        value: 1,
      })),
    });
  }
  return { promql_expr_test };
}

import { Metrics } from "../../../src/manager/metrics/metrics.js";

/** Starts a replica in the world, with its metrics wired in as `launch` does. */
export function startScraped(world, labels = { namespace: "store", scheduler: "default" }, options = {}) {
  const metrics = new Metrics();
  const replica = world.startReplica({ listeners: [metrics.recorded], ...options });
  const scrape = metrics.expose(replica.engine, labels, world.clock);
  return Object.assign(replica, { metrics, scrape });
}

/** Each sample of a body of /metrics, by its name and labels. */
export function samplesOf(body: string): [series: string, value: number][] {
  return [...body.matchAll(/^([^#\s]+) (\S+)$/gm)].map(([, series, value]) => [series, Number(value)]);
}

/** The same as an object, without the prefix and the labels that all share. */
export function valuesOf(body: string): Record<string, number> {
  const shorten = (series) =>
    series
      .replace("scheduledjobs_", "")
      .replace(/\b(namespace|scheduler)="[^"]*",?/g, "")
      .replace(/\w+="([^"]*)"/g, "$1")
      .replace(/,}$/, "}")
      .replace("{}", "");
  return Object.fromEntries(samplesOf(body).map(([series, value]) => [shorten(series), value]));
}

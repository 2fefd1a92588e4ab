// npm run test:cluster: the vitest projects that npm test leaves out, on a throwaway cluster. Arguments go to vitest.
import { offline } from "./cluster/cluster.js";
import { exec } from "./cluster/exec.js";
import { chooseCluster, installPrograms, interruption, withCluster } from "./cluster/session.js";
import { Stages } from "./stages.js";
import { buildTestImages } from "./support/images.js";

const cluster = chooseCluster(`test-${process.pid}`);
const obstacle = await cluster.obstacle();
if (obstacle) {
  console.error(`${obstacle}\nnpm test needs no cluster.`);
  process.exit(1);
}

await installPrograms(cluster);

const signal = interruption();
const VITEST = "node_modules/.bin/vitest";
/** Linux shares the processor between sessions first, so `nice` alone would still take half of it from the cluster. */
const AT_LOWEST_PRIORITY = '{ echo 19 > /proc/self/autogroup; } 2>/dev/null; exec nice -n 19 "$@"';
const withoutCluster = (args: string[]) => exec(VITEST, ["run", ...args], { show: true, signal });
const onCluster = (args: string[], env = process.env) =>
  cluster.run([VITEST, "run", ...args], { show: true, signal, env });

/** At the lowest priority, with its output held back until it has ended. */
const inBackground = (args: string[]) =>
  exec("sh", ["-c", AT_LOWEST_PRIORITY, "sh", VITEST, "run", ...args], { signal, detached: true }).then(console.log);

const chosen = process.argv.slice(2);
if (chosen.length > 0) {
  await withCluster(cluster, { signal }, () => onCluster(chosen));
} else {
  // The first call of Helm installs it if it is missing. Two test files must not do that at once.
  await offline("helm", ["version"]);
  const stages = new Stages();
  // These run before the cluster is up, since even an idle cluster takes a good part of a core.
  await stages.run(["services", "dashboard"], withoutCluster);
  // Starting a cluster and building images leave a core free.
  const chart = stages.run(["chart"], withoutCluster);
  let simulation: Promise<void> | undefined;
  await withCluster(cluster, { signal }, async () => {
    await Promise.all([chart, buildTestImages(cluster)]);
    const env = { ...process.env, SCHEDULEDJOBS_IMAGES_BUILT: "yes" };
    // The cluster tests often wait, and the simulation computes meanwhile.
    simulation = stages.run(["simulation"], inBackground);
    await stages.run(["api", "e2e"], (args) => onCluster(args, env));
    await stages.run(["chaos", "upgrade"], (args) => onCluster(args, env));
  });
  await simulation;
  if (stages.failures.length > 0) {
    if (!signal.aborted) console.error(stages.failures.join("\n"));
    process.exitCode = signal.aborted ? 130 : 1;
  }
}

// npm run test:cluster: the vitest projects that npm test leaves out, on a throwaway cluster. Arguments go to vitest.
import { offline } from "./cluster/cluster.js";
import { exec } from "./cluster/exec.js";
import { chooseCluster, installPrograms, interruption, withCluster } from "./cluster/session.js";

const cluster = chooseCluster(`test-${process.pid}`);
const obstacle = await cluster.obstacle();
if (obstacle) {
  console.error(`${obstacle}\nnpm test needs no cluster.`);
  process.exit(1);
}

await installPrograms(cluster);

const signal = interruption();
const VITEST = "node_modules/.bin/vitest";
const projects = (...names: string[]): string[] => names.flatMap((name) => ["--project", name]);
const withoutCluster = (args: string[]) => exec(VITEST, ["run", ...args], { show: true, signal });
const onCluster = (args: string[], env = process.env) =>
  cluster.run([VITEST, "run", ...args], { show: true, signal, env });

/** So that one stage's failure does not hide those of the next. */
function noteFailure(error: Error): void {
  if (!signal.aborted) console.error(error.message);
  process.exitCode = signal.aborted ? 130 : 1;
}

const chosen = process.argv.slice(2);
if (chosen.length > 0) {
  await withCluster(cluster, { signal }, () => onCluster(chosen));
} else {
  // The first call of Helm installs it if it is missing. Two test files must not do that at once.
  await offline("helm", ["version"]);
  // These run before the cluster is up, since even an idle cluster takes a good part of a core.
  await withoutCluster(projects("services", "dashboard")).catch(noteFailure);
  // Starting a cluster and building images leave a core free.
  const chart = withoutCluster(projects("chart")).catch(noteFailure);
  await withCluster(cluster, { signal }, async () => {
    await Promise.all([chart, onCluster(projects("api", "e2e")).catch(noteFailure)]);
    // The chaos and upgrade tests mostly wait, so the simulation computes beside them. It reports once it has ended.
    await Promise.all([
      onCluster(projects("chaos", "upgrade"), { ...process.env, SCHEDULEDJOBS_IMAGES_BUILT: "yes" }).catch(noteFailure),
      exec("nice", ["-n", "19", VITEST, "run", ...projects("simulation")], { signal }).then(console.log, noteFailure),
    ]);
  });
}

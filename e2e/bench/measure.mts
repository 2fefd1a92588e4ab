import { cpus, totalmem } from "node:os";
import { againstCronJob } from "./against-cronjob.js";
import { downtime, singleRuns } from "./against-peers.js";
import { openBench, until, type Bench } from "./bench.js";
import { bursts } from "./bursts.js";
import { burstOf } from "./bursts-against-peers.js";
import { catchUpDryRun } from "./catch-up.js";
import { manyChains, oneChain } from "./chains.js";
import { manyPages } from "./dashboard.js";
import { onACluster } from "./interfaces/on-a-cluster.js";
import { onALaptop } from "./interfaces/on-a-laptop.js";
import { killedPod } from "./killed-pod.js";
import { loneJob } from "./lone-job.js";
import { manyNamespaces } from "./namespaces.js";
import { interruptedBurst, tooBigForTheHeap, tooManyForTheDatabase } from "./overload.js";
import { record } from "./record.js";
import { manyClients, manyTenants } from "./tenants.js";
import { deepChains, withoutCluster } from "./without-cluster.js";

const PARTS: Record<string, (bench: Bench) => Promise<void>> = {
  local: withoutCluster,
  laptop: onALaptop,
  interfaces: onACluster,
  lone: loneJob,
  cronjob: againstCronJob,
  "killed-pod": killedPod,
  "burst-20": (bench) => bursts(bench, 20),
  "burst-1000": (bench) => bursts(bench, 1000),
  "burst-1000-full": (bench) => bursts(bench, 1000, { full: true }),
  chain: oneChain,
  "chain-depth": deepChains,
  "chains-250": (bench) => manyChains(bench, 250),
  "chains-1000": (bench) => manyChains(bench, 1000),
  overload: interruptedBurst,
  heap: tooBigForTheHeap,
  database: tooManyForTheDatabase,
  clients: manyClients,
  tenants: manyTenants,
  "catch-up": catchUpDryRun,
  record,
  dashboard: manyPages,
  peers: singleRuns,
  "peers-1000": (bench) =>
    burstOf(bench, 1000, {
      instant: {},
      "with progress": { reports: true },
      "0.2 s": { ms: 200 },
      "0.05 to 5 s": { ms: 50, upToMs: 5000 },
    }),
  "peers-10000": (bench) => burstOf(bench, 10_000, { instant: {} }),
  // It has no limit on concurrency, so it is not compared with handlers that take time.
  async dbos(bench) {
    for (const count of [1000, 10_000]) await burstOf(bench, count, { instant: {} }, { names: ["DBOS"], runs: 1 });
  },
  "peers-downtime": downtime,
  // Last, since its namespaces are left for the cluster's end.
  namespaces: manyNamespaces,
};
const ORDER = Object.keys(PARTS);

const wanted = process.argv.length > 2 ? process.argv.slice(2) : ORDER;
const unknown = wanted.find((name) => !PARTS[name]);
if (unknown) throw new Error(`There is no part ${unknown}. The parts are: ${ORDER.join(", ")}.`);

console.log(`${cpus().length} ${process.arch} cores, ${Math.round(totalmem() / 2 ** 30)} GiB, Node ${process.version}`);
for (const [index, name] of wanted.entries()) {
  console.log(`\n== ${name}`);
  const bench = await openBench();
  try {
    await PARTS[name]!(bench);
  } finally {
    await bench.stopSchedulers();
  }
  await bench.deleteNamespace();
  // The deletion must not weigh on the next part.
  if (index < wanted.length - 1) await until(bench.isNamespaceGone, 1000);
}

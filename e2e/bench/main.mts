// npm run bench: every measurement on one throwaway cluster. Arguments name the parts to run.
import { chooseCluster, installPrograms, interruption, withCluster } from "../cluster/session.js";

const cluster = chooseCluster(`bench-${process.pid}`);
await installPrograms(cluster);
const signal = interruption();
const measure = ["node_modules/.bin/tsx", "e2e/bench/measure.mts", ...process.argv.slice(2)];
await withCluster(cluster, { signal }, () => cluster.run(measure, { show: true, signal }));

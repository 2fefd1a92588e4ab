// npm test: every vitest project, on a throwaway cluster. Arguments go to vitest.
import { exec } from "./cluster/exec.js";
import { chooseCluster, interruption, withCluster } from "./cluster/session.js";

const cluster = chooseCluster(`test-${process.pid}`);
const obstacle = await cluster.obstacle();
if (obstacle) {
  console.error(`${obstacle}\nnpm run test:unit needs no cluster.`);
  process.exit(1);
}

// That provider means root on Debian. Elsewhere, the tests that need a program say which to install.
if ((await cluster.provider()) === "dockerless") await exec("e2e/install-programs.sh", [], { show: true });

const signal = interruption();
const vitest = ["node_modules/.bin/vitest", "run", ...process.argv.slice(2)];
await withCluster(cluster, { signal }, () => cluster.run(vitest, { show: true, signal }));

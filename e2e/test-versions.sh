#!/usr/bin/env bash
# npm run test:versions: the supported versions of Kubernetes, but for the one that all other tests use. Each version
# gets a cluster of its own. Arguments name the versions to run, and the default is all of them.
set -euo pipefail
cd "$(dirname "$0")/.."
(($#)) || set -- 1.29.4 1.30.3 1.31.4 1.32.3 1.33.4

cluster=e2e/cluster/cluster
export SCHEDULEDJOBS_CLUSTER=versions-$$
trap '$cluster down' EXIT

failed=()
for version in "$@"; do
  echo "Kubernetes $version"
  export SCHEDULEDJOBS_KUBERNETES=$version
  if [[ $version == 1.29.* ]]; then
    # The oldest gets every API test, and the handover of CronJobs with real Pods.
    npx tsx e2e/run-tests.mts --project api --project e2e test/api/ scenarios/adopt scenarios/owner || failed+=("$version")
  else
    # What a handover relies on in Kubernetes' CronJob controller, which needs no Pods.
    $cluster up
    $cluster run node_modules/.bin/vitest run --project api cron-job-controller || failed+=("$version")
    $cluster down
  fi
done
((${#failed[@]} == 0)) || { echo "Tests failed on ${failed[*]}" >&2; exit 1; }

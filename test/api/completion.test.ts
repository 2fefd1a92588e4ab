// Tab in a real bash, for `scheduledjobs` and for `kubectl scheduledjobs`.
import { delimiter, resolve } from "node:path";
import { beforeAll, expect, it } from "vitest";
import { exec } from "../../e2e/cluster/exec.js";
import { PLURAL } from "../../src/api/names.js";
import { toManifest } from "../../src/api/scheduled-job.js";
import packageJson from "../../package.json";
import { api, kubeconfig, useNamespace } from "../support/cluster.js";
import { folderWith } from "../support/folder.js";
import { bashCompletion } from "../support/programs.js";

const namespace = useNamespace("completion");
let library;

beforeAll(async () => {
  library = await bashCompletion();
  for (const name of ["sync-contacts", "sync-deals", "report"])
    await api.create(namespace.path(PLURAL), toManifest(name, { manual: true, handler: "./jobs.js" }));
  const pod = { restartPolicy: "Never", containers: [{ name: "main", image: "busybox" }] };
  await api.create(`/apis/batch/v1/namespaces/${namespace.name}/cronjobs`, {
    metadata: { name: "sync-media" },
    spec: { schedule: "@yearly", suspend: true, jobTemplate: { spec: { template: { spec: pod } } } },
  });
});

/** What bash would offer at the end of the line, by the function that the program's own script registers. */
async function offered(line) {
  const bins = Object.entries(packageJson.bin).map(([name, file]) => [
    name,
    `#!/bin/sh\nexec "${process.execPath}" "${resolve(file)}" "$@"`,
  ]);
  const PATH = folderWith(Object.fromEntries(bins)) + delimiter + process.env.PATH;
  const script = `
    source "$0"
    read -ra COMP_WORDS <<<"$1"
    [[ $1 != *" " ]] || COMP_WORDS+=("")
    COMP_LINE=$1 COMP_POINT=\${#1} COMP_CWORD=$((\${#COMP_WORDS[@]} - 1))
    source <("$COMP_WORDS" completion bash)
    [[ $(complete -p "$COMP_WORDS") =~ -F\\ ([^ ]+) ]] && "\${BASH_REMATCH[1]}"
    printf '%s\\n' "\${COMPREPLY[@]}"`;
  const env = { ...process.env, KUBECONFIG: kubeconfig, PATH };
  const output = await exec("bash", ["-c", script, library, line], { env });
  return output.match(/^\S+/gm) ?? [];
}

it.for(["scheduledjobs", "kubectl scheduledjobs"])("%s completes a command, and a job's name", async (program) => {
  expect(await offered(`${program} cat`)).toEqual(["catch-up"]);
  expect(await offered(`${program} suspend -n ${namespace.name} sy`)).toEqual(["sync-contacts", "sync-deals"]);
});

it("offers no job twice, and offers CronJobs to adopt", async () => {
  expect(await offered(`scheduledjobs resume sync-deals -n ${namespace.name} `)).toEqual(["report", "sync-contacts"]);
  expect(await offered(`scheduledjobs adopt -n ${namespace.name} sy`)).toEqual(["sync-media"]);
});

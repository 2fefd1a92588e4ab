import { SHELL_TAG } from "../images/build.js";
import { SERVER_CONTAINER } from "./witness.js";

/** `tell EVENT` reports to the witness. `gated` holds while the last event of the job's gate is "close". */
const PRELUDE = `
tell() { wget -qO /dev/null --post-data "{\\"event\\":\\"$1\\",\\"pod\\":\\"$HOSTNAME\\",\\"scheduledAt\\":\\"$SCHEDULEDJOBS_SCHEDULED_AT\\"}" $WITNESS/$NAME; }
gated() { wget -qO- $WITNESS/$NAME-gate | grep -q '"close"[^}]*}]$'; }
`;

/** A container with no Node, for a namespace that enforces `restricted`. */
export function shell(script: string, variables: Record<string, string> = {}, more = {}) {
  const env = Object.entries(variables).map(([name, value]) => ({ name, value }));
  return {
    name: "main",
    image: SHELL_TAG,
    command: ["sh", "-c", PRELUDE + script],
    env,
    securityContext: SERVER_CONTAINER.securityContext,
    ...more,
  };
}

export function cronJob(name: string, pod, spec = {}) {
  const template = { spec: { restartPolicy: "OnFailure", terminationGracePeriodSeconds: 20, ...pod } };
  return {
    metadata: { name },
    spec: { schedule: "* * * * *", jobTemplate: { spec: { backoffLimit: 0, template } }, ...spec },
  };
}

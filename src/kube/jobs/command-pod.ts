// Works out how a command ended from the status of its Pod's containers.
import { maskAlso } from "../../lib/masking.js";
import { parseTime } from "../../lib/parse-time.js";
import type { FailureRule } from "../../api/cron-job.js";
import type { Failure } from "../../rules/facts.js";
import { COMMAND_ANNOTATION, FAILURE_POLICY_ANNOTATION } from "./job-manifest.js";
import { conditionOf, describeExit, type ContainerStatus, type Metadata, type Pod } from "../objects.js";

type ExitCodeRule = NonNullable<FailureRule["onExitCodes"]>;

const LINES_SHOWN = 3;
/** The kubelet keeps the log's last 2,048 bytes. */
const NEARLY_FULL_BYTES = 2000;

/** The containers that do the work, in order: all but the sidecars, which the kubelet stops. */
export function stepsOf({ spec, status }: Pod): ContainerStatus[] {
  const sidecars = spec.initContainers?.filter(({ restartPolicy }) => restartPolicy === "Always") ?? [];
  const init = status?.initContainerStatuses?.filter(({ name }) => !sidecars.some((each) => each.name === name));
  return [...(init ?? []), ...(status?.containerStatuses ?? [])];
}

/** Whether a stop, an eviction or a deletion of the Pod had begun by `time`. */
export function isDisturbedBy(pod: Pod, time: number): boolean {
  const { deletionTimestamp, deletionGracePeriodSeconds = 0 } = pod.metadata;
  const graceEndsAt = parseTime(deletionTimestamp);
  const wasDeleted = graceEndsAt !== undefined && graceEndsAt - deletionGracePeriodSeconds * 1000 <= time;
  const isEvicted = conditionOf(pod, "DisruptionTarget") !== undefined || pod.status?.reason === "Evicted";
  return pod.spec.activeDeadlineSeconds === 1 || wasDeleted || isEvicted;
}

/** The failure of the container that failed first, if any did. */
export function commandFailure(pod: Pod): Failure | undefined {
  const [first] = stepsOf(pod)
    .flatMap(({ name, state }) => (state?.terminated?.exitCode ? { name, exit: state.terminated } : []))
    .sort((a, b) => (a.exit.finishedAt ?? "").localeCompare(b.exit.finishedAt ?? ""));
  if (!first) return undefined;
  const { name, exit } = first;
  const { containers, initContainers = [] } = pod.spec;
  const isInit = initContainers.some((each) => each.name === name);
  const who = isInit ? `The init container ${name}` : containers.length > 1 ? `The container ${name}` : "The command";
  const variables = [...initContainers, ...containers].flatMap(({ env = [] }) => env);
  const lines = lastLines(maskAlso(exit.message ?? "", variables), exit.message);
  if (exit.reason === "StartError")
    return { kind: "failed", reason: "PodNotStarted", error: `${who} could not start: ${lines}` };

  const rules = JSON.parse(pod.metadata.annotations?.[COMMAND_ANNOTATION] ?? "[]") as (ExitCodeRule & {
    action: string;
  })[];
  const rule = rules.find((each) => matchesExit(each, name, exit.exitCode));
  const how = exit.reason === "OOMKilled" ? `${describeExit(exit)}, exit code ${exit.exitCode}` : describeExit(exit);
  return {
    kind: "failed",
    reason: "PodFailed",
    error: `${who} ${how}${lines ? `: ${lines}` : "."}`,
    permanent: rule?.action === "FailJob",
  };
}

/** As in the Job controller, the first rule that matches counts, be it on an exit code or on a condition. */
export function actionOnEviction({ annotations }: Metadata, pod: Pod | undefined): string | undefined {
  const rules = JSON.parse(annotations?.[FAILURE_POLICY_ANNOTATION] ?? "[]") as FailureRule[];
  const steps = pod ? stepsOf(pod) : [];
  const holds = ({ type, status = "True" }: { type: string; status?: string }): boolean =>
    pod ? conditionOf(pod, type, status) !== undefined : type === "DisruptionTarget" && status === "True";
  return rules.find(({ onExitCodes, onPodConditions }) =>
    onExitCodes
      ? steps.some(({ name, state }) => matchesExit(onExitCodes, name, state?.terminated?.exitCode))
      : onPodConditions?.some(holds),
  )?.action;
}

function matchesExit({ containerName, operator, values }: ExitCodeRule, name: string, exitCode = 0): boolean {
  return exitCode !== 0 && (containerName ?? name) === name && values.includes(exitCode) === (operator === "In");
}

function lastLines(masked: string, original = ""): string {
  const lines = masked.split(/[\r\n]+/).filter((line) => line.trim());
  // The kubelet may have cut the first line between a secret and the name by which masking would have found the secret.
  if (Buffer.byteLength(original) >= NEARLY_FULL_BYTES)
    lines[0] = lines.length > 1 ? "" : (lines[0] ?? "").replace(/^\S*/, "...");
  return lines.filter(Boolean).slice(-LINES_SHOWN).join(" | ");
}

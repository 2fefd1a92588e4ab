// What is cached of an attempt's Job and Pod. A scheduler of many namespaces keeps thousands that have finished.
import { GROUP } from "../../api/names.js";
import { DETACHED_LABEL, NEVER_UNSUSPENDED, UNSUSPENDED_ANNOTATION, SNAPSHOT_ANNOTATION } from "./job-manifest.js";
import { identityOf, type Container, type ContainerStatus, type Job, type Metadata, type Pod } from "../objects.js";

export function slimJob({ metadata, spec, status }: Job): Job {
  const slim = slimMetadata(metadata);
  const isHeld = metadata.annotations?.[UNSUSPENDED_ANNOTATION] === NEVER_UNSUSPENDED;
  if (!isHeld && !metadata.labels?.[DETACHED_LABEL]) delete slim.annotations?.[SNAPSHOT_ANNOTATION];
  const containers = isHeld ? (spec?.template.spec?.containers ?? []).map(({ name, image }) => ({ name, image })) : [];
  return {
    metadata: slim,
    spec: { suspend: spec?.suspend, template: { spec: { containers } } },
    status: { conditions: status?.conditions?.map(({ type, status, reason }) => ({ type, status, reason })) },
  };
}

export function slimPod({ metadata, spec, status }: Pod): Pod {
  const { phase, reason, message, conditions, containerStatuses, initContainerStatuses } = status ?? {};
  const hasSucceeded = phase === "Succeeded";
  // A container's variables are kept only so that their secrets can be masked in its error.
  const container = ({ name, restartPolicy, restartPolicyRules, env }: Container): Container =>
    hasSucceeded ? { name, restartPolicy } : { name, restartPolicy, restartPolicyRules, env };
  const state = ({ name, state, lastState }: ContainerStatus): ContainerStatus =>
    ({ name, state, lastState }) as ContainerStatus;
  return {
    metadata: slimMetadata(metadata),
    spec: {
      activeDeadlineSeconds: spec.activeDeadlineSeconds,
      containers: spec.containers.map(container),
      initContainers: spec.initContainers?.map(container),
    },
    status: {
      phase,
      reason,
      message,
      conditions: hasSucceeded ? conditions?.filter(({ type }) => type === "DisruptionTarget") : conditions,
      containerStatuses: containerStatuses?.map(state),
      initContainerStatuses: initContainerStatuses?.map(state),
    },
  };
}

function slimMetadata(metadata: Metadata): Metadata {
  const { labels, annotations, deletionTimestamp, deletionGracePeriodSeconds } = metadata;
  const read = (map: Record<string, string> = {}): Record<string, string> =>
    Object.fromEntries(Object.entries(map).filter(([key]) => key.startsWith(GROUP) || key.startsWith("batch.")));
  return {
    ...identityOf(metadata),
    labels: read(labels),
    annotations: read(annotations),
    deletionTimestamp,
    deletionGracePeriodSeconds,
  };
}

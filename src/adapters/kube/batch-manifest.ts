import { API_VERSION, ATTEMPT_VARIABLE, GROUP, HANDLER_CONTAINER, KIND } from "../../resource/names.js";
import type { ScheduledJob } from "../../resource/scheduled-job.js";
import { readSettings } from "../../resource/settings.js";
import { TERMINATION_LOG, type Invocation } from "../../runs/invocation.js";
import type { Container, PodTemplate } from "./objects.js";

/** On both the Job and its Pod. Names can be too long for a label, so they go in annotations. */
export const OWNER_LABEL = `${GROUP}/job-uid`;
export const OWNER_ANNOTATION = `${GROUP}/job`;
export const RUN_ANNOTATION = `${GROUP}/run-id`;
export const CLAIM_ANNOTATION = `${GROUP}/claim`;

/** On the Job: when it was unsuspended. Whoever suspends it again later cannot get its Pod started a second time. */
export const RELEASED_ANNOTATION = `${GROUP}/released-at`;
export const NOT_RELEASED = "never";

/** Kubernetes' own limit is only for when no scheduler is there to keep the real ones. */
const BACKSTOP_SECONDS = 600;

export function batchManifest(
  job: ScheduledJob,
  { template }: PodTemplate,
  { name, claim, invocation }: { name: string; claim: number; invocation: Invocation },
): object {
  const { uid } = job.metadata;
  const labels = { [OWNER_LABEL]: uid };
  const annotations = {
    [OWNER_ANNOTATION]: job.metadata.name,
    [RUN_ANNOTATION]: invocation.runId,
    [CLAIM_ANNOTATION]: String(claim),
  };
  const handler = (container: Container): object => ({
    ...container,
    // Kubernetes would replace $(NAME) in args with the app's variable of that name, a Secret's included.
    env: [
      ...(container.env ?? []),
      { name: ATTEMPT_VARIABLE, value: JSON.stringify(invocation).replaceAll("$", "\\u0024") },
    ],
    resources: job.spec.job?.resources ?? container.resources,
    terminationMessagePath: TERMINATION_LOG,
    terminationMessagePolicy: "File",
  });
  return {
    metadata: {
      name,
      labels,
      annotations: { ...annotations, [RELEASED_ANNOTATION]: NOT_RELEASED },
      ownerReferences: [{ apiVersion: API_VERSION, kind: KIND, name: job.metadata.name, uid, controller: true }],
    },
    spec: {
      suspend: true,
      backoffLimit: 0,
      podReplacementPolicy: "Failed",
      activeDeadlineSeconds: readSettings(job).startTimeoutMs / 1000 + invocation.timeoutSeconds + BACKSTOP_SECONDS,
      template: {
        metadata: {
          labels: { ...template.metadata?.labels, ...labels },
          annotations: {
            "kubectl.kubernetes.io/default-container": HANDLER_CONTAINER,
            ...template.metadata?.annotations,
            ...annotations,
          },
        },
        spec: {
          ...template.spec,
          restartPolicy: "Never",
          containers: template.spec.containers.map((each) => (each.name === HANDLER_CONTAINER ? handler(each) : each)),
        },
      },
    },
  };
}

import { DEFAULT_TEMPLATE, HANDLER_CONTAINER, SAME_ACCOUNT_ANNOTATION, TEMPLATE_LABEL } from "../../api/names.js";
import { schedulerOf, type ScheduledJob } from "../../api/scheduled-job.js";
import type { PodTemplate } from "../objects.js";

/** The job's template among those that the chart renders for its scheduler, or why there is none. */
export function findTemplate(all: PodTemplate[], job: ScheduledJob): PodTemplate | string {
  const wanted = job.spec.job?.template ?? DEFAULT_TEMPLATE;
  const template = all.find((each) => nameOf(each) === wanted);
  if (!template) {
    return all.length === 0
      ? `The scheduler ${schedulerOf(job)} has no PodTemplate. Install the chart, which makes one, or use mode: InProcess.`
      : `There is no job template ${wanted}. Add it to the chart's jobTemplates, or use one of: ${all.map(nameOf).sort().join(", ")}.`;
  }
  const isForHandlers = template.template.spec.containers.some(({ name }) => name === HANDLER_CONTAINER);
  if (isForHandlers === (job.spec.handler !== undefined)) return template;
  return isForHandlers
    ? `The job template ${wanted} runs handlers. Name one in spec.handler, or give the template a command.`
    : `The job template ${wanted} has a command of its own. Remove spec.handler, or give the template a container named ${HANDLER_CONTAINER}.`;
}

/** kustomize renames a ServiceAccount in every kind of resource that names it, except in a PodTemplate. */
export function withServiceAccount({ metadata, template }: PodTemplate, own: string | undefined): PodTemplate {
  if (!own || metadata.annotations?.[SAME_ACCOUNT_ANNOTATION] !== "true") return { metadata, template };
  return { metadata, template: { ...template, spec: { ...template.spec, serviceAccountName: own } } };
}

function nameOf({ metadata }: PodTemplate): string | undefined {
  return metadata.labels?.[TEMPLATE_LABEL];
}

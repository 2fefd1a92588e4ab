import type { Cancel } from "../../lib/clock.js";
import { DEFAULT_TEMPLATE, HANDLER_CONTAINER, SCHEDULER_LABEL, TEMPLATE_LABEL } from "../../resource/names.js";
import type { ScheduledJob } from "../../resource/scheduled-job.js";
import { hasCode } from "./client/api-error.js";
import type { Api } from "./client/api.js";
import { watch } from "./client/watch.js";
import { Mirror } from "./mirror.js";
import type { PodTemplate } from "./objects.js";

/** The PodTemplates that the chart renders for one scheduler, watched from the first time that one is needed. */
export class PodTemplates {
  private readonly mirror: Mirror<PodTemplate>;
  private listed: Promise<void> | undefined;
  private forbidden: string | undefined;
  private cancel: Cancel | undefined;

  constructor(
    private readonly api: Api,
    private readonly scheduler: string,
    private readonly changed: () => void,
  ) {
    this.mirror = new Mirror(() => scheduler, { changed });
  }

  /** The job's template, or why there is none. */
  async find(job: ScheduledJob): Promise<PodTemplate | string> {
    await (this.listed ??= this.start());
    if (this.forbidden) return `Job mode needs the permissions of the chart's Role: ${this.forbidden}`;
    const wanted = job.spec.job?.template ?? DEFAULT_TEMPLATE;
    const all = this.mirror.group(this.scheduler);
    const template = all.find((each) => nameOf(each) === wanted);
    if (!template) {
      return all.length === 0
        ? `The scheduler ${this.scheduler} has no PodTemplate. Install the chart, which makes one, or use mode: InProcess.`
        : `There is no job template ${wanted}. Add it to the chart's jobTemplates, or use one of: ${all.map(nameOf).sort().join(", ")}.`;
    }
    if (template.template.spec.containers.some(({ name }) => name === HANDLER_CONTAINER)) return template;
    return `The PodTemplate ${template.metadata.name} needs a container named ${HANDLER_CONTAINER}.`;
  }

  stop(): void {
    this.listed ??= Promise.resolve();
    this.cancel?.();
  }

  private start(): Promise<void> {
    const { mirror } = this;
    return new Promise((resolve) => {
      const replaced = (items: PodTemplate[]): void => {
        if (this.forbidden) this.changed();
        this.forbidden = undefined;
        mirror.replaced(items);
        resolve();
      };
      this.cancel = watch<PodTemplate>(
        this.api,
        { resource: "podtemplates", labelSelector: `${SCHEDULER_LABEL}=${this.scheduler}` },
        { replaced, changed: (item) => mirror.changed(item), deleted: (item) => mirror.deleted(item) },
        (error) => {
          if (!hasCode(error, 403)) return;
          this.forbidden = error.message;
          resolve();
        },
      );
    });
  }
}

function nameOf({ metadata }: PodTemplate): string | undefined {
  return metadata.labels?.[TEMPLATE_LABEL];
}

// The jobs that an app makes at run time.
import { isDeepStrictEqual } from "node:util";
import { validateArgs } from "../lib/exact-json.js";
import { judge } from "../api/judge.js";
import { validateLabelValue } from "../api/metadata-rules.js";
import { GROUP, SET_LABEL } from "../api/names.js";
import { toManifest, type Manifest, type ScheduledJob } from "../api/scheduled-job.js";
import { parseSelector } from "../api/selector.js";
import { STORED_DEFAULTS } from "../api/spec-schema.js";
import { withoutNulls } from "../api/validate.js";
import { InvalidJobError, type ClientOptions, type JobDefinition } from "./client.js";
import type { Jobs } from "./jobs.js";

type Labels = Record<string, string>;

export class JobSet {
  private readonly name: string;

  constructor(
    private readonly jobs: Jobs,
    private readonly options: Pick<ClientOptions, "set" | "scheduler">,
  ) {
    this.name = options.set || "default";
    const validationError = validateLabelValue(this.name);
    if (validationError) throw new Error(`set: ${validationError}`);
  }

  list(selector?: string): Promise<ScheduledJob[]> {
    // A selector that is not valid gets the same answer from a cluster, from `dev` and in a test.
    parseSelector(selector ?? "");
    return this.jobs.list(this.name, selector);
  }

  async upsert(
    name: string,
    definition: JobDefinition,
    given?: Labels,
  ): Promise<{ job: ScheduledJob; changed: boolean }> {
    const manifest = this.validated(name, definition, given);
    const labels = given && manifest.metadata.labels;
    // It goes round again only when another writer has just won.
    for (;;) {
      const before = await this.readOwn(name);
      // Saving a settings page must not undo an operator's suspension.
      const spec = { ...STORED_DEFAULTS, suspend: before?.spec.suspend ?? false, ...manifest.spec };
      const isSame =
        before && isDeepStrictEqual([before.spec, before.metadata.labels], [spec, labels ?? before.metadata.labels]);
      if (isSame) return { job: before, changed: false };
      const job = await (before ? this.jobs.replaceSpec(before, spec, labels) : this.jobs.create(manifest));
      if (job) return { job, changed: true };
    }
  }

  async remove(name: string): Promise<boolean> {
    const job = await this.readOwn(name);
    if (job) await this.jobs.delete(job);
    return job !== undefined;
  }

  private async readOwn(name: string): Promise<ScheduledJob | undefined> {
    const job = await this.jobs.read(name);
    const set = job?.metadata.labels?.[SET_LABEL];
    if (!job || set === this.name) return job;
    const origin = set ? `belongs to the set ${set}` : "comes from a manifest or a schedule";
    throw new Error(`The job ${name} ${origin}, and this client touches only the set ${this.name}.`);
  }

  private validated(name: string, definition: JobDefinition, labels: Labels = {}): Manifest {
    const own = Object.keys(labels).find((key) => key.startsWith(`${GROUP}/`));
    if (own) throw new InvalidJobError("labels", `labels: ${own} is the scheduler's own to set`);
    for (const [field, value] of Object.entries({ ...definition })) {
      const validationError = value !== undefined && validateArgs(value, field);
      if (validationError) throw new InvalidJobError(field, validationError);
    }
    const spec = JSON.parse(JSON.stringify({ scheduler: this.options.scheduler, ...definition })) as Manifest["spec"];
    const metadata = { name, labels: { ...labels, [SET_LABEL]: this.name } };
    const manifest = withoutNulls({ ...toManifest(name, spec), metadata }) as Manifest;
    const [problem] = judge({ ...manifest }, "UTC");
    if (!problem) return manifest;
    const field = problem.path.slice(1).join(".");
    const message = problem.message.replace(/^(spec|metadata)(\.|: )/, "");
    throw new InvalidJobError(field, message.startsWith(problem.path[1] ?? "") ? message : `${field}: ${message}`);
  }
}

// The types of Kubernetes' own kinds come from its client library. Nothing that the package exports may refer to
// them, since an app need not have that library.
export type {
  V1Container,
  V1ContainerStateTerminated,
  V1ContainerStatus,
  V1CronJob,
  V1CronJobSpec,
  V1Job,
  V1JobSpec,
  V1Lease,
  V1ObjectMeta,
  V1Pod,
  V1PodCondition,
  V1PodFailurePolicyRule,
  V1PodSpec,
  V1PodTemplateSpec,
} from "@kubernetes/client-node" with { "resolution-mode": "import" };

/** As JSON has it. The library turns times into Dates, and has `any` for what has no fixed shape. */
export type Json<T> = unknown extends T
  ? Record<string, object | undefined>
  : T extends Date
    ? string
    : T extends object
      ? { [Key in keyof T]: Json<T[Key]> }
      : T;

/** With fields that the API server always fills in. */
export type Having<T, Keys extends keyof T> = T & { [Key in Keys]-?: NonNullable<T[Key]> };

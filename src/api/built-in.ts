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

/** A Kubernetes type as it is in JSON. The library's types have Dates for times, and `any` for free-form objects. */
export type Json<T> = unknown extends T
  ? Record<string, object | undefined>
  : T extends Date
    ? string
    : T extends object
      ? { [Key in keyof T]: Json<T[Key]> }
      : T;

/** Makes required the fields that the API server always fills in. */
export type Having<T, Keys extends keyof T> = T & { [Key in Keys]-?: NonNullable<T[Key]> };

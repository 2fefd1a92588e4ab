import type { Lease, LeaseStore } from "../controller/ports.js";
import type { FailureLog } from "../lib/failure-log.js";
import { parseTime } from "../lib/parse-time.js";
import { GROUP, homeOf, leaseName } from "../api/names.js";
import { ignoring } from "./client/api-error.js";
import type { Api } from "./client/api.js";
import type { StoredLease } from "./objects.js";

const HOLDER = `${GROUP}/holder`;

/** For `adopt`, which finds the schedulers' Leases by the label, and the one for a namespace by the annotation. */
export const LEASE_LABEL = `${GROUP}/lease`;
const NAMESPACES = `${GROUP}/namespaces`;

/** `scopes` are the namespaces that the scheduler serves, or "" for all. */
export function clusterLeaseStore(
  api: Api,
  scheduler: string,
  logFailure: FailureLog,
  scopes = [api.namespace],
): LeaseStore {
  const name = leaseName(scheduler);
  const served = scopes.join() || "*";
  return {
    watch(changed) {
      const notify = (stored: StoredLease): void => changed(toLease(stored));
      return api.watch<StoredLease>(
        { resource: "leases", fieldSelector: `metadata.name=${name}` },
        { replaced: (all) => all.forEach(notify), changed: notify, deleted() {} },
        (error) => logFailure("could not watch the Lease; will try again", error),
      );
    },

    read: () => readLease(api, scheduler),

    write({ holder, process, ledSince, retirement, durationSeconds, acquiredAt, renewedAt, version }) {
      const annotations = { [HOLDER]: JSON.stringify({ process, ledSince, retirement }), [NAMESPACES]: served };
      const body = {
        metadata: { name, resourceVersion: version, labels: { [LEASE_LABEL]: "true" }, annotations },
        spec: {
          holderIdentity: holder,
          leaseDurationSeconds: durationSeconds,
          acquireTime: microTime(acquiredAt),
          renewTime: microTime(renewedAt),
        },
      };
      const written = version
        ? api.send<StoredLease>("PUT", api.path("leases", name), { body }).catch(ignoring(404, 409))
        : api.send<StoredLease>("POST", api.path("leases"), { body }).catch(ignoring(409));
      return written.then((stored) => stored && toLease(stored));
    },
  };
}

export async function readLease(api: Api, scheduler: string): Promise<Lease | undefined> {
  const stored = await readStoredLease(api, scheduler);
  return stored && toLease(stored);
}

/** The namespaces that the Lease's holder serves, or "*" for all. A scheduler from before version 0.4.0 does not say. */
export function namespacesOf({ metadata }: StoredLease): string[] | undefined {
  return metadata.annotations?.[NAMESPACES]?.split(",");
}

/** `api` may be for any namespace that the scheduler serves. */
export function readStoredLease(api: Api, scheduler: string): Promise<StoredLease | undefined> {
  const path = api.inNamespace(homeOf(scheduler) ?? api.namespace).path("leases", leaseName(scheduler));
  return api.send<StoredLease>("GET", path).catch(ignoring(404));
}

export function toLease({ metadata, spec = {} }: StoredLease): Lease {
  return {
    ...readHolder(metadata.annotations?.[HOLDER]),
    holder: spec.holderIdentity || undefined,
    durationSeconds: spec.leaseDurationSeconds ?? 0,
    acquiredAt: parseTime(spec.acquireTime) ?? 0,
    renewedAt: parseTime(spec.renewTime) ?? 0,
    version: metadata.resourceVersion,
  };
}

/** The annotation is only a hint, so one that cannot be parsed must not stop the election. */
function readHolder(annotation = "{}"): Pick<Lease, "process" | "ledSince" | "retirement"> {
  try {
    const { process, ledSince, retirement } = JSON.parse(annotation) as Lease;
    return { process, ledSince, retirement };
  } catch {
    return {};
  }
}

/** The API server insists on six fractional digits. */
function microTime(time: number): string {
  return new Date(time).toISOString().replace("Z", "000Z");
}

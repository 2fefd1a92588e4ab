// What a person may see and do. In the team's dashboard, Kubernetes' RBAC decides.
import type { Api } from "../kube/client/api.js";
import type { Clock } from "../lib/clock.js";
import { inTurns } from "../lib/in-turns.js";
import { validateNamespace } from "../api/metadata-rules.js";
import { GROUP, PLURAL } from "../api/names.js";
import { Refusal, type Person } from "./guard.js";

const RIGHTS = {
  see: { verb: "list", group: GROUP, resource: PLURAL },
  readLogs: { verb: "get", group: "", resource: "pods", subresource: "log" },
  act: { verb: "patch", group: GROUP, resource: PLURAL },
  sendArgs: { verb: "update", group: GROUP, resource: PLURAL },
};

export type Right = keyof typeof RIGHTS;

export interface Viewer {
  /** Undefined for the owner of the process. */
  user?: string;
  may(right: Right, namespace: string, job?: string): Promise<boolean>;
  /** Those of these namespaces that they may see. It rejects if there is none. */
  visible(namespaces: string[]): Promise<string[]>;
}

/** Whoever started the command acts with their own credentials, so the API server refuses for itself. */
export const OWNER: Viewer = { may: () => Promise.resolve(true), visible: (all) => Promise.resolve(all) };

export async function assertMay(viewer: Viewer, right: Right, namespace: string, job?: string): Promise<void> {
  if (await viewer.may(right, namespace, job)) return;
  const needed = `${RIGHTS[right].verb} on ${right === "readLogs" ? "pods/log" : PLURAL}`;
  throw new Refusal(403, `That takes ${needed} in the namespace ${namespace}, which ${viewer.user} does not have.`);
}

/** Undefined for a review that failed, which denies. */
type Verdict = boolean | undefined;

/** An empty namespace asks about the whole cluster. */
export type Review = (person: Person, attributes: { namespace: string; name?: string }) => Promise<boolean>;

export function kubeReview(api: Api): Review {
  return async (person, resourceAttributes) => {
    const { namespace } = resourceAttributes;
    // The local kind is one that a namespace's admin can grant.
    const path = namespace ? `namespaces/${namespace}/localsubjectaccessreviews` : "subjectaccessreviews";
    const body = { metadata: { namespace }, spec: { ...person, resourceAttributes } };
    const call = { body, timeoutMs: REVIEW_TIMEOUT_MS };
    return (await api.send<{ status: { allowed: boolean } }>("POST", `/apis/authorization.k8s.io/v1/${path}`, call))
      .status.allowed;
  };
}

const REVIEW_TIMEOUT_MS = 5000;
/** So a right that is withdrawn ends within a minute. */
const KEEP_MS = 45_000;
const KEEP_FAILURE_MS = 5000;
/** Among many namespaces a denial stands longer, so that one person causes at most two such reviews a second. */
const KEEP_DENIAL_MS_EACH = 500;
const FORGET_MS = 30 * 60_000;

/** One person's pages share each review, however many are open. */
export class AccessReviews {
  private readonly people = new Map<string, { usedAt: number; asked: Map<string, Asked> }>();

  /** With `isClusterWide`, one review can answer for every namespace. */
  constructor(
    private readonly review: Review,
    private readonly clock: Clock,
    private readonly options: { isClusterWide: boolean; failed(error: unknown): void },
  ) {}

  viewer(person: Person): Viewer {
    const asked = this.askedBy(person);
    const ask = (right: Right, namespace: string, name?: string, keepDenialMs = KEEP_MS): Promise<Verdict> => {
      const key = `${right} ${namespace} ${name}`;
      const [known, now] = [asked.get(key), this.clock.monotonic()];
      const keepMs = known?.state === "denied" ? keepDenialMs : known?.state === "failed" ? KEEP_FAILURE_MS : KEEP_MS;
      if (known && now - known.at < keepMs) return known.verdict;
      const fresh: Asked = {
        at: now,
        verdict: this.review(person, { ...RIGHTS[right], namespace, name }).then(
          (isAllowed) => {
            fresh.state = isAllowed ? "allowed" : "denied";
            return isAllowed;
          },
          (error: unknown) => {
            fresh.state = "failed";
            this.options.failed(error);
            return undefined;
          },
        ),
      };
      asked.set(key, fresh);
      return fresh.verdict;
    };
    const everywhere = async (right: Right): Promise<Verdict> => this.options.isClusterWide && ask(right, "");

    return {
      user: person.user,
      async may(right, namespace, job) {
        if (validateNamespace(namespace)) return false;
        // A Role may name single jobs.
        const verdict =
          (await everywhere(right)) || (await ask(right, namespace)) || (job && (await ask(right, namespace, job)));
        return verdict === true;
      },
      async visible(namespaces) {
        const verdict = await everywhere("see");
        if (verdict) return namespaces;
        if (verdict === undefined) throw unchecked();
        const verdicts = new Map<string, Verdict>();
        const keepDenialMs = Math.max(KEEP_MS, namespaces.length * KEEP_DENIAL_MS_EACH);
        await inTurns(
          namespaces,
          async (each) => void verdicts.set(each, await ask("see", each, undefined, keepDenialMs)),
        );
        const visible = namespaces.filter((each) => verdicts.get(each));
        if (visible.length > 0) return visible;
        if ([...verdicts.values()].includes(undefined)) throw unchecked();
        throw new Refusal(403, `${person.user} may not list ${PLURAL} in any namespace of this dashboard.`);
      },
    };
  }

  private askedBy(person: Person): Map<string, Asked> {
    const [key, now] = [JSON.stringify(person), this.clock.monotonic()];
    for (const [each, { usedAt }] of this.people) if (now - usedAt > FORGET_MS) this.people.delete(each);
    const asked = this.people.get(key)?.asked ?? new Map<string, Asked>();
    this.people.set(key, { usedAt: now, asked });
    return asked;
  }
}

interface Asked {
  at: number;
  verdict: Promise<Verdict>;
  state?: "allowed" | "denied" | "failed";
}

function unchecked(): Refusal {
  return new Refusal(503, "Your rights cannot be checked just now, so nothing is shown. The dashboard's log says why.");
}

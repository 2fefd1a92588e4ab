// The test cluster, as its administrator. It never falls back to KUBECONFIG or ~/.kube/config.
import { randomBytes } from "node:crypto";
import type { IncomingMessage } from "node:http";
import { Agent, request, type RequestOptions } from "node:https";
import { text } from "node:stream/consumers";
import { KubeConfig } from "@kubernetes/client-node";
import { afterAll, beforeAll, expect, vi } from "vitest";
import { clusterNamed } from "../../e2e/cluster/cluster.js";
import { exec, type ExecOptions } from "../../e2e/cluster/exec.js";
import { API_VERSION, PLURAL } from "../../src/api/names.js";

function required(variable: string): string {
  const value = process.env[variable];
  if (!value)
    throw new Error(
      `${variable} is not set. Run these tests with npm run test:cluster, or under e2e/cluster/cluster run.`,
    );
  return value;
}

export const kubeconfig = required("SCHEDULEDJOBS_TEST_KUBECONFIG");
export const cluster = clusterNamed(required("SCHEDULEDJOBS_CLUSTER"));

export const kubectl = (args: string[], options?: ExecOptions) =>
  exec("kubectl", ["--kubeconfig", kubeconfig, ...args], options);
export const helm = (args: string[], options?: ExecOptions, program = "helm") =>
  exec(program, ["--kubeconfig", kubeconfig, ...args], options);

const config = new KubeConfig();
config.loadFromFile(kubeconfig);
const agent = new Agent({ keepAlive: true });

/** A refusal rejects with the server's message, and the HTTP status as `code`. */
async function send(method: string, path: string, body?: unknown, type = "application/json") {
  const json = JSON.stringify(body) ?? "";
  // Without a length, Node sends the body of a DELETE unframed.
  const headers = { "content-type": type, "content-length": Buffer.byteLength(json) };
  const options: RequestOptions = { method, headers };
  await config.applyToHTTPSOptions(options);
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    request(config.getCurrentCluster()!.server + path, { ...options, agent }, resolve)
      .on("error", reject)
      .end(json);
  });
  const content = await text(response);
  const answer = response.headers["content-type"]?.includes("json") ? JSON.parse(content) : content;
  const code = response.statusCode!;
  if (code >= 400) throw Object.assign(new Error(`${method} ${path}: ${code} ${answer.message ?? answer}`), { code });
  return answer;
}

/** Plain HTTPS calls: far quicker than kubectl where that is emulated. */
export const api = {
  get: (path: string) => send("GET", path),
  list: async (path: string, labelSelector = "") =>
    (await send("GET", `${path}?${new URLSearchParams({ labelSelector })}`)).items,
  create: (path: string, body: unknown) => send("POST", path, body),
  update: (path: string, body: unknown) => send("PUT", path, body),
  patch: (path: string, mergePatch: unknown) => send("PATCH", path, mergePatch, "application/merge-patch+json"),
  delete: (path: string, options = {}) => send("DELETE", path, { propagationPolicy: "Background", ...options }),
};

/** Kubernetes serves them from 1.30 on. Only a run on an older version leaves out the tests that need one. */
export async function hasAdmissionPolicies(): Promise<boolean> {
  return Number.parseInt((await api.get("/version")).minor) >= 30;
}

const API_PREFIXES: Record<string, string> = {
  [PLURAL]: `/apis/${API_VERSION}`,
  jobs: "/apis/batch/v1",
  cronjobs: "/apis/batch/v1",
  deployments: "/apis/apps/v1",
  leases: "/apis/coordination.k8s.io/v1",
  roles: "/apis/rbac.authorization.k8s.io/v1",
  rolebindings: "/apis/rbac.authorization.k8s.io/v1",
};

export interface Namespace {
  name: string;
  /** Such as `path("pods")` or `path("scheduledjobs", "nightly", "status")`. */
  path(plural: string, ...rest: string[]): string;
}

/** A fresh namespace for the calling file or `describe`, deleted after it. */
export function useNamespace(prefix: string, labels: Record<string, string> = {}): Namespace {
  const name = `${prefix}-${randomBytes(3).toString("hex")}`;
  beforeAll(() => api.create("/api/v1/namespaces", { metadata: { name, labels } }));
  // A test may have deleted it.
  afterAll(() => api.delete(`/api/v1/namespaces/${name}`).catch((error) => expect([404, 409]).toContain(error.code)));
  return namespaceNamed(name);
}

export function namespaceNamed(name: string): Namespace {
  return {
    name,
    path: (plural, ...rest) => [API_PREFIXES[plural] ?? "/api/v1", "namespaces", name, plural, ...rest].join("/"),
  };
}

/** Repeats `check` until it stops throwing, and gives its result; or fails with its last error. */
export function eventually<T>(check: () => T | Promise<T>, { timeout = 60_000, interval = 500 } = {}): Promise<T> {
  return vi.waitFor(check, { timeout, interval });
}

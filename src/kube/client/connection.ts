import { Agent as HttpAgent, type OutgoingHttpHeaders } from "node:http";
import { Agent as HttpsAgent, type RequestOptions } from "node:https";
import { checkServerIdentity } from "node:tls";
import { credentialSource, pem } from "./credentials.js";
import { findTarget, type ClusterOptions, type Target, type UserEntry } from "./kubeconfig.js";
import { proxyAgents, proxyFromEnvironment } from "./proxy.js";

export type { ClusterOptions };

export interface Connection {
  server: string;
  namespace: string;
  /** The kubeconfig's. Undefined for a Pod's own ServiceAccount. */
  context?: string;
  /** Credentials and trust. Asked for each request, because tokens and certificates rotate. */
  options(): Promise<RequestOptions & { refused?: () => void }>;
  /** A pool of kept-alive sockets. */
  createAgent(): HttpAgent;
}

/** To the cluster that kubectl would reach, as the user that kubectl would be. */
export async function connect(options: ClusterOptions): Promise<Connection> {
  const target = findTarget(options);
  const { context, namespace, cluster, user } = target;
  const server = serverOf(target);
  const isSecure = server.protocol === "https:";
  const readCa = (): string | undefined => pem(cluster["certificate-authority-data"], cluster["certificate-authority"]);
  const trust: RequestOptions = {
    // As in Go, the CA need not be a root. On Rancher and RKE2 it is not.
    allowPartialTrustChain: readCa() !== undefined,
    rejectUnauthorized: !cluster["insecure-skip-tls-verify"],
    ...(cluster["tls-server-name"] && { servername: cluster["tls-server-name"] }),
  };
  if (readCa() && !trust.rejectUnauthorized && !target.appConfig) {
    throw new Error(
      `The context ${context} has both a certificate authority and insecure-skip-tls-verify. Remove one.`,
    );
  }
  // In a Pod, HTTPS_PROXY is the app's way out of the cluster, and the API server is inside it. The library ignores it too.
  const proxy = cluster["proxy-url"] || (target.files.length > 0 ? proxyFromEnvironment(server) : undefined);
  // Through a tunnel, Node would check the certificate of an IP address against "localhost".
  const host = trust.servername ?? server.hostname.replace(/^\[|\]$/g, "");
  if (proxy) trust.checkServerIdentity = (_name, certificate) => checkServerIdentity(host, certificate);
  const source = credentialSource(target);
  const headers = impersonation(user);
  return {
    ...{ server: server.href.replace(/\/$/, ""), namespace, context },
    createAgent: proxy ? await proxyAgents(proxy) : () => new (isSecure ? HttpsAgent : HttpAgent)({ keepAlive: true }),
    async options() {
      // Credentials are never sent in the clear, as to `kubectl proxy`.
      if (!isSecure) return { headers };
      const credentials = await source.get();
      const { authorization, cert, key } = credentials;
      const refused = (): void => source.refused(credentials);
      const identity = { ...headers, ...credentials.headers, ...(authorization && { authorization }) };
      return { ...trust, ca: readCa(), cert, key, refused, headers: identity };
    },
  };
}

/** For people: where a command acts. */
export function describePlace({ context, namespace }: Pick<Connection, "context" | "namespace">): string {
  return `${namespace ? `the namespace ${namespace}` : "all namespaces"} of ${context === undefined ? "this Pod's cluster" : `the context ${context}`}`;
}

function serverOf({ cluster }: Target): URL {
  const address = cluster.server.includes("://") ? cluster.server : `http://${cluster.server}`;
  if (!/^https?:/i.test(address) || !URL.canParse(address))
    throw new Error(`The kubeconfig's server ${cluster.server} is not a URL.`);
  return new URL(address);
}

function impersonation(user: UserEntry): OutgoingHttpHeaders {
  const extras = Object.entries(user["as-user-extra"] ?? {});
  const all = {
    "impersonate-user": user.as,
    "impersonate-uid": user["as-uid"],
    "impersonate-group": user["as-groups"],
    ...Object.fromEntries(extras.map(([key, values]) => [`impersonate-extra-${encodeURIComponent(key)}`, values])),
  };
  return Object.fromEntries(Object.entries(all).filter(([, value]) => value?.length));
}

// Every connection has a KubeConfig of @kubernetes/client-node behind it, which gives the server, the TLS material and
// the credentials. The agents are ours, because the library's do not keep their sockets alive.
import { Agent as HttpAgent, type OutgoingHttpHeaders } from "node:http";
import { Agent as HttpsAgent, type RequestOptions } from "node:https";
import { checkServerIdentity } from "node:tls";
import type { ClusterLike, ClusterOptions, KubeConfigLike } from "./cluster-options.js";
import { KubectlConfig } from "./kubectl-config.js";
import { bufferFromFileOrString } from "./library.js";
import { proxyAgents, proxyFromEnvironment } from "./proxy.js";
import type { SharedOptions } from "./requests.js";
import { findTarget } from "./target.js";

export type { ClusterOptions };

export interface Connection {
  server: string;
  namespace: string;
  /** The kubeconfig's context. Undefined for a Pod's own ServiceAccount. */
  context?: string;
  /** Credentials and trust. Each request asks for them, because tokens and certificates rotate. */
  options(): Promise<SharedOptions>;
  /** A pool of kept-alive sockets. */
  createAgent(): HttpAgent;
}

/** Connects to the cluster that kubectl would reach, as the user that kubectl would be. */
export async function connect(options: ClusterOptions): Promise<Connection> {
  const { config, context, namespace } = findTarget(options);
  const cluster = { ...config.getCurrentCluster()! };
  const server = parseServer(cluster.server);
  const isSecure = server.protocol === "https:";
  const hasCa = Boolean(readCa(cluster));
  const isOurs = config instanceof KubectlConfig;
  if (isOurs && hasCa && cluster.skipTLSVerify) {
    throw new Error(
      `The context ${context} has both a certificate authority and insecure-skip-tls-verify. Remove one.`,
    );
  }
  const proxy = isOurs ? kubectlProxy(config, server) : cluster.proxyUrl;
  const impersonation = isOurs ? config.getCurrentUser().impersonation : undefined;

  const verification: RequestOptions = {
    // As in Go, the CA need not be a root. On Rancher and RKE2 it is an intermediate certificate.
    allowPartialTrustChain: hasCa,
    rejectUnauthorized: !cluster.skipTLSVerify,
  };
  if (cluster.tlsServerName) verification.servername = cluster.tlsServerName;
  if (proxy) {
    // Through a tunnel, Node would check the certificate of an IP address against "localhost".
    const host = cluster.tlsServerName || server.hostname.replace(/^\[|\]$/g, "");
    verification.checkServerIdentity = (_name, certificate) => checkServerIdentity(host, certificate);
  }

  const currentContext = config.getCurrentContext();
  return {
    server: server.href.replace(/\/$/, ""),
    namespace,
    context,
    createAgent: proxy ? await proxyAgents(proxy) : () => new (isSecure ? HttpsAgent : HttpAgent)({ keepAlive: true }),
    async options() {
      // Credentials are never sent over plain HTTP, as to `kubectl proxy`.
      if (!isSecure) return { headers: impersonation };
      if (config.getCurrentContext() !== currentContext || config.getCurrentCluster()?.server !== cluster.server) {
        throw new Error(
          `The KubeConfig has left the context ${context}, so its credentials are another's. Give this one a KubeConfig of its own.`,
        );
      }
      const credentials = await credentialsOf(config, cluster);
      return { ...verification, ...credentials, headers: { ...impersonation, ...credentials.headers } };
    },
  };
}

/** Says where a command acts, in words for its user. */
export function describePlace({ context, namespace }: Pick<Connection, "context" | "namespace">): string {
  return `${namespace ? `the namespace ${namespace}` : "all namespaces"} of ${context === undefined ? "this Pod's cluster" : `the context ${context}`}`;
}

function parseServer(server: string): URL {
  const address = server.includes("://") ? server : `http://${server}`;
  if (!/^https?:/i.test(address) || !URL.canParse(address))
    throw new Error(`The kubeconfig's server ${server} is not a URL.`);
  return new URL(address);
}

/** A ServiceAccount ignores HTTPS_PROXY, which in a Pod is the app's way out of the cluster. */
function kubectlProxy(config: KubectlConfig, server: URL): string | undefined {
  return config.getCurrentCluster()?.proxy || (config.files.length > 0 ? proxyFromEnvironment(server) : undefined);
}

/** Takes all that a request needs from the KubeConfig's answer, and leaves the agent that comes with it. */
async function credentialsOf(
  config: KubeConfigLike,
  cluster: ClusterLike,
): Promise<SharedOptions & { headers: OutgoingHttpHeaders }> {
  const options: SharedOptions = {};
  await config.applyToHTTPSOptions(options);
  const headers = { ...(options.headers as OutgoingHttpHeaders | undefined) };
  if (options.auth) headers.authorization = `Basic ${Buffer.from(options.auth).toString("base64")}`;
  return {
    // An app's KubeConfig gives no CA if its context has no user.
    ca: asText(options.ca) ?? readCa(cluster),
    cert: asText(options.cert),
    key: asText(options.key),
    headers,
    refused: options.refused,
    unanswered: options.unanswered,
  };
}

function readCa({ caFile, caData }: ClusterLike): string | undefined {
  return bufferFromFileOrString(caFile, caData)?.toString();
}

/** Node takes empty text for no certificate, as kubectl takes an empty file, but not so an empty Buffer. */
function asText<T>(pem: T | Buffer): T | string {
  return Buffer.isBuffer(pem) ? pem.toString() : pem;
}

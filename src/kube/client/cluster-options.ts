// These types are public, so they must not refer to @kubernetes/client-node, which an app need not install.
import type { RequestOptions } from "node:https";

/** kubectl's flags of the same names. */
export interface ClusterOptions {
  namespace?: string;
  context?: string;
  /** A file, or a `KubeConfig` of @kubernetes/client-node. */
  kubeconfig?: string | KubeConfigLike;
}

/** The methods of the library's `KubeConfig` that a connection calls. */
export interface KubeConfigLike {
  getCurrentContext(): string;
  getContextObject(name: string): { namespace?: string } | null;
  getCurrentCluster(): ClusterLike | null;
  applyToHTTPSOptions(options: RequestOptions): Promise<void>;
}

export interface ClusterLike {
  server: string;
  skipTLSVerify?: boolean;
  caData?: string;
  caFile?: string;
  tlsServerName?: string;
  proxyUrl?: string;
}

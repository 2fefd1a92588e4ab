// The library's KubeConfig, corrected where it differs from kubectl. test/api/kubeconfig.test.ts compares the two.
import { resolve } from "node:path";
import { messageOf } from "../../lib/error-text.js";
import {
  OidcAuthenticator,
  PluginAuthenticator,
  tokenFileAuthenticator,
  type ExpiringOptions,
  type IssuingAuthenticator,
} from "./authenticators.js";
import { parseKubeconfig, type KubectlCluster, type KubectlUser } from "./kubeconfig-file.js";
import { KubeConfig } from "./library.js";
import type { SharedOptions } from "./requests.js";

/** How long the content of a file is used. The kubelet replaces a token long before the token expires. */
const REREAD_MS = 60_000;

export class KubectlConfig extends KubeConfig {
  declare clusters: KubectlCluster[];
  declare users: KubectlUser[];
  private readonly issuers: IssuingAuthenticator[];
  private cached: { options: SharedOptions; expiresAt: number } | undefined;
  private loading: Promise<SharedOptions> | undefined;

  /** Merges these kubeconfigs, whose paths must be absolute. */
  constructor(readonly files: string[] = []) {
    super();
    this.issuers = [
      new PluginAuthenticator(() => this.getCurrentCluster()!),
      new OidcAuthenticator({ files, context: () => this.currentContext, rereadUser: () => this.rereadUser() }),
    ];
    for (const authenticator of [tokenFileAuthenticator, ...this.issuers]) this.addAuthenticator(authenticator);
    for (const file of files) this.mergeConfig(readKubeconfig(file));
  }

  override loadFromString(text: string): void {
    this.loadFromOptions(parseKubeconfig(text));
  }

  override makePathsAbsolute(folder: string): void {
    super.makePathsAbsolute(folder);
    for (const user of this.users) {
      user.tokenFile &&= resolve(folder, user.tokenFile);
      // A command with no slash is looked up on the PATH.
      if (user.plugin && /[\\/]/.test(user.plugin.command)) user.plugin.command = resolve(folder, user.plugin.command);
    }
  }

  /** The first file wins. The library takes the last file's current context, and refuses a name that two files have. */
  override mergeConfig(later: KubeConfig): void {
    this.currentContext ||= later.currentContext;
    for (const cluster of later.clusters) if (!this.getCluster(cluster.name)) this.addCluster(cluster);
    for (const user of later.users) if (!this.getUser(user.name)) this.addUser(user);
    for (const context of later.contexts) if (!this.getContextObject(context.name)) this.addContext(context);
  }

  override getCurrentCluster(): KubectlCluster | null {
    return super.getCurrentCluster();
  }

  /** Gives an anonymous user if the context has none, because the library applies no TLS settings without a user. */
  override getCurrentUser(): KubectlUser {
    return super.getCurrentUser() ?? { name: "" };
  }

  /**
   * Reuses the library's answer, because the library reads every file and makes an agent each time that it is asked.
   * Requests that ask at the same time share one run of a plugin.
   */
  override async applyToHTTPSOptions(options: SharedOptions): Promise<void> {
    if (this.cached && Date.now() < this.cached.expiresAt) {
      Object.assign(options, this.cached.options);
      return;
    }
    this.loading ??= this.loadOptions().finally(() => (this.loading = undefined));
    Object.assign(options, await this.loading);
  }

  private async loadOptions(): Promise<SharedOptions> {
    const options: SharedOptions & ExpiringOptions = {};
    await super.applyToHTTPSOptions(options);
    // A late failure of a request with older options says nothing about the current ones.
    const isCurrent = (): boolean => this.cached?.options === options;
    options.unanswered = () => {
      if (isCurrent()) this.cached = undefined;
    };
    options.refused = () => {
      if (!isCurrent()) return;
      this.cached = undefined;
      for (const issuer of this.issuers) issuer.forget();
    };
    this.cached = { options, expiresAt: Math.min(options.expiresAt ?? Infinity, Date.now() + REREAD_MS) };
    return options;
  }

  private rereadUser(): KubectlUser {
    const stored = new KubectlConfig(this.files);
    stored.setCurrentContext(this.currentContext);
    return stored.getCurrentUser();
  }
}

function readKubeconfig(file: string): KubectlConfig {
  const config = new KubectlConfig();
  try {
    config.loadFromFile(file);
  } catch (cause) {
    throw new Error(`The kubeconfig ${file} cannot be read: ${messageOf(cause)}. Check --kubeconfig or KUBECONFIG.`, {
      cause,
    });
  }
  return config;
}

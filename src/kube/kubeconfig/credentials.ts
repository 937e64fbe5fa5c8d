import { type Clock, SECOND } from '../clock.ts';
import type { Credentials, Identity, Proxy } from '../credentials.ts';
import { ExplainedError, messageOf } from '../errors.ts';
import type { ProxyEnv } from '../proxy-env.ts';
import { askAuthProvider } from './auth-provider.ts';
import { type PluginCredential, runExecPlugin } from './exec-plugin.ts';
import { certificateAuthorityOf, identityOf, sendsCredentials } from './identity.ts';
import { type Context, loadContext } from './load.ts';
import { proxyFor } from './proxy.ts';

export interface KubeconfigOptions {
  paths: readonly string[];
  context: string | undefined;
  /** The environment of credential plugins. */
  env: NodeJS.ProcessEnv;
  proxyEnv: ProxyEnv;
  clock: Clock;
}

/** Token and certificate files may be rotated. */
const READ_FILES_EVERY = 30 * SECOND;

/** Credentials from the user's own kubeconfig. This runs their plugins, so it is not for kubeconfigs found in a cluster. */
export class KubeconfigCredentials implements Credentials {
  readonly server: URL;
  readonly namespace: string;
  readonly proxy: Proxy | undefined;
  readonly #options: KubeconfigOptions;
  readonly #context: Context;
  #fromPlugin: PluginCredential | undefined;
  #current: { identity: Identity; madeAt: number } | undefined;
  #renewal: Promise<Identity> | undefined;

  constructor(options: KubeconfigOptions) {
    this.#options = options;
    this.#context = loadContext(options.paths, options.context);
    this.proxy = proxyFor(this.#context, options.proxyEnv);
    this.server = this.#context.server;
    this.namespace = this.#context.namespace;
  }

  /** Requests that ask at the same time, or that were rejected for the same identity, share one run of the plugin. */
  identity(rejected?: Identity): Identity | Promise<Identity> {
    if (this.#renewal) return this.#renewal;
    const current = this.#current;
    const isRejected = rejected !== undefined && rejected === current?.identity;
    const isRecent = current && this.#options.clock.elapsed() - current.madeAt < READ_FILES_EVERY;
    if (isRecent && !isRejected && !this.#hasExpired()) return current.identity;
    this.#renewal = this.#renew(isRejected).finally(() => (this.#renewal = undefined));
    return this.#renewal;
  }

  #hasExpired(): boolean {
    return (this.#fromPlugin?.expiresAt ?? Infinity) <= this.#options.clock.now();
  }

  async #renew(isRejected: boolean): Promise<Identity> {
    try {
      let identity = identityOf(this.#context, this.#fromPlugin);
      // Like kubectl, try a token or certificate in the file before troubling a plugin.
      const hasCredential = Boolean(identity.headers.authorization ?? identity.tls.cert);
      if (sendsCredentials(this.#context) && (isRejected || this.#hasExpired() || !hasCredential)) {
        this.#fromPlugin = await this.#askPlugin();
        identity = identityOf(this.#context, this.#fromPlugin);
      }
      this.#current = { identity, madeAt: this.#options.clock.elapsed() };
      return identity;
    } catch (error) {
      if (error instanceof ExplainedError) throw error;
      throw new ExplainedError(`cannot get credentials from the kubeconfig: ${messageOf(error)}`);
    }
  }

  async #askPlugin(): Promise<PluginCredential | undefined> {
    const { user, cluster } = this.#context;
    const { env, clock } = this.#options;
    const provider = user['auth-provider'];
    const exec = user.exec ?? provider?.config?.exec;
    if (exec) return runExecPlugin(exec, this.#context, certificateAuthorityOf(cluster), env);
    return provider ? askAuthProvider(provider, clock.now(), env) : undefined;
  }
}

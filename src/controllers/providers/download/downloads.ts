import { createHash } from 'node:crypto';
import type { LoopContext } from '../../../engine/loop.ts';
import { isNotReady, Stalled, Waiting } from '../../../engine/not-ready.ts';
import { applyOwned, findOwned, ownedWatchOf } from '../../../engine/owned.ts';
import { backOff, MINUTE, SECOND } from '../../../kube/clock.ts';
import { canonicalJson } from '../../../kube/json.ts';
import { cutName, keyOf, type KubeObject, type ObjectName } from '../../../kube/objects.ts';
import { configMaps } from '../../../kube/resources.ts';
import { GROUP } from '../../../names.ts';
import { dataOf } from '../../../sources/content.ts';
import type { Runtime } from '../../controller.ts';
import type { RemoteOrigin } from '../origin.ts';
import type { Provider } from '../provider.ts';
import { COMPRESSED, packRelease, type Release, releaseIn } from '../release.ts';
import type { ProviderObject } from '../schema.ts';
import { GithubReleases } from './github.ts';
import { OciArtifacts } from './oci.ts';
import { Web } from '../../../bundles/download/web.ts';

export const keptDownloads = ownedWatchOf(configMaps, { group: GROUP, controller: 'providers' });

export interface Wanted {
  provider: Provider;
  origin: RemoteOrigin;
  /** Absent: the latest. */
  version: string | undefined;
  variables: ReadonlyMap<string, string>;
}

interface Setback {
  /** A digest of what was asked for, and with which credentials. */
  request: string;
  count: number;
  failure: Stalled | Waiting;
  /** No server is asked again before this time. */
  notBefore: number;
}

/** Gets the releases of one kind of provider: from the ConfigMap that keeps each, or else from the network. */
export class Downloads {
  readonly #runtime: Runtime;
  /** A reconcile can be woken at any time, and must not ask a server again before its time. */
  readonly #setbacks = new Map<string, Setback>();
  /** A latest that fails its checks never reaches the status, and must not be looked up again by every reconcile. */
  readonly #latest = new Map<string, string>();

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  async get(ctx: LoopContext, wanted: Wanted): Promise<Release> {
    const { provider, origin } = wanted;
    if (wanted.version) this.#latest.delete(keyOf(provider));
    const version = wanted.version ?? this.#latest.get(keyOf(provider));
    const owner = { resource: provider.kind.resource, metadata: provider.object.metadata };
    const kept = version && (await findOwned(ctx, keptDownloads, owner, keptName(provider, origin, version)));
    if (kept) return releaseIn(dataOf({ kind: 'ConfigMap' }, kept), version, kept.metadata.name);

    const release = await this.#downloadWhenDue(wanted);
    const annotations = { [COMPRESSED]: 'true' };
    const metadata = { ...keptName(provider, origin, release.version), annotations };
    await applyOwned(ctx, keptDownloads, owner, { metadata, ...packRelease(release) });
    if (!wanted.version) this.#latest.set(keyOf(provider), release.version);
    return release;
  }

  forget(key: string): void {
    this.#setbacks.delete(key);
    this.#latest.delete(key);
  }

  async #downloadWhenDue(wanted: Wanted): Promise<Release> {
    const { clock, sources } = this.#runtime;
    const key = keyOf(wanted.provider);
    const request = sources.key.digest(canonicalJson([wanted.origin, wanted.version, credentialsIn(wanted)]));
    const known = this.#setbacks.get(key);
    const last = known?.request === request ? known : undefined;
    if (last && clock.now() < last.notBefore) throw retriedAfter(last.failure, last.notBefore - clock.now());
    try {
      const release = await this.#download(wanted);
      this.#setbacks.delete(key);
      return release;
    } catch (failure) {
      if (!isNotReady(failure)) throw failure;
      const count = (last?.count ?? 0) + 1;
      const asked = typeof failure.requeueAfterMs === 'number' ? failure.requeueAfterMs : 0;
      const delay = Math.max(asked, backOff(count, SECOND, 10 * MINUTE));
      this.#setbacks.set(key, { request, count, failure, notBefore: clock.now() + delay });
      throw retriedAfter(failure, delay);
    }
  }

  #download(wanted: Wanted): Promise<Release> {
    const { clock, settings, stopping } = this.#runtime;
    const { provider, origin, version } = wanted;
    const { githubToken, ...ociCredentials } = credentialsIn(wanted);
    const web = new Web(clock, stopping, settings.proxyEnv);
    return origin.from === 'github'
      ? new GithubReleases(web, origin, settings.githubUrl, githubToken).download(version)
      : new OciArtifacts(web, origin, ociCredentials).download(version, provider.kind.type, provider.name);
  }
}

/** Deletes what a provider has downloaded, but for the ConfigMap named. */
export async function dropDownloads(
  { client, view }: LoopContext,
  object: ProviderObject,
  keep?: ObjectName,
): Promise<void> {
  const { namespace, uid } = object.metadata;
  // Its owner reference is gone if the provider is being deleted with --cascade=orphan.
  const where = ({ metadata }: KubeObject): boolean =>
    metadata.annotations?.[keptDownloads.appliedAnnotation]?.startsWith(`${uid}:`) === true;
  for (const { metadata } of view.list(keptDownloads, { namespace, where }))
    if (metadata.name !== keep?.name) await client.delete(configMaps, metadata);
}

/** It covers the origin, so that a new URL at the same version is a new download. */
export function keptName({ name, namespace, object }: Provider, origin: RemoteOrigin, version: string): ObjectName {
  const digest = createHash('sha256').update(canonicalJson([object.metadata.uid, origin, version]));
  return {
    namespace,
    name: `${cutName(name, 63)}-download-${digest.digest('hex').slice(0, 10)}`,
  };
}

type Credential = 'githubToken' | 'username' | 'password' | 'accessToken' | 'refreshToken';

/** Trimmed, since `echo` and editors end a value with a line feed. */
function credentialsIn({ variables }: Wanted): Record<Credential, string | undefined> {
  const read = (key: string): string | undefined => variables.get(key)?.trim() || undefined;
  return {
    githubToken: read('github-token'),
    username: read('OCI_USERNAME'),
    password: read('OCI_PASSWORD'),
    accessToken: read('OCI_ACCESS_TOKEN'),
    refreshToken: read('OCI_REFRESH_TOKEN'),
  };
}

function retriedAfter(failure: Stalled | Waiting, requeueAfterMs: number): Stalled | Waiting {
  return failure instanceof Waiting ? new Waiting(failure.reason, failure.message, { requeueAfterMs }) : failure;
}

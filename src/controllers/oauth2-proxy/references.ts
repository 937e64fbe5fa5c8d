import type { ObjectName } from '../../kube/objects.ts';
import { podReferences } from '../../sources/pod-references.ts';
import { type Reference, sameSource, type SourceId } from '../../sources/reference.ts';
import { COOKIE_SECRET_VARIABLE } from './cookie-secret.ts';
import { CONTAINER, FILE_NAMES, type HotField } from './layout.ts';
import type { ProxySpec } from './schema.ts';

const CLIENT_SECRET_VARIABLE = 'OAUTH2_PROXY_CLIENT_SECRET';
const HOT_FIELDS = Object.keys(FILE_NAMES) as HotField[];

export interface SourceKey {
  source: SourceId;
  key: string;
}

/** Where a proxy's content comes from. */
export interface Origins {
  env: SourceId | undefined;
  /** From `spec.cookieSecret`. */
  cookie: SourceKey | undefined;
  /** Set if the pods use the generated cookie secret, and no other. */
  generatedCookie: SourceKey | undefined;
  files: (SourceKey & { field: HotField })[];
  /** What it reads through `spec.extraVolumes`. */
  mounted: Reference[];
}

export function generatedCookieOf({ name, namespace = '' }: ObjectName): SourceKey {
  return { source: { kind: 'Secret', namespace, name: `${name}-cookie` }, key: 'cookie-secret' };
}

/** knockon's copy of the htpasswd file, which the proxy can always read. */
export function knownUsersOf({ name, namespace = '' }: ObjectName): SourceKey {
  return { source: { kind: 'Secret', namespace, name: `${name}-known-users` }, key: 'htpasswd' };
}

/** `generated` says that the generated cookie secret is in use, which the spec alone cannot tell. */
export function originsOf(proxy: ObjectName, spec: ProxySpec, generated: boolean): Origins {
  const { namespace = '' } = proxy;
  const keyIn = (from: ProxySpec['authenticatedEmails']): SourceKey | undefined => {
    const named = from?.secretKeyRef ?? from?.configMapKeyRef;
    const kind = from?.secretKeyRef ? 'Secret' : 'ConfigMap';
    return named && { source: { kind, namespace, name: named.name }, key: named.key };
  };
  const { extraVolumes: volumes = [], extraVolumeMounts: volumeMounts = [] } = spec;
  const containers = [{ name: CONTAINER, volumeMounts }];
  const env = spec.envFromExistingSecret?.secretRef.name;
  return {
    env: env === undefined ? undefined : { kind: 'Secret', namespace, name: env },
    cookie: keyIn(spec.cookieSecret),
    generatedCookie: generated ? generatedCookieOf(proxy) : undefined,
    files: HOT_FIELDS.flatMap((field) => {
      const origin = keyIn(spec[field]);
      return origin ? { ...origin, field } : [];
    }),
    // The proxy reads CA files and templates only when it starts.
    mounted: podReferences({ containers, volumes }, namespace).map(({ container, ...reference }) => ({
      ...reference,
      live: false,
      route: 'spec.extraVolumes',
    })),
  };
}

export function referencesOf(origins: Origins): Reference[] {
  const { env, cookie, generatedCookie, files, mounted } = origins;
  const references: Reference[] = [];
  if (env) {
    const except = unreadVariables(env, origins);
    references.push({ source: env, except, optional: false, live: false, route: 'spec.envFromExistingSecret' });
  }
  if (cookie) references.push(toKey(cookie, 'spec.cookieSecret', false));
  if (generatedCookie)
    references.push({ ...toKey(generatedCookie, 'generated cookie secret', false), generated: true });
  return [...references, ...files.map((file) => toKey(file, `spec.${file.field}`, true)), ...mounted];
}

export function toKey({ source, key }: SourceKey, route: string, live: boolean): Reference {
  return { source, keys: [key], requiredKeys: [key], optional: false, live, route };
}

/** Keys of the env Secret that a field of the spec overrides, or that are there to be files. */
function unreadVariables(env: SourceId, { cookie, files }: Origins): string[] {
  return [
    ...(cookie ? [COOKIE_SECRET_VARIABLE] : []),
    ...(files.some(({ field }) => field === 'clientSecret') ? [CLIENT_SECRET_VARIABLE] : []),
    ...files.filter(({ source }) => sameSource(source, env)).map(({ key }) => key),
  ];
}

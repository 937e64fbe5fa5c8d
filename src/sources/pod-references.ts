import type {
  Container,
  EnvFromSource,
  EnvVar,
  KeyToPath,
  PodSpec,
  Volume,
  VolumeMount,
} from 'kubernetes-types/core/v1.js';
import type { Reference, SourceId, SourceKind } from './reference.ts';

/**
 * Every way in which a pod's processes get content from a source, exact to the key. Pull secrets and storage
 * credentials are the kubelet's, not the process's, and a volume that nothing mounts reaches nobody.
 */
export function podReferences(spec: PodSpec | undefined, namespace: string): Reference[] {
  const ofContainer = (container: Container, keepsRunning: boolean): Reference[] => {
    const user = {
      container: container.name,
      label: `${keepsRunning ? '' : 'init '}container ${container.name}`,
      namespace,
      keepsRunning,
    };
    return [
      ...envReferences(container.env ?? [], user),
      ...envFromReferences(container.envFrom ?? [], container.env ?? [], user),
      ...(container.volumeMounts ?? []).flatMap((mount) => mountReferences(mount, spec?.volumes ?? [], user)),
    ];
  };
  return [
    ...(spec?.initContainers ?? []).flatMap((container) =>
      ofContainer(container, container.restartPolicy === 'Always'),
    ),
    ...(spec?.containers ?? []).flatMap((container) => ofContainer(container, true)),
  ];
}

/** The SecretProviderClasses that its containers mount. The driver's name can be changed, so the attribute alone tells. */
export function classReferences(spec: PodSpec | undefined, namespace: string): Reference[] {
  const asSecret = ({ name, csi }: Volume): Volume => ({
    name,
    secret: { secretName: csi?.volumeAttributes?.secretProviderClass },
  });
  const volumes = spec?.volumes?.filter(({ csi }) => csi).map(asSecret) ?? [];
  if (!spec || volumes.length === 0) return [];
  const mountsOnly = ({ env, envFrom, ...container }: Container): Container => container;
  // It reaches a container as a Secret's volume does, but which object a file comes from is the provider's affair.
  const mounted = {
    containers: spec.containers.map(mountsOnly),
    initContainers: spec.initContainers?.map(mountsOnly),
    volumes,
  };
  return podReferences(mounted, namespace).map(({ source, keys, ...reference }) => ({
    ...reference,
    source: { ...source, kind: 'SecretProviderClass' },
    optional: true,
  }));
}

/** The names of the mounted volumes with a pod certificate or a trust bundle, which rotate with no source changing. */
export function certificateVolumes(spec: PodSpec | undefined): string[] {
  const isMounted = (name: string): boolean =>
    [...(spec?.containers ?? []), ...(spec?.initContainers ?? [])].some(({ volumeMounts }) =>
      volumeMounts?.some((mount) => mount.name === name),
    );
  return (spec?.volumes ?? [])
    .filter(({ projected }) => projected?.sources?.some((each) => 'podCertificate' in each || each.clusterTrustBundle))
    .map(({ name }) => name)
    .filter(isMounted);
}

interface User {
  container: string;
  label: string;
  namespace: string;
  keepsRunning: boolean;
}

function envReferences(env: readonly EnvVar[], { container, label, namespace }: User): Reference[] {
  const route = `env of ${label}`;
  return env.flatMap(({ valueFrom }) => {
    const selector = valueFrom?.configMapKeyRef ?? valueFrom?.secretKeyRef;
    if (!selector?.name) return [];
    const source: SourceId = {
      kind: valueFrom?.configMapKeyRef ? 'ConfigMap' : 'Secret',
      namespace,
      name: selector.name,
    };
    const keys = [selector.key];
    return { source, keys, requiredKeys: keys, optional: selector.optional === true, live: false, route, container };
  });
}

function envFromReferences(
  envFrom: readonly EnvFromSource[],
  env: readonly EnvVar[],
  { container, label, namespace }: User,
): Reference[] {
  const entries = envFrom.flatMap(({ configMapRef, secretRef, prefix = '' }) => {
    const selector = configMapRef ?? secretRef;
    if (!selector?.name) return [];
    const source: SourceId = { kind: configMapRef ? 'ConfigMap' : 'Secret', namespace, name: selector.name };
    return { source, prefix, optional: selector.optional === true };
  });
  const hidden = variablesHiddenBy(env);
  return entries.map(({ source, prefix, optional }, position) => {
    const except = hidden
      .filter((variable) => variable.startsWith(prefix))
      .map((variable) => variable.slice(prefix.length));
    const by = entries.slice(position + 1);
    return {
      source,
      optional,
      live: false,
      route: `envFrom of ${label}`,
      container,
      except: except.length > 0 ? except : undefined,
      overridden: by.length > 0 ? { prefix, by } : undefined,
    };
  });
}

/** `env` wins over `envFrom`, unless its own source may be absent, or a value builds on the variable: `$(PATH):/x`. */
function variablesHiddenBy(env: readonly EnvVar[]): string[] {
  const values = env.map(({ value }) => value).join('\n');
  return env
    .filter(
      ({ valueFrom }) => !Object.values(valueFrom ?? {}).some((from: { optional?: boolean } | null) => from?.optional),
    )
    .map(({ name }) => name)
    .filter((name) => !values.includes(`$(${name})`));
}

interface Projection {
  kind: SourceKind;
  name?: string | undefined;
  items?: KeyToPath[] | undefined;
  optional?: boolean | undefined;
}

function projectionsOf({ configMap, secret, projected }: Volume): Projection[] {
  if (configMap) return [{ ...configMap, kind: 'ConfigMap' }];
  if (secret) return [{ ...secret, name: secret.secretName, kind: 'Secret' }];
  return (projected?.sources ?? []).flatMap((source): Projection[] => {
    if (source.configMap) return [{ ...source.configMap, kind: 'ConfigMap' }];
    return source.secret ? [{ ...source.secret, kind: 'Secret' }] : [];
  });
}

function mountReferences(
  mount: VolumeMount,
  volumes: readonly Volume[],
  { container, label, namespace, keepsRunning }: User,
): Reference[] {
  const volume = volumes.find(({ name }) => name === mount.name);
  const pinned = mount.subPath ? 'subPath of ' : mount.subPathExpr ? 'subPathExpr of ' : '';
  return (volume ? projectionsOf(volume) : []).flatMap(({ kind, name, items, optional }) => {
    if (!name) return [];
    const listed = items?.length ? items : undefined;
    return {
      source: { kind, namespace, name },
      keys: keysUnder(mount.subPath ?? '', listed),
      requiredKeys: listed?.map(({ key }) => key),
      optional: optional === true,
      live: keepsRunning && !pinned,
      route: `${pinned}volume ${mount.name} in ${label}`,
      container,
    };
  });
}

/** The keys whose files lie at or under a path of the volume. Undefined: all of them. */
function keysUnder(subPath: string, items: readonly KeyToPath[] | undefined): string[] | undefined {
  // The kubelet keeps the real files in `..data`, and people do mount through it.
  const segments = (path: string): string[] =>
    path.split('/').filter((segment) => !['', '.', '..data'].includes(segment));
  const wanted = segments(subPath);
  if (!items) return wanted.length > 0 ? wanted.slice(0, 1) : undefined;
  return items
    .filter(({ path }) => wanted.every((segment, depth) => segments(path)[depth] === segment))
    .map(({ key }) => key);
}

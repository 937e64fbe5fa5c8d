// The app that the model's pods run: its manifests, what it reads, and what it makes of that.
import type { Store } from './cluster/store.ts';

/** `files` and `secret` are mounted whole. Of `env`, the app reads `one`, and `two` only once it has that variable. */
export const SOURCES = ['files', 'env', 'secret'] as const;
export const KEYS = SOURCES.flatMap((source) => [`${source}.one`, `${source}.two`]);

/** Values by keys like `files.one`. The first part is the source's place in the spec, whatever its name is. */
export type Content = Record<string, string>;

export const RELOAD_URL = 'http://:8080/reload';

export function sourceManifest(source: string, data: Record<string, string>, name = source) {
  const kind = source === 'secret' ? 'Secret' : 'ConfigMap';
  const entries = Object.entries(data).map(([key, value]) => [key, kind === 'Secret' ? btoa(value) : value]);
  return { apiVersion: 'v1', kind, metadata: { name }, data: Object.fromEntries(entries) };
}

export function envVar(key: string, name = 'env') {
  return { name: `ENV_${key.toUpperCase()}`, valueFrom: { configMapKeyRef: { name, key } } };
}

export interface WorkloadOptions {
  name?: string;
  kind?: 'Deployment' | 'Recreate' | 'StatefulSet' | 'OnDelete' | 'Job';
  replicas?: number;
  revisionHistoryLimit?: number;
  minReadySeconds?: number;
  /** knockon's annotations, without their prefix. */
  policy?: Record<string, string>;
}

export function workloadManifest(options: WorkloadOptions) {
  const { name = 'web', kind = 'Deployment', replicas = 2, revisionHistoryLimit = 10, policy = {} } = options;
  const annotations = Object.entries({ 'on-change': 'restart', ...policy }).map(([key, value]) => [
    `knockon.dev/${key}`,
    value,
  ]);
  const metadata = { name, annotations: Object.fromEntries(annotations) };
  const app = {
    name: 'app',
    image: 'app:1',
    env: [envVar('one')],
    ports: [{ containerPort: 8080 }],
    readinessProbe: { tcpSocket: { port: 8080 } },
    volumeMounts: ['files', 'secret'].map((volume) => ({ name: volume, mountPath: `/etc/${volume}` })),
  };
  const template = {
    metadata: { labels: { app: name } },
    spec: {
      serviceAccountName: 'default',
      restartPolicy: kind === 'Job' ? 'Never' : 'Always',
      containers: kind === 'Job' ? [app] : [app, { name: 'sidecar', image: 'sidecar:1' }],
      volumes: [
        { name: 'files', configMap: { name: 'files' } },
        { name: 'secret', secret: { secretName: 'secret' } },
      ],
    },
  };
  if (kind === 'Job') return { apiVersion: 'batch/v1', kind, metadata, spec: { backoffLimit: 0, template } };
  const { minReadySeconds } = options;
  const spec = { replicas, revisionHistoryLimit, minReadySeconds, selector: { matchLabels: { app: name } }, template };
  if (kind === 'StatefulSet' || kind === 'OnDelete') {
    const updateStrategy =
      kind === 'OnDelete' ? { type: kind } : { type: 'RollingUpdate', rollingUpdate: { partition: 0 } };
    return { apiVersion: 'apps/v1', kind: 'StatefulSet', metadata, spec: { ...spec, updateStrategy } };
  }
  const strategy = { type: kind === 'Recreate' ? kind : 'RollingUpdate' };
  return {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata,
    spec: { ...spec, strategy, progressDeadlineSeconds: 600 },
  };
}

/** The objects that a pod spec names, each with its place in the spec. Without a `key`, the whole of it is mounted. */
export function referencesIn(spec): { source: string; plural: string; name: string; key?: string }[] {
  const mounted = spec.volumes.map(({ name: source, configMap, secret }) =>
    secret
      ? { source, plural: 'secrets', name: secret.secretName }
      : { source, plural: 'configmaps', name: configMap.name },
  );
  const inEnv = spec.containers[0].env.map(({ valueFrom }) => ({
    source: 'env',
    plural: 'configmaps',
    ...valueFrom.configMapKeyRef,
  }));
  return [...mounted, ...inEnv];
}

/** What a container with this spec would find now. `missing` has the sources that would keep it from starting. */
export function read(store: Store, spec): { content: Content; missing: string[] } {
  const [content, missing] = [{}, []];
  for (const { source, plural, name, key } of referencesIn(spec)) {
    const object = store.get(plural, name);
    const data = object?.data ?? {};
    if (!object || (key && !(key in data))) missing.push(source);
    else
      for (const each of key ? [key] : Object.keys(data))
        content[`${source}.${each}`] = plural === 'secrets' ? atob(data[each]) : data[each];
  }
  return { content, missing };
}

/**
 * How the app fails on this content, if it does, and which key is at fault. It crashes on `bad`, runs but is never
 * ready on `unready`, and is evicted by its node on `leaky`. An image whose tag ends in `-next` needs `next` in
 * `files.one`, on which older images crash. Every image works on `fixed`.
 */
export function faultOf(spec, content: Content): { how: 'crashes' | 'unready' | 'leaks'; key: string } | undefined {
  const isNext = spec.containers[0].image.endsWith('-next');
  if (content['files.one'] !== 'fixed' && isNext !== (content['files.one'] === 'next'))
    return { how: 'crashes', key: 'files.one' };
  for (const [value, how] of [
    ['bad', 'crashes'],
    ['leaky', 'leaks'],
    ['unready', 'unready'],
  ] as const) {
    const key = Object.keys(content).find((each) => content[each] === value);
    if (key) return { how, key };
  }
  return undefined;
}

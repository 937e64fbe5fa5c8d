// What users, and bad luck, can do. A history is a list of these.
import { envVar, referencesIn, sourceManifest } from './app.ts';
import { undoDeployment } from './cluster/deployments.ts';
import { undoStatefulSet } from './cluster/stateful-sets.ts';
import type { Simulation } from './simulation.ts';
import { timestamp } from './virtual-clock.ts';
import type { Workload } from './workload.ts';

export interface Action {
  do: keyof typeof ACTIONS;
  /** The name of the workload. The default is the first. */
  to?: string;
  /** How many milliseconds pass before the next action. Without it, things are left to settle. */
  then?: number;
  [detail: string]: unknown;
}

type Scene = Pick<Simulation, 'cluster' | 'operator'> & { workload: Workload };

/** The source that has this place in the workload's template. */
function sourceOf({ cluster, workload }: Scene, source: string) {
  const { plural, name } = referencesIn(workload.template.spec).find((each) => each.source === source) ?? {
    plural: 'secrets',
    name: source,
  };
  return { name, object: cluster.store.get(plural, name) };
}

/** A source that was deleted is made again. */
function edit(scene: Scene, { key, value }, by = 'kubectl-edit'): void {
  const [source, field] = key.split('.');
  const { name, object } = sourceOf(scene, source);
  const manifest = sourceManifest(
    object?.kind === 'Secret' ? 'secret' : source,
    { one: 'a', two: 'a', [field]: value },
    name,
  );
  if (object) scene.cluster.store.update(object, ({ data }) => (data[field] = manifest.data[field]), by);
  else scene.cluster.store.create(manifest, by);
}

function change({ cluster, workload }: Scene, how: (object) => void, by = 'kubectl-edit'): void {
  cluster.store.update(workload.object, how, by);
}

/** One `helm upgrade`: the source first if there is a `key`, and then the template. */
function release(scene: Scene, { key, value }, how: (template, serial: number) => void): void {
  if (key) edit(scene, { key, value }, 'helm');
  change(scene, ({ spec }) => how(spec.template, scene.cluster.store.changes.length), 'helm');
}

function podOf({ workload: { pods } }: Scene, index = 0) {
  return pods.toSorted((a, b) => a.name.localeCompare(b.name, 'en', { numeric: true })).at(index % pods.length);
}

/** Makes the workload again from its manifest, with the record that it had if that is a backup. */
function recreate(
  { cluster: { store } }: Scene,
  { apiVersion, kind, metadata: { name, annotations }, spec },
  by: string,
): void {
  store.create({ apiVersion, kind, metadata: { name, annotations }, spec }, by);
}

export const ACTIONS = {
  wait: () => undefined,

  edit: (scene, action) => edit(scene, action),
  deleteSource(scene, { source }) {
    const { object } = sourceOf(scene, source);
    if (object) scene.cluster.store.delete(object, 'kubectl');
  },
  urgent(scene, { source }) {
    const { object } = sourceOf(scene, source);
    const annotate = ({ metadata }) => (metadata.annotations = { 'knockon.dev/urgent': 'true' });
    if (object) scene.cluster.store.update(object, annotate, 'kubectl-annotate');
  },

  /** `knockon resume --source`. */
  resume(scene, { source }) {
    const annotations = { 'knockon.dev/resume': timestamp(scene.cluster.clock.now) };
    scene.cluster.store.update(
      sourceOf(scene, source).object,
      ({ metadata }) => (metadata.annotations = annotations),
      'kubectl-annotate',
    );
  },
  /** `knockon deliver` and `knockon rollback`, as the docs say to do them with kubectl. */
  request(scene, { verb }) {
    const { pending, delivery } = JSON.parse(scene.workload.record ?? '{}');
    const version = (verb === 'deliver' ? pending?.version : undefined) ?? delivery?.id;
    const value = `${version} ${timestamp(scene.cluster.clock.now + 600_000)}`;
    change(scene, ({ metadata }) => (metadata.annotations[`knockon.dev/${verb}`] = value), 'kubectl-annotate');
  },

  /** With `next`, the image needs newer config. */
  newImage: (scene, action) =>
    release(
      scene,
      action,
      ({ spec }, serial) => (spec.containers[0].image = `app:${serial}${action.next ? '-next' : ''}`),
    ),
  newEnvVar: (scene, action) => release(scene, action, ({ spec }) => (spec.containers[0].env[1] = envVar('two'))),
  checksum: (scene, action) =>
    release(
      scene,
      action,
      ({ metadata }, serial) => (metadata.annotations = { ...metadata.annotations, 'checksum/config': `${serial}` }),
    ),
  /** As kustomize does it: `files` gets a new name with its new content, and the old one stays. */
  rename(scene, { value }) {
    const { store } = scene.cluster;
    const data = { two: 'a', ...sourceOf(scene, 'files').object?.data, one: value };
    const { metadata } = store.create(sourceManifest('files', data, `files-${store.changes.length}`), 'kustomize');
    change(scene, ({ spec }) => (spec.template.spec.volumes[0].configMap.name = metadata.name), 'kustomize');
  },
  undo: ({ cluster, workload }) =>
    (workload.kind === 'Deployment' ? undoDeployment : undoStatefulSet)(cluster.store, workload.object),
  /** An undefined value removes the annotation. */
  policy: (scene, { set }) =>
    change(
      scene,
      ({ metadata }) => {
        for (const [name, value] of Object.entries(set)) metadata.annotations[`knockon.dev/${name}`] = value;
      },
      'kubectl-annotate',
    ),

  scale: (scene, { replicas }) => change(scene, ({ spec }) => (spec.replicas = replicas)),
  /** Pauses a Deployment, or keeps a StatefulSet's rollout to a canary, its last pod. Off also ends OnDelete. */
  holdRollout: (scene, { on }) =>
    change(scene, ({ kind, spec }) => {
      if (kind === 'Deployment') spec.paused = on || undefined;
      else
        spec.updateStrategy = {
          type: 'RollingUpdate',
          rollingUpdate: { partition: on ? Math.max(1, spec.replicas - 1) : 0 },
        };
    }),
  /** The workload is deleted with its pods, and made again from a backup. */
  async restore(scene) {
    const { cluster, workload } = scene;
    const backup = workload.object;
    cluster.store.delete(backup, 'kubectl');
    await cluster.clock.pass(2000);
    recreate(scene, backup, 'velero');
  },
  /** `kubectl delete --cascade=orphan`, and then the manifest is applied again. `meanwhile` is an edit in between. */
  async orphan(scene, { meanwhile }) {
    const {
      cluster: { store, clock },
      workload,
    } = scene;
    const { object } = workload;
    const { 'knockon.dev/record': record, ...annotations } = object.metadata.annotations;
    const isOwner = ({ uid }) => uid === object.metadata.uid;
    const disown = ({ metadata }) => {
      const others = metadata.ownerReferences.filter((owner) => !isOwner(owner));
      metadata.ownerReferences = others.length > 0 ? others : undefined;
    };
    for (const each of ['pods', 'replicasets', 'controllerrevisions', 'configmaps', 'secrets'].flatMap((plural) =>
      store.list(plural),
    ))
      if (each.metadata.ownerReferences?.some(isOwner)) store.update(each, disown, 'garbage-collector');
    if (meanwhile) edit(scene, meanwhile);
    store.delete(object, 'kubectl');
    await clock.pass(5000);
    recreate(scene, { ...object, metadata: { ...object.metadata, annotations } }, 'kubectl-client-side-apply');
  },

  deletePod(scene, { pod }) {
    if (podOf(scene, pod)) scene.cluster.store.delete(podOf(scene, pod).object, 'kubectl');
  },
  restartContainer: (scene, { pod }) => podOf(scene, pod)?.killApp(),
  /** As when a database is down: the app runs, and fails its probe, whatever its config. */
  outage: ({ workload }) => workload.pods.forEach((pod) => pod.failProbe()),
  flaky: ({ cluster }, { how }) => (cluster.kubelet.flakiness = how),

  /** `room` is how many more ConfigMaps there may be. Without it, the quota goes. */
  quota: ({ cluster: { api } }, { room = Infinity }) => (api.quota = api.configMapCount + room),
  missWebhook: ({ cluster }, { on }) => (cluster.admission.missesWebhook = on),
  refuseRestarts: ({ cluster }, { on }) => (cluster.api.refuses.restarts = on),
  refuseWrites: ({ cluster }, { on }) => (cluster.api.refuses.writes = on),

  /** `knockon pause` and `knockon resume`. */
  pause({ cluster: { store } }, { on }) {
    const pause = store.get('configmaps', 'knockon-pause', 'knockon');
    store.update(pause, (object) => (object.data = on ? { all: '2025-01-06T09:00:00Z' } : undefined), 'kubectl');
  },
  kill: ({ operator }) => operator.kill(),
  killAfterWrites: ({ operator }, { writes }) => (operator.writesToLive = writes),
  down: ({ operator }, { on }) => operator.keepDown(on),
} satisfies Record<string, (scene: Scene, action) => unknown>;

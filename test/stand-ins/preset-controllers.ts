// The controllers of the kinds that `--workload-kinds` has presets for.
import { defineResource, deployments, pods, statefulSets } from '../../src/kube/resources.ts';
import type { TestCluster } from '../support/cluster.ts';
import { hashOf, keepPods, ownerOf, playController } from './controllers.ts';

export const deploymentConfigs = defineResource('apps.openshift.io/v1', 'DeploymentConfig', 'deploymentconfigs');
export const cloneSets = defineResource('apps.kruise.io/v1beta1', 'CloneSet', 'clonesets');
export const kruiseSets = defineResource('apps.kruise.io/v1beta1', 'StatefulSet', 'statefulsets');
export const knativeServices = defineResource('serving.knative.dev/v1', 'Service', 'services');
export const leaderWorkerSets = defineResource('leaderworkerset.x-k8s.io/v1', 'LeaderWorkerSet', 'leaderworkersets');
export const cnpgClusters = defineResource('postgresql.cnpg.io/v1', 'Cluster', 'clusters');
const replicationControllers = defineResource('v1', 'ReplicationController', 'replicationcontrollers');

export function playPresetControllers(cluster: TestCluster): void {
  const { client } = cluster;
  const applyChild = (resource, parent, metadata, spec) =>
    client.apply(resource, {
      apiVersion: resource.apiVersion,
      kind: resource.kind,
      metadata: { namespace: parent.metadata.namespace, ownerReferences: [ownerOf(parent)], ...metadata },
      spec,
    });
  const labelled = ({ metadata, spec }, labels) => ({ metadata: { annotations: metadata?.annotations, labels }, spec });

  /** One child for each revision. The older ones go once the newest is ready. */
  async function keepRevisions(resource, parent, { name, labels, annotations = undefined }, spec) {
    const { status } = await applyChild(resource, parent, { name, labels, annotations }, spec);
    const isReady = status.readyReplicas === spec.replicas;
    const all = await client.list(resource, { namespace: parent.metadata.namespace, labels: { matchLabels: labels } });
    const older = all.filter(({ metadata }) => metadata.name !== name);
    if (isReady) for (const { metadata } of older) await client.delete(resource, metadata);
    return { isReady, hasOlder: older.length > 0, ready: status.readyReplicas ?? 0 };
  }

  for (const resource of [cloneSets, kruiseSets])
    playController(cluster, resource, async (set) => {
      const { template, selector, replicas: size, updateStrategy } = set.spec;
      const inPlace = updateStrategy?.rollingUpdate?.podUpdatePolicy?.startsWith('InPlace');
      const options = { template, labels: selector.matchLabels, size, revision: hashOf(template), inPlace };
      const { counts, updatedReady } = await keepPods(cluster, set, options);
      const status = { ...counts, availableReplicas: counts.readyReplicas, updatedReadyReplicas: updatedReady };
      const ofKind = resource === cloneSets ? { expectedUpdatedReplicas: size } : { currentReplicas: size };
      return { ...status, ...ofKind, observedGeneration: set.metadata.generation };
    });

  playController(cluster, cnpgClusters, async (database) => {
    const restartedAt = database.metadata.annotations['kubectl.kubernetes.io/restartedAt'];
    const { instances: size, envFrom } = database.spec;
    const template = { spec: { containers: [{ name: 'postgres', image: 'postgres', envFrom }] } };
    const labels = { 'cnpg.io/cluster': database.metadata.name, 'cnpg.io/podRole': 'instance' };
    const { counts, isDone } = await keepPods(cluster, database, {
      template,
      labels,
      size,
      revision: hashOf(restartedAt),
    });
    return { readyInstances: counts.readyReplicas, phase: isDone ? 'Cluster in healthy state' : 'Upgrading cluster' };
  });

  playController(cluster, deploymentConfigs, async (config) => {
    const { template, selector, replicas, triggers = [{ type: 'ConfigChange' }] } = config.spec;
    const rolls = triggers.some(({ type }) => type === 'ConfigChange');
    const name = `${config.metadata.name}-${rolls ? hashOf(template) : 1}`;
    const labels = { ...selector, deployment: name };
    const spec = { replicas, selector: labels, template: labelled(template, labels) };
    const { isReady, hasOlder, ready } = await keepRevisions(
      replicationControllers,
      config,
      { name, labels: selector },
      spec,
    );
    const reason = isReady && !hasOlder ? 'NewReplicationControllerAvailable' : 'ReplicationControllerUpdated';
    return {
      observedGeneration: config.metadata.generation,
      replicas,
      updatedReplicas: ready,
      readyReplicas: ready,
      conditions: [{ type: 'Progressing', status: 'True', reason }],
    };
  });

  playController(cluster, knativeServices, async (service) => {
    const { template } = service.spec;
    const name = `${service.metadata.name}-${hashOf(template)}`;
    const labels = { 'serving.knative.dev/service': service.metadata.name };
    const matchLabels = { ...labels, app: service.metadata.name, 'serving.knative.dev/revision': name };
    const spec = { replicas: 1, selector: { matchLabels }, template: labelled(template, matchLabels) };
    const child = { name, labels, annotations: template.metadata?.annotations };
    const { isReady } = await keepRevisions(deployments, service, child, spec);
    const conditions = [{ type: 'Ready', status: isReady ? 'True' : 'Unknown' }];
    return { observedGeneration: service.metadata.generation, conditions };
  });

  /** When a container restarts, its whole group is made again. So no pod stays in CrashLoopBackOff. */
  async function recreateGroups({ metadata: { namespace } }, matchLabels) {
    const all = await client.list(pods, { namespace, labels: { matchLabels } });
    const groupOf = ({ metadata }) => metadata.name.split('-').at(-1);
    const failed = all.filter(({ status }) => status.containerStatuses?.some(({ restartCount }) => restartCount > 0));
    for (const pod of all) if (failed.map(groupOf).includes(groupOf(pod))) await client.delete(pods, pod.metadata);
  }

  // Groups of one leader and one worker. The set's own annotations, its record among them, go onto the leaders' StatefulSet.
  playController(cluster, leaderWorkerSets, async (set) => {
    const { leaderWorkerTemplate, replicas } = set.spec;
    const { name, annotations } = set.metadata;
    const labels = { 'leaderworkerset.sigs.k8s.io/name': name };
    const statuses = [];
    for (const role of ['leader', 'worker']) {
      const matchLabels = { ...labels, app: name, role };
      const template = labelled(leaderWorkerTemplate[`${role}Template`], {
        ...matchLabels,
        revision: hashOf(leaderWorkerTemplate),
      });
      const metadata = { name: `${name}-${role}`, labels, annotations: role === 'leader' ? annotations : undefined };
      const child = await applyChild(statefulSets, set, metadata, { replicas, selector: { matchLabels }, template });
      statuses.push(child.status.observedGeneration === child.metadata.generation ? child.status : {});
    }
    if (leaderWorkerTemplate.restartPolicy === 'RecreateGroupOnPodRestart') await recreateGroups(set, labels);
    const least = (field) => Math.min(...statuses.map((status) => status[field] ?? 0));
    return {
      observedGeneration: set.metadata.generation,
      replicas,
      updatedReplicas: least('updatedReplicas'),
      readyReplicas: least('readyReplicas'),
    };
  });
}

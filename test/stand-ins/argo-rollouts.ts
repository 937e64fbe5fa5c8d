// Plays the controller of Argo Rollouts, after what version 1.9.1 was seen to do. It knows canary steps of weights,
// pauses without end and experiments, and blue-green with promotion by hand. It has no traffic routers and no analysis.
import { isPodReady } from '../../src/delivery/pods.ts';
import { formatTime } from '../../src/kube/objects.ts';
import { defineResource, deployments, pods, replicaSets } from '../../src/kube/resources.ts';
import type { TestCluster } from '../support/cluster.ts';
import { hashOf, keepSyncing, ownerOf, standInCrd } from './controllers.ts';

export const rollouts = defineResource('argoproj.io/v1alpha1', 'Rollout', 'rollouts');
export const experiments = defineResource('argoproj.io/v1alpha1', 'Experiment', 'experiments');

export const WORKLOAD_GENERATION = 'rollout.argoproj.io/workload-generation';
const REVISION = 'rollout.argoproj.io/revision';
const HASH = 'rollouts-pod-template-hash';

const hashIn = ({ metadata }) => metadata.labels[HASH];
const revisionOf = ({ metadata }) => Number(metadata.annotations?.[REVISION] ?? 0);
const readyIn = (set) => set?.status?.readyReplicas ?? 0;
const total = (sets, count) => sets.reduce((sum, set) => sum + (count(set) ?? 0), 0);

/** Rollout's own CRD must be applied first. */
export async function playArgoRollouts(cluster: TestCluster): Promise<void> {
  await cluster.apply(standInCrd(experiments));
  const client = cluster.client.with({ fieldManager: 'rollouts-controller' });
  keepSyncing(cluster, async () => {
    const all = await client.list(rollouts);
    const results = await Promise.allSettled(
      all.map((each) => sync(client, { ...each, apiVersion: rollouts.apiVersion, kind: rollouts.kind })),
    );
    for (const result of results) if (result.status === 'rejected') throw result.reason;
  });
}

/** What `kubectl argo rollouts` sends. */
export const argoCommands = {
  promote: { status: { pauseConditions: null } },
  abort: { status: { abort: true } },
};

async function sync(client, rollout): Promise<void> {
  const { metadata, spec } = rollout;
  const { namespace, resourceVersion } = metadata;
  const borrowed = spec.workloadRef && (await client.get(deployments, { namespace, name: spec.workloadRef.name }));
  const ownWrite = writeOfItsOwn(rollout, borrowed);
  if (ownWrite)
    return client.patch(rollouts, metadata, { ...ownWrite, metadata: { ...ownWrite.metadata, resourceVersion } });

  const { template, selector } = (borrowed ?? rollout).spec;
  const sets = (await client.list(replicaSets, { namespace })).filter(
    (set) => set.metadata.ownerReferences?.[0].uid === metadata.uid,
  );
  const hash = hashOf(template);
  const newest = sets.find((set) => hashIn(set) === hash);
  const revision = Math.max(0, ...sets.filter((set) => set !== newest).map(revisionOf)) + 1;
  const annotations = { [REVISION]: String(revision) };
  if (!newest)
    return createReplicaSet(client, rollout, `${metadata.name}-${hash}`, { template, selector, hash, annotations });

  const stable = sets.find((set) => hashIn(set) === rollout.status?.stableRS) ?? newest;
  const { status, sizes, experiment } = plan(rollout, newest, stable);
  const counts = {
    replicas: total(sets, ({ status }) => status.replicas),
    updatedReplicas: newest.status.replicas,
    readyReplicas: total(sets, readyIn),
    availableReplicas: total(sets, readyIn),
  };
  const seen = {
    observedGeneration: String(metadata.generation),
    workloadObservedGeneration: borrowed && String(borrowed.metadata.generation),
  };
  const all = { ...status, ...counts, ...seen, currentPodHash: hash };
  if (Object.entries(all).some(([name, value]) => hashOf([value ?? null]) !== hashOf([rollout.status?.[name] ?? null])))
    await client.patch(rollouts, metadata, { metadata: { resourceVersion }, status: all }, { subresource: 'status' });

  if (revisionOf(newest) < revision) await client.patch(replicaSets, newest.metadata, { metadata: { annotations } });
  for (const set of sets) {
    const replicas = sizes.get(set) ?? 0;
    if (set.spec.replicas !== replicas) await client.patch(replicaSets, set.metadata, { spec: { replicas } });
  }
  await keepExperiment(
    client,
    rollout,
    experiment && `${metadata.name}-${hash}-${revision}-${status.currentStepIndex}`,
    experiment,
    { stable, canary: newest },
  );
  if (spec.restartAt) await restartPods(client, rollout, selector);
}

/**
 * It annotates a Rollout as soon as the Deployment whose template it borrows has changed. A Rollout's own template it
 * writes back with empty `resources`, so it is the last manager of that template, whoever edited it.
 */
function writeOfItsOwn({ metadata, spec }, borrowed) {
  if (borrowed) {
    const generation = String(borrowed.metadata.generation);
    return (
      metadata.annotations?.[WORKLOAD_GENERATION] !== generation && {
        metadata: { annotations: { [WORKLOAD_GENERATION]: generation } },
      }
    );
  }
  const { containers } = spec.template.spec;
  const written = containers.map((container) => ({ resources: {}, ...container }));
  return containers.some(({ resources }) => !resources) && { spec: { template: { spec: { containers: written } } } };
}

/** The next status, and how many pods each ReplicaSet is to have. */
function plan({ spec, status: before = {} }, newest, stable) {
  const { replicas, strategy, rollbackWindow } = spec;
  const steps = strategy.blueGreen ? [{ setWeight: 100 }, { pause: {} }] : (strategy.canary.steps ?? []);
  // Any template but the stable one is a new release, an earlier one too, unless the rollback window covers it.
  const isInWindow =
    rollbackWindow &&
    revisionOf(newest) < revisionOf(stable) &&
    revisionOf(stable) - revisionOf(newest) <= rollbackWindow.revisions;
  const isNewRelease = before.currentPodHash !== hashIn(newest);
  const was = isNewRelease ? { currentStepIndex: isInWindow ? steps.length : 0 } : before;
  const status = {
    stableRS: hashIn(stable),
    currentStepIndex: was.currentStepIndex,
    abort: was.abort ?? null,
    pauseConditions: null,
    controllerPause: null,
    message: null,
  };

  if (stable === newest) {
    const phase = readyIn(newest) >= replicas ? 'Healthy' : 'Progressing';
    return {
      status: { ...status, phase, abort: null, currentStepIndex: steps.length },
      sizes: new Map([[newest, replicas]]),
    };
  }
  if (status.abort)
    return {
      status: { ...status, phase: 'Degraded', message: 'RolloutAborted', currentStepIndex: 0 },
      sizes: new Map([[stable, replicas]]),
    };

  const step = steps[status.currentStepIndex];
  const weight = step
    ? (steps.slice(0, status.currentStepIndex + 1).findLast((each) => each.setWeight)?.setWeight ?? 0)
    : 100;
  const size = Math.ceil((replicas * weight) / 100);
  const sizes = new Map([
    [newest, size],
    [stable, strategy.blueGreen ? replicas : replicas - Math.min(size, readyIn(newest))],
  ]);
  const isPromoted = was.controllerPause && !was.pauseConditions;
  if (step?.pause && !isPromoted) {
    const reason = strategy.blueGreen ? 'BlueGreenPause' : 'CanaryPauseStep';
    const pauseConditions = was.pauseConditions ?? [{ reason, startTime: formatTime(Date.now()) }];
    return { status: { ...status, phase: 'Paused', message: reason, controllerPause: true, pauseConditions }, sizes };
  }
  if (step?.pause || (step?.setWeight && readyIn(newest) >= size)) status.currentStepIndex++;
  if (!step && readyIn(newest) >= replicas) status.stableRS = hashIn(newest);
  return { status: { ...status, phase: 'Progressing' }, sizes, experiment: step?.experiment };
}

function createReplicaSet(client, owner, name: string, { template, selector, hash, annotations, replicas = 0 }) {
  const labels = { ...template.metadata.labels, [HASH]: hash };
  return client.create(replicaSets, {
    apiVersion: replicaSets.apiVersion,
    kind: replicaSets.kind,
    metadata: { namespace: owner.metadata.namespace, name, labels, annotations, ownerReferences: [ownerOf(owner)] },
    spec: {
      replicas,
      selector: { matchLabels: { ...selector.matchLabels, [HASH]: hash } },
      template: { ...template, metadata: { ...template.metadata, labels } },
    },
  });
}

/** The Experiment, not the Rollout, owns the ReplicaSets of a step's templates, and gives them a hash of their own. */
async function keepExperiment(client, rollout, name: string | undefined, step, setsByRef): Promise<void> {
  const { namespace, uid } = rollout.metadata;
  const existing = (await client.list(experiments, { namespace })).filter(
    ({ metadata }) => metadata.ownerReferences[0].uid === uid,
  );
  for (const { metadata } of existing) if (metadata.name !== name) await client.delete(experiments, metadata);
  if (!name || existing.some(({ metadata }) => metadata.name === name)) return;

  const templates = step.templates.map(({ name, specRef }) => {
    const { template, selector } = setsByRef[specRef].spec;
    return { name, replicas: 1, template, selector };
  });
  const metadata = { namespace, name, ownerReferences: [ownerOf(rollout)] };
  const experiment = await client.create(experiments, {
    apiVersion: experiments.apiVersion,
    kind: experiments.kind,
    metadata,
    spec: { templates },
  });
  for (const each of templates) {
    const annotations = { 'experiment.argoproj.io/name': name, 'experiment.argoproj.io/template-name': each.name };
    await createReplicaSet(client, experiment, `${name}-${each.name}`, {
      ...each,
      hash: hashOf(each.template),
      annotations,
    });
  }
}

/** `restartAt` replaces the older pods of every revision, `maxUnavailable` at a time. The default is 25%, and at least one. */
async function restartPods(client, { metadata: { namespace }, spec }, selector): Promise<void> {
  const all = (await client.list(pods, { namespace, labels: selector })).filter(
    ({ metadata }) => !metadata.deletionTimestamp,
  );
  const atOnce = spec.strategy.canary?.maxUnavailable ?? Math.max(1, Math.floor(spec.replicas / 4));
  const room = Math.max(0, atOnce - (spec.replicas - all.filter(isPodReady).length));
  const older = all.filter(({ metadata }) => metadata.creationTimestamp < spec.restartAt);
  if (Date.parse(spec.restartAt) <= Date.now())
    for (const { metadata } of older.slice(0, room)) await client.delete(pods, metadata);
}

import { controllerOf } from '../../kube/objects.ts';
import { pods, secrets, statefulSets } from '../../kube/resources.ts';
import { readConfig } from './config-secret.ts';
import { unusedKey } from './key-plan.ts';
import { configSecretName } from './names.ts';
import type { Observed, Replica } from './observe.ts';
import { deleteOwnDevice, identityOf } from './own-device.ts';
import { readState } from './state-secret.ts';
import { owned, proxyPods } from './watches.ts';
import type { Work } from './work.ts';

/**
 * Takes the replicas from ordinal `kept` on out of the tailnet and the cluster, and returns the ordinals that are
 * gone now. Every read here is live: a cache that is behind could hide a pod, or the device that it has just made.
 */
export async function retire(work: Work, { replicas }: Observed, kept: number): Promise<number[]> {
  const leaving = replicas.filter(({ ordinal }) => ordinal >= kept);
  if (leaving.length === 0 || !(await hasScaledTo(work, kept))) return [];
  const retired: number[] = [];
  for (const replica of leaving) {
    if ((await hasStopped(work, replica)) && (await remove(work, replica))) retired.push(replica.ordinal);
  }
  return retired;
}

export async function stopAllPods(work: Work, { statefulSet }: Observed): Promise<void> {
  if (!statefulSet?.spec?.replicas || statefulSet.metadata.deletionTimestamp) return;
  const { resourceVersion } = statefulSet.metadata;
  await work.ctx.client.patch(statefulSets, statefulSet.metadata, {
    metadata: { resourceVersion },
    spec: { replicas: 0 },
  });
  work.wrote = true;
}

/** Until its controller has seen the new size, a StatefulSet may still make the pod. */
async function hasScaledTo(work: Work, size: number): Promise<boolean> {
  const set = await work.ctx.client.get(statefulSets, { namespace: work.namespace, name: work.name });
  if (!set || controllerOf(set.metadata)?.uid !== work.group.metadata.uid || set.metadata.deletionTimestamp)
    return true;
  return (set.spec?.replicas ?? 0) <= size && (set.status?.observedGeneration ?? 0) >= (set.metadata.generation ?? 0);
}

async function hasStopped(work: Work, { name }: Replica): Promise<boolean> {
  const pod = { namespace: work.namespace, name };
  if (work.ctx.view.get(proxyPods, pod)) return false;
  if (!(await work.ctx.client.get(pods, pod, { metadataOnly: true }))) return true;
  // It may have lost the label by which we watch.
  work.requeueAfter(work.runtime.settings.kubeletRefreshPeriod);
  return false;
}

async function remove(work: Work, { name, ordinal }: Replica): Promise<boolean> {
  const { group, namespace, runtime } = work;
  const [foundState, foundConfig] = [
    await work.ctx.client.get(secrets, { namespace, name }),
    await work.ctx.client.get(secrets, { namespace, name: configSecretName(work.name, ordinal) }),
  ];
  const [stateSecret, configSecret] = [foundState, foundConfig].map((secret) =>
    secret && controllerOf(secret.metadata)?.uid === group.metadata.uid ? secret : undefined,
  );
  const state = readState(stateSecret);
  // A foreground deletion, which is Argo CD's default, takes the Secrets before we come.
  const listed = group.status?.devices?.find(({ replica }) => replica === ordinal);
  const device = foundState && !stateSecret ? undefined : (identityOf(state) ?? listed);
  const key = unusedKey(readConfig(configSecret).key, state, runtime.clock.now());

  const deleted =
    device && (await work.ask(`delete the device of ${name}`, (api) => deleteOwnDevice(work, api, name, device)));
  if (device && !deleted) return false;
  if (
    key &&
    !(await work.ask(`revoke the auth key of ${name}`, (api) => api.revokeKey({ id: key.id, key: key.value })))
  )
    return false;
  await work.delete(owned.secrets, configSecret);
  await work.delete(owned.secrets, stateSecret);
  if (deleted?.result) runtime.events.normal(work.subject, 'DeviceDeleted', `${name} has left the tailnet`);
  return true;
}

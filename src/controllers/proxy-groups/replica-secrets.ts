import { type JsonObject, sameJson } from '../../kube/json.ts';
import { controllerOf, type KubeObject } from '../../kube/objects.ts';
import { pods } from '../../kube/resources.ts';
import type { ChangeMark } from './change-mark.ts';
import { type AuthKey, formatConfig, readConfig } from './config-secret.ts';
import type { GroupSpec } from './group-schema.ts';
import { isUsable, KEY_LIFETIME, type KeyPlan, planKey } from './key-plan.ts';
import { configSecretName, replicaName } from './names.ts';
import { deleteOwnDevice, hasOwnDevice, identityOf } from './own-device.ts';
import { readState, type ReplicaState } from './state-secret.ts';
import { owned } from './watches.ts';
import type { Work } from './work.ts';

export interface WantedReplica {
  ordinal: number;
  settings: JsonObject;
  tags: readonly string[];
  policy: GroupSpec['onConfigChange'];
}

/** Keeps one replica's two Secrets. It can start once it has an identity or a key. */
export async function keepReplicaSecrets(
  work: Work,
  wanted: WantedReplica,
  statefulSet: KubeObject | undefined,
): Promise<{ canStart: boolean; reconfigured: boolean }> {
  const { ordinal, settings } = wanted;
  const [name, configName] = [replicaName(work.name, ordinal), configSecretName(work.name, ordinal)];
  // Its data is the pod's. We make it only so that it has an owner, and the pod needs no right to create.
  const state = readState(await work.apply(owned.secrets, name, {}, { keepForeignFields: true }));
  const before = readConfig(await work.find(owned.secrets, configName));
  if (before.key && before.key.id === work.control.unstored.get(ordinal)?.id) work.control.unstored.delete(ordinal);

  const key = await keyFor(work, wanted, before.key, state);
  const canStart = key !== undefined || state.deviceId !== undefined;
  if (!canStart && !before.settings) return { canStart, reconfigured: false };

  const differs = !sameJson(before.settings, settings);
  const hasNewKey = key !== undefined && key.id !== before.key?.id;
  const mark = differs || hasNewKey ? await markOf(work, name, statefulSet) : undefined;
  // Where nothing says what the device was given, the periodic check finds any tag too many.
  const tags = hasNewKey ? wanted.tags : (before.tags ?? wanted.tags);
  const config = {
    settings,
    key,
    tags,
    changed: mark ?? before.changed,
    reconfigured: differs ? mark : before.reconfigured,
  };
  const reconfigured = differs && mark !== undefined && mark.pods.length > 0;
  await work.apply(owned.secrets, configName, formatConfig(config), { delivers: reconfigured && wanted.policy });
  work.control.unstored.delete(ordinal);
  if (hasNewKey && key.replaces !== undefined)
    work.runtime.events.normal(work.subject, 'AuthKeyReissued', `${name} could not log in, and has a new auth key`);
  return { canStart, reconfigured };
}

async function keyFor(
  work: Work,
  wanted: WantedReplica,
  held: AuthKey | undefined,
  state: ReplicaState,
): Promise<AuthKey | undefined> {
  const now = work.runtime.clock.now();
  const plan = planKey(held, state, now);
  if (plan.action === 'drop' || (await hasRejoinedWithSameId(work, wanted, held, state))) return undefined;
  if (plan.action === 'mint') {
    const unstored = work.control.unstored.get(wanted.ordinal);
    return unstored && isUsable(unstored, now) ? unstored : ((await mint(work, wanted, plan)) ?? held);
  }
  work.requeueAfter(plan.until - now);
  return held;
}

/** A rebuilt server may give the new device the id of the old one, which the state Secret cannot tell apart. */
async function hasRejoinedWithSameId(
  work: Work,
  { ordinal }: WantedReplica,
  held: AuthKey | undefined,
  state: ReplicaState,
): Promise<boolean> {
  const device = identityOf(state);
  if (!device || device.id !== held?.replaces || state.failedKey !== undefined) return false;
  const description = `look up the device of ${replicaName(work.name, ordinal)}`;
  return (await work.ask(description, (api) => hasOwnDevice(api, device)))?.result ?? false;
}

/** What the new key replaces goes first: once that key is stored, nothing says that they are still to go. */
async function mint(
  work: Work,
  { ordinal, tags }: WantedReplica,
  { replaces, deleteDevice, revokeKey }: KeyPlan & { action: 'mint' },
): Promise<AuthKey | undefined> {
  const issuedAt = work.runtime.clock.now();
  const name = replicaName(work.name, ordinal);
  const minted = await work.ask(`make an auth key for ${name}`, async (api) => {
    if (deleteDevice) await deleteOwnDevice(work, api, name, deleteDevice);
    if (revokeKey) await api.revokeKey({ id: revokeKey.id, key: revokeKey.value });
    return api.mintKey(tags, KEY_LIFETIME);
  });
  if (!minted) return undefined;
  const key = { id: minted.result.id, value: minted.result.key, issuedAt, replaces };
  work.control.unstored.set(ordinal, key);
  return key;
}

/** Read live: a pod that the cache lacks would pass for one made after the change. */
async function markOf(work: Work, name: string, statefulSet: KubeObject | undefined): Promise<ChangeMark> {
  const pod =
    statefulSet && (await work.ctx.client.get(pods, { namespace: work.namespace, name }, { metadataOnly: true }));
  const ours = pod && controllerOf(pod.metadata)?.uid === statefulSet.metadata.uid;
  return { at: work.runtime.clock.now(), pods: ours ? [pod.metadata.uid] : [] };
}

import { FINGERPRINT } from '../../delivery/record.ts';
import { newCondition, readiness, type Readiness } from '../../engine/conditions.ts';
import { Stalled, Waiting } from '../../engine/not-ready.ts';
import type { ConditionUpdate } from '../../engine/types.ts';
import { statefulSetRollout } from '../../kube/rollout.ts';
import { listSome, nameSome } from '../../kube/wording.ts';
import { predates } from './change-mark.ts';
import { type DeviceFault, faultOf, hasOutdatedTags, tagsBeyond } from './device-faults.ts';
import { reportsAll, sameTarget } from './egress-targets.ts';
import type { Device } from './group-schema.ts';
import type { Observed, Replica } from './observe.ts';
import type { ProxyPod } from './watches.ts';

/** Tailscale 1.80. */
const RELOADS_FROM = 110;

export interface AssessInput {
  observed: Observed;
  /** How many replicas the spec wants: none, once the group is being deleted. */
  wanted: number;
  /** The devices that the status has now. */
  knownDevices: readonly Device[];
  faults?: readonly DeviceFault[] | undefined;
  /** Those of the spec, if it is valid. */
  tags?: readonly string[] | undefined;
  obstacle: Stalled | Waiting | undefined;
  /** Whether a pod is still to be nudged. */
  refreshing: boolean;
  namespace: string;
  kubeletRefreshPeriod: number;
  now: number;
}

export interface Assessment {
  verdict: Readiness;
  conditions: ConditionUpdate[];
  devices: Device[];
  /** When a version that is unknown now will have stayed so for too long. */
  dueAt: number;
}

export function assess(input: AssessInput): Assessment {
  const { observed, wanted, now } = input;
  const kept = observed.replicas.filter(({ ordinal }) => ordinal < wanted);
  const stale = kept.filter((replica) => staleFrom(replica, input) <= now);
  const dueAt = Math.min(...kept.map((replica) => staleFrom(replica, input)).filter((time) => time > now));
  const running = kept.filter((replica) => isRunning(replica) && !isDeviceMissing(replica, input)).length;
  const count = `${running} of ${wanted} replicas are running`;
  const verdict =
    input.obstacle ??
    missingVerdict(kept, input) ??
    failingVerdict(kept, input) ??
    extraTagsVerdict(kept, input) ??
    staleVerdict(stale, input) ??
    unresolvedVerdict(kept, input) ??
    progress(input, running, count, dueAt);
  const { state, reason } = verdict;
  const untagged = kept.filter((replica) => awaitsTags(replica, input)).map(({ name }) => name);
  const message = verdict.message + (untagged.length > 0 ? `; spec.tags has not reached ${nameSome(untagged)}` : '');
  const availabilityReason =
    wanted === 0 ? 'ScaledToZero' : running === wanted ? 'ProxyGroupAvailable' : 'ProxyGroupCreating';
  return {
    verdict: { state, reason, message },
    conditions: [
      ...readiness(state, reason, message),
      newCondition('ProxyGroupReady', state === 'ready', reason, message),
      newCondition('ProxyGroupAvailable', running > 0, availabilityReason, count),
    ],
    devices: observed.replicas.flatMap((replica) => deviceOf(replica, stale.includes(replica), input) ?? []),
    dueAt,
  };
}

function isRunning({ pod, state }: Replica): boolean {
  return Boolean(pod?.ready && state.deviceId && state.hostname);
}

function isDeviceMissing(replica: Replica, { faults }: AssessInput): boolean {
  return faultOf(replica, faults)?.missing ?? false;
}

function awaitsTags(replica: Replica, input: AssessInput): boolean {
  return input.tags !== undefined && hasOutdatedTags(replica, input.tags) && !isDeviceMissing(replica, input);
}

/** Tags that knockon did not give, or gave before it kept track of them. */
function extraTagsVerdict(kept: readonly Replica[], input: AssessInput): Readiness | undefined {
  const found = kept.flatMap((replica) => {
    const extra = tagsBeyond(faultOf(replica, input.faults)?.extraTags ?? [], input.tags ?? []);
    return extra.length > 0 && !awaitsTags(replica, input) ? `${replica.name} has ${nameSome(extra)}` : [];
  });
  if (found.length === 0) return undefined;
  const message = `${listSome(found)}, which spec.tags lacks; take that off on the control server, or add it to spec.tags`;
  return { state: 'stalled', reason: 'ExtraTags', message };
}

function missingVerdict(kept: readonly Replica[], input: AssessInput): Readiness | undefined {
  const names = kept.filter((replica) => isDeviceMissing(replica, input)).map(({ name }) => name);
  if (names.length === 0) return undefined;
  const objects = names.map((name) => `secret/${name}-config secret/${name} pod/${name}`).join(' ');
  const message = `the control server no longer has the device of ${names.join(', ')}; to join again as a new one, run "kubectl -n ${input.namespace} delete ${objects}"`;
  return { state: 'stalled', reason: 'DeviceMissing', message };
}

function failingVerdict(kept: readonly Replica[], { namespace }: AssessInput): Readiness | undefined {
  const failing = kept.filter(({ pod }) => pod?.failure);
  if (!failing[0]) return undefined;
  const causes = listSome(failing.map(({ name, pod }) => `pod ${name} fails (${pod?.failure})`));
  const message = `${causes}; see "kubectl -n ${namespace} describe pod ${failing[0].name}" and that container's log`;
  return { state: 'stalled', reason: 'ReplicaFailing', message };
}

function versionOf({ pod, state }: Replica): number | undefined {
  return pod && state.podUid === pod.metadata.uid.toLowerCase() ? state.capabilityVersion : undefined;
}

/** When a replica counts as running an earlier config: never, if it has the present one or is about to. */
function staleFrom(replica: Replica, { observed, kubeletRefreshPeriod }: AssessInput): number {
  const { pod, config } = replica;
  if (pod?.startedAt === undefined || !predates(pod, config.reconfigured)) return Infinity;
  const startedWithIt = pod.startedAt > config.reconfigured.at + kubeletRefreshPeriod;
  if (startedWithIt || isBeingReplaced(pod, observed)) return Infinity;
  const version = versionOf(replica);
  // A pod gives its version within moments of starting.
  if (version === undefined) return pod.startedAt + kubeletRefreshPeriod;
  return version < RELOADS_FROM ? -Infinity : Infinity;
}

/** The fingerprint tells at once; the revision, once the StatefulSet's controller has seen the template. */
function isBeingReplaced({ metadata, fingerprint }: ProxyPod, { statefulSet }: Observed): boolean {
  return (
    metadata.deletionTimestamp !== undefined ||
    fingerprint !== statefulSet?.spec?.template.metadata?.annotations?.[FINGERPRINT] ||
    metadata.labels?.['controller-revision-hash'] !== statefulSet?.status?.updateRevision
  );
}

function staleVerdict(stale: readonly Replica[], { namespace }: AssessInput): Readiness | undefined {
  if (stale.length === 0) return undefined;
  const versions = stale.map((replica) => `${replica.name} (capability version ${versionOf(replica) ?? 'unknown'})`);
  const command = `kubectl -n ${namespace} delete pod ${stale.map(({ name }) => name).join(' ')}`;
  return {
    state: 'stalled',
    reason: 'StaleConfig',
    message:
      `${versions.join(', ')} may still run the earlier config: reloading takes version ${RELOADS_FROM} (Tailscale 1.80). ` +
      `Set spec.onConfigChange to restart for the changes to come, and run "${command}" for this one; or use a newer image`,
  };
}

function unresolvedVerdict(kept: readonly Replica[], { observed, namespace }: AssessInput): Readiness | undefined {
  const unresolved = [...(observed.egress ?? [])].flatMap(([service, target]) => {
    const names = kept.flatMap(({ name, carries }) => {
      const reported = carries.get(service);
      return sameTarget(reported, target) && !reported.resolved ? name : [];
    });
    return names.length > 0
      ? { names, text: `${target.address} (Service ${service}) does not resolve on ${nameSome(names)}` }
      : [];
  });
  if (unresolved.length === 0) return undefined;
  const command = `kubectl -n ${namespace} delete pod ${[...new Set(unresolved.flatMap(({ names }) => names))].join(' ')}`;
  const message = `${listSome(unresolved.map(({ text }) => text))}; fix spec.egress, or once the tailnet has the name and its policy shows it to these replicas, run "${command}"`;
  return { state: 'stalled', reason: 'TargetUnresolved', message };
}

function progress(input: AssessInput, running: number, count: string, dueAt: number): Readiness {
  const { observed, wanted, refreshing } = input;
  const { statefulSet, replicas, egress } = observed;
  const working = (reason: string, message: string): Readiness => ({ state: 'reconciling', reason, message });
  const leaving = replicas.filter(({ ordinal }) => ordinal >= wanted);
  if (leaving.length > 0)
    return working('RemovingReplicas', `waiting for ${leaving.map(({ name }) => name).join(', ')} to stop`);
  const starting = replicas.filter((replica) => !isRunning(replica)).map(({ name }) => name);
  if (!statefulSet || running < wanted)
    return working('ProxyGroupCreating', starting.length > 0 ? `${count}; waiting for ${nameSome(starting)}` : count);
  const { phase, observedGeneration } = statefulSetRollout(statefulSet);
  if (phase !== 'done' || observedGeneration < (statefulSet.metadata.generation ?? 0))
    return working('RollingOut', 'waiting for the StatefulSet to bring every replica up to date');
  const behind = replicas.filter(({ carries }) => egress && !reportsAll(carries, egress)).map(({ name }) => name);
  if (behind.length > 0)
    return working('Refreshing', `waiting for ${nameSome(behind)} to report the present egress targets`);
  if (replicas.some((replica) => awaitsTags(replica, input)))
    return working('Refreshing', 'the devices are being tagged');
  if (refreshing) return working('Refreshing', 'the replicas are being refreshed in place');
  if (dueAt < Infinity) return working('Refreshing', 'waiting for a replica to give its version');
  return { state: 'ready', reason: 'ProxyGroupReady', message: count };
}

/** A device whose Secret went before its replica stays listed until it is deleted: nothing else has its id. */
function deviceOf(replica: Replica, stale: boolean, input: AssessInput): Device | undefined {
  const { wanted, knownDevices } = input;
  const { ordinal, state } = replica;
  if (!state.deviceId) return ordinal < wanted ? undefined : knownDevices.find((device) => device.replica === ordinal);
  return {
    replica: ordinal,
    id: state.deviceId,
    machineKey: state.machineKey,
    hostname: state.hostname,
    tailnetIPs: state.addresses,
    capabilityVersion: versionOf(replica),
    stale: stale || undefined,
    missing: isDeviceMissing(replica, input) || undefined,
    extraTags: faultOf(replica, input.faults)?.extraTags,
  };
}

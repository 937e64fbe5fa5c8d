// Carries out what `step` has decided to do to pods: the steps of a reload, or one eviction.
import type { Delivery } from '../../../delivery/workload-state/state.ts';
import type { PodEffect, ReloadStep } from '../decide/progress.ts';
import type { Observed, Pod } from '../observe/observed.ts';
import { referencesBehind } from '../../../delivery/changes.ts';
import { afterStep, type CallResult, PROGRESS } from '../../../delivery/pod-progress.ts';
import { annotatePod } from '../../../delivery/pods.ts';
import { FINGERPRINT } from '../../../delivery/record.ts';
import type { Client } from '../../../kube/client.ts';
import { hasStatus } from '../../../kube/errors.ts';
import { disruptionBudgets, pathOf, pods as podResource } from '../../../kube/resources.ts';
import { matchesSelector } from '../../../kube/selectors.ts';
import type { Runtime } from '../../controller.ts';
import { fetchCallSecrets } from './call-secrets.ts';
import { callPod, signalPod } from './call.ts';

type Tools = Pick<Runtime, 'clock' | 'guardWrite'> & { client: Client };

/** Returns what is known afterwards. */
export async function touchPods(
  effect: PodEffect,
  observed: Observed,
  tools: Tools,
): Promise<Pick<Observed, 'pods' | 'refusingBudgets'>> {
  const { pods = [] } = observed;
  if (effect.type === 'evict') {
    const refusingBudgets = await evict(tools.client, effect.pod);
    if (refusingBudgets) return { refusingBudgets };
    return { pods: pods.map((pod) => (pod === effect.pod ? { ...pod, terminating: true } : pod)) };
  }
  const { delivery, steps } = effect;
  const results = await Promise.allSettled(steps.map((step) => takeStep(step, delivery, observed, tools)));
  const advanced = results.flatMap((result) => {
    if (result.status === 'rejected') throw result.reason;
    return result.value ?? [];
  });
  return { pods: [...pods.filter((pod) => !steps.some((step) => step.pod === pod)), ...advanced] };
}

/** Returns the budgets that forbid it, or undefined if the pod is on its way out. */
async function evict(client: Client, { metadata }: Pod): Promise<Observed['refusingBudgets']> {
  const { name, namespace, uid, labels } = metadata;
  const body = {
    apiVersion: 'policy/v1',
    kind: 'Eviction',
    metadata: { name, namespace },
    deleteOptions: { preconditions: { uid } },
  };
  const path = pathOf(podResource, { name, namespace }, 'eviction');
  try {
    await client.act(`evict pod ${name}`, { method: 'POST', path, body, neverRetry: true });
    return undefined;
  } catch (error) {
    if (hasStatus(error, 404, 409)) return undefined;
    if (!hasStatus(error, 429, 500)) throw error;
    const all = await client.list(disruptionBudgets, { namespace });
    const budgets = all.filter(({ spec }) => spec?.selector && matchesSelector(spec.selector, labels));
    if (budgets.length === 0) throw error;
    return budgets;
  }
}

/** Returns the pod as it now is, or undefined if it has gone. Noting the progress on the pod is also the nudge. */
async function takeStep(
  { pod, progress, step }: ReloadStep,
  delivery: Delivery,
  observed: Observed,
  tools: Tools,
): Promise<Pod | undefined> {
  const result = step === 'call' ? await tell(pod, delivery, observed, tools) : undefined;
  const annotations = {
    [FINGERPRINT]: progress.id,
    [PROGRESS]: JSON.stringify(afterStep(progress, result, tools.clock.now())),
  };
  const metadata = await annotatePod(tools.client, pod.metadata, annotations);
  return metadata && { ...pod, metadata };
}

async function tell(
  pod: Pod,
  { causes }: Delivery,
  { policy: { mode, call = {} }, consumption }: Observed,
  tools: Tools,
): Promise<CallResult> {
  tools.guardWrite(`reload pod ${pod.metadata.name}`);
  if (mode.action === 'http') {
    const secrets = await fetchCallSecrets(tools.client, pod, call);
    if ('refused' in secrets) return secrets;
    return callPod(tools.clock, pod, { ...mode, ...secrets, serverName: call.serverName, skipVerify: call.skipVerify });
  }
  if (mode.action !== 'signal') throw new Error(`mode ${mode.action} makes no calls`);
  const references = causes.flatMap(({ source, keys }) =>
    consumption.filter(({ name }) => name === source).flatMap((consumed) => referencesBehind({ consumed, keys })),
  );
  const mounting = pod.containers.filter((name) => references.some(({ container }) => container === name));
  // A source that is declared and not mounted is taken to be the main container's.
  return signalPod(tools.client, pod, mounting.length > 0 ? mounting : pod.containers.slice(0, 1), mode.signal);
}

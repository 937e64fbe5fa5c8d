// Gathers what `step` decides on, from the operator's caches or from a command's snapshot.
import { isSettled, type WorkloadState } from '../../../delivery/workload-state/state.ts';
import { isAllowed, pauseHolding } from '../../../delivery/pause.ts';
import { hasEnded, listPods, type OwnedPod, type PodReader } from '../../../delivery/pods.ts';
import type { View } from '../../../engine/view.ts';
import type { Client } from '../../../kube/client.ts';
import { jobs, pods } from '../../../kube/resources.ts';
import { readConsumption } from '../../../sources/consumption.ts';
import { podReferences } from '../../../sources/pod-references.ts';
import { sourceName } from '../../../sources/reference.ts';
import type { SourceReader } from '../../../sources/sources.ts';
import { launchedJobName } from '../decide/rerun.ts';
import { observeClasses, type PodsForMounts } from './csi/observe-classes.ts';
import { listDescribedPods } from '../kinds/described-pods.ts';
import { groupKindOf } from '../kinds/kind.ts';
import type { Managed, Scope } from '../managed.ts';
import { referencesOf } from '../references.ts';
import type { Answers, Observed } from './observed.ts';
import type { Workload } from '../workload.ts';

export interface Surroundings extends Scope, Pick<Observed, 'now' | 'serverNow'> {
  view: View;
  /** The same cache, without subscribing. */
  peek: View;
  sources: SourceReader;
}

/** All that costs no request, beyond fetching a source that has changed. Rotations are seen only with `podsForMounts`. */
export async function observe(
  managed: Managed,
  state: WorkloadState | undefined,
  surroundings: Surroundings,
  podsForMounts?: PodsForMounts,
): Promise<Observed> {
  const { workload, holder, policy, template } = managed;
  const { view, sources, settings, now, serverNow } = surroundings;
  const { key } = sources;
  const { uid, namespace = '' } = workload.metadata;
  const references = referencesOf(managed, state, view, surroundings);
  const csi = await observeClasses(references, {
    managed,
    state,
    view,
    key,
    now: serverNow,
    listPods: podsForMounts,
  });
  const consumption = [...(await readConsumption(sources, view, references, namespace)), ...(csi?.consumption ?? [])];
  const patterns = policy.patterns.flatMap(({ kind, text }) => [kind, text]);
  // If what we remember is what they put back, we never saw the record that they replaced.
  const remembersNewer = workload.ownRecord !== undefined && workload.ownRecord !== workload.storedRecord;
  const job = launchedJobOf(workload, state, surroundings);
  return {
    now,
    serverNow,
    settings,
    key,
    kind: workload.kind,
    uid,
    namespace,
    policy,
    template,
    generation: holder.metadata.generation,
    updatedAt: workload.updatedAt,
    rollout: workload.rollout,
    run: workload.run,
    recordOverwrittenAt: remembersNewer ? undefined : workload.recordOverwrittenAt || undefined,
    consumption,
    classes: csi?.classes,
    patterns: patterns.length > 0 ? key.digest('patterns', ...patterns) : undefined,
    pausedBy: (request) => (request && isAllowed(view, uid, request) ? undefined : pauseHolding(view, namespace)),
    requests: workload.requests,
    launchedJob: job?.run && { name: job.metadata.name, phase: job.run.phase },
  };
}

/** Its pods or, for a kind that runs to completion, those of the Job that was launched for it. */
export async function listPodsOf(
  reader: PodReader,
  managed: Managed,
  state: WorkloadState | undefined,
  surroundings: Surroundings,
): Promise<OwnedPod[]> {
  const { workload, holder, template } = managed;
  const { kind, metadata, rollout } = workload;
  if (kind.described) return listDescribedPods(reader, managed, surroundings.serverNow - surroundings.now);
  if (workload.run) {
    const job = launchedJobOf(workload, state, surroundings);
    return job
      ? listPods(reader, { revisions: 'none', metadata: job.metadata, selector: job.selector, withFailed: true })
      : [];
  }
  const selector = workload.selector ?? holder.selector;
  const found = await listPods(reader, { revisions: kind.revisions, metadata, selector, template, withFailed: true });
  const isUpToDate = rollout.observedGeneration === holder.metadata.generation;
  const { podHashLabel } = kind;
  if (!podHashLabel) return found;
  return found.map((pod) => ({
    ...pod,
    current: isUpToDate && rollout.podHash !== undefined && pod.metadata.labels?.[podHashLabel] === rollout.podHash,
  }));
}

export async function listSourceUsers(client: Client, namespace = ''): Promise<NonNullable<Answers['sourceUsers']>> {
  const users = [];
  for await (const { items } of client.pages(pods, { namespace })) {
    for (const { metadata, spec, status } of items) {
      // The kubelet lets go of a deleted pod's sources only after it has reported that the pod has ended.
      const isLeaving = (metadata.deletionGracePeriodSeconds ?? 0) > 0;
      if (!spec?.nodeName || (hasEnded({ status }) && !isLeaving)) continue;
      const sources = podReferences(spec, namespace).map(({ source }) => sourceName(source, namespace));
      users.push({ uid: metadata.uid, node: spec.nodeName, sources, isLeaving });
    }
  }
  return users;
}

function launchedJobOf(
  { metadata }: Workload,
  state: WorkloadState | undefined,
  { watches, view }: Surroundings,
): Workload | undefined {
  const delivery = state?.delivery;
  const watch = watches.get(groupKindOf(jobs));
  if (!watch || delivery?.action !== 'rerun' || isSettled(delivery)) return undefined;
  return view.get(watch, { namespace: metadata.namespace, name: launchedJobName(metadata.name, delivery) });
}

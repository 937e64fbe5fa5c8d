// The workloads that consume sources and have not opted in, and whether their pods are older than that config.
import type { Client } from '../kube/client.ts';
import { hasStatus } from '../kube/errors.ts';
import { controllerOf, formatTime, type KubeObject } from '../kube/objects.ts';
import { jobs, pods, replicaSets, type Resource } from '../kube/resources.ts';
import { lastWriteOf } from '../sources/content.ts';
import { parseSourceKind, sourceName } from '../sources/reference.ts';
import { type DependentId, dependentsIn, idOf, isIgnored } from './dependents.ts';
import { type Connection, type Reach, survey } from './survey.ts';

export interface UnmanagedWorkload extends DependentId {
  /** The one that was written last comes first. `changedAt` is absent for one that is missing, or cannot be read. */
  sources: { source: string; changedAt: string | undefined }[];
  /** Both are absent if the user may not list pods. */
  pods: number | undefined;
  /** How many were created before the last write to one of the sources. */
  olderPods: number | undefined;
}

export interface Unmanaged {
  /** Those with older pods come first, and of them the one whose config changed longest ago. */
  workloads: UnmanagedWorkload[];
  notes: string[];
  partial: boolean;
}

export async function readUnmanaged(connection: Connection, operator: Reach['operator']): Promise<Unmanaged> {
  const namespace = connection.flags.allNamespaces ? undefined : connection.namespace;
  const writtenAt = new Map<string, number>();
  const onObject = (resource: Resource, { metadata }: KubeObject): void => {
    const kind = parseSourceKind(resource.kind);
    if (!kind) return;
    const time = lastWriteOf({ metadata }).writtenAt ?? Date.parse(metadata.creationTimestamp ?? '');
    writtenAt.set(sourceName({ kind, namespace: metadata.namespace ?? '', name: metadata.name }), time);
  };
  const { view, kinds, lessIgnoredKeys, isSelected, notes, partial } = await survey(connection, {
    namespace,
    operator,
    onObject,
  });
  const podTimes = await podTimesByWorkload(connection.client, namespace);
  if (!podTimes) notes.add('the age of pods is left out, since you may not list pods, replicasets and jobs');

  const workloadKinds = kinds.filter(({ controller }) => controller === 'workloads');
  const workloads = dependentsIn(view, workloadKinds, namespace)
    .filter(isSelected)
    .flatMap((dependent) => {
      const { kind, object } = dependent;
      if (kind.isLeftAlone?.(object, view) || object.metadata.deletionTimestamp || kind.dependentStatus?.(object, view))
        return [];
      const references = kind
        .references(object, view)
        .map(lessIgnoredKeys)
        .filter((each) => !isIgnored(each));
      const times = new Map(
        references.map(({ source }) => [
          sourceName(source, object.metadata.namespace),
          writtenAt.get(sourceName(source)) ?? 0,
        ]),
      );
      if (times.size === 0) return [];
      const lastWrite = Math.max(...times.values());
      const created = podTimes && (podTimes.get(object.metadata.uid) ?? []);
      return {
        ...idOf(dependent),
        sources: [...times]
          .sort(([, a], [, b]) => b - a)
          .map(([source, time]) => ({ source, changedAt: time ? formatTime(time) : undefined })),
        pods: created?.length,
        olderPods: created?.filter((time) => time < lastWrite).length,
      };
    });
  const behind = workloads.filter(({ olderPods }) => olderPods);
  behind.sort((a, b) => (a.sources[0]?.changedAt ?? '').localeCompare(b.sources[0]?.changedAt ?? ''));
  return {
    workloads: [...behind, ...workloads.filter(({ olderPods }) => !olderPods)],
    notes: [...notes],
    partial: partial || !podTimes,
  };
}

/** When each running pod was created, by the uid of its owner and of that one's owner. Undefined if that is forbidden. */
export async function podTimesByWorkload(
  client: Client,
  namespace: string | undefined,
): Promise<Map<string, number[]> | undefined> {
  const times = new Map<string, number[]>();
  const add = ({ metadata }: KubeObject, created: readonly number[]): void => {
    const owner = controllerOf(metadata)?.uid;
    if (owner && created.length > 0) times.set(owner, [...(times.get(owner) ?? []), ...created]);
  };
  const query = { namespace, metadataOnly: true };
  const fieldSelector = 'status.phase!=Succeeded,status.phase!=Failed';
  try {
    for await (const { items } of client.pages(pods, { ...query, fieldSelector })) {
      for (const pod of items.filter(({ metadata }) => !metadata.deletionTimestamp))
        add(pod, [Date.parse(pod.metadata.creationTimestamp ?? '')]);
    }
    for (const resource of [replicaSets, jobs] as Resource[]) {
      for await (const { items } of client.pages(resource, query))
        for (const owner of items) add(owner, times.get(owner.metadata.uid) ?? []);
    }
  } catch (error) {
    if (hasStatus(error, 403)) return undefined;
    throw error;
  }
  return times;
}

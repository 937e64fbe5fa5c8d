import type { Pod, PodTemplateSpec } from 'kubernetes-types/core/v1.js';
import type { Client } from '../kube/client.ts';
import { hasStatus } from '../kube/errors.ts';
import { controllerOf, type Metadata, type Stored } from '../kube/objects.ts';
import { controllerRevisions, pods, replicaSets } from '../kube/resources.ts';
import type { LabelSelector } from '../kube/selectors.ts';
import { podReferences } from '../sources/pod-references.ts';
import type { Reference } from '../sources/reference.ts';
import { failuresOf, type PodFailure } from './pod-failure.ts';
import { identifyTemplate, type TemplateIdentity } from './template.ts';

export interface PodOwner {
  /** What it keeps its templates in. With ReplicaSets these own the pods; otherwise it owns them itself. */
  revisions: 'ReplicaSet' | 'ControllerRevision' | 'none';
  metadata: Pick<Metadata, 'namespace' | 'uid'>;
  selector: LabelSelector | undefined;
  /** Give it to learn which pods are `current`. */
  template?: TemplateIdentity;
  /** Also lists the pods in the phase Failed. */
  withFailed?: boolean;
}

export interface OwnedPod {
  metadata: Metadata;
  /** In whole seconds, by the server's clock. */
  createdAt: number;
  /** When each container last started, and so read its env and files again. */
  startedAt: number[];
  /** Whether it was made from the owner's present template. */
  current: boolean;
  terminating: boolean;
  scheduled: boolean;
  running: boolean;
  ready: boolean;
  /** When `ready` last changed. */
  readyChangedAt: number;
  failures: PodFailure[];
  /** The containers that run and are not ready. A lost node makes its pods unready, but not their containers. */
  unreadyContainers: { name: string; startedAt: number }[];
  /** For a pod in the phase Failed: why, and whether it ran at all and was not ended by a disruption of its node. */
  ended: { reason: string; byItself: boolean } | undefined;
  /** Its own references, which may be older than its workload's, redirected to copies, or injected by a webhook. */
  references: Reference[];
  /** The init containers that run to completion. */
  initContainers: string[];
  node: string | undefined;
  address: string | undefined;
  /** Whether `address` is the node's. */
  hostNetwork: boolean;
  /** Whether PID 1 is someone else's process. */
  sharesProcesses: boolean;
  containers: string[];
  namedPorts: ReadonlyMap<string, number>;
}

/** A workload's pod templates, by what a pod knows its own by: a ReplicaSet's uid, or a ControllerRevision's hash. */
export type Revisions = ReadonlyMap<string, TemplateIdentity>;

/** Where pods and their revisions are read from: live lists, or what a watch has kept. */
export interface PodReader {
  /** By labels alone, whoever owns them. None is `current`. */
  pods(owner: Omit<PodOwner, 'revisions'>): Promise<OwnedPod[]>;
  /** Those of `needed` that the owner has are in the answer. */
  revisions(owner: PodOwner, needed: readonly string[]): Promise<Revisions>;
}

export function livePods(client: Client): PodReader {
  return {
    pods: async (owner) => (await listSelectedPods(client, owner)).pods,
    revisions: (owner) => listRevisions(client, owner),
  };
}

/**
 * The pods that belong to a workload through their owners' uids, never by labels alone, and that have not ended. It takes
 * `list` on pods, and on replicasets for a Deployment or, with a `template`, on controllerrevisions for a StatefulSet or DaemonSet.
 */
export async function listPods(reader: PodReader, owner: PodOwner): Promise<OwnedPod[]> {
  const throughReplicaSets = owner.revisions === 'ReplicaSet';
  // Pods first: whatever made one of them exists by the time that it is listed.
  const found = (await reader.pods(owner)).filter((pod) => throughReplicaSets || isControlledBy(pod, owner));
  if (found.length === 0 || owner.revisions === 'none' || (!throughReplicaSets && !owner.template)) return found;

  const revisionOf = ({ metadata }: OwnedPod): string =>
    (throughReplicaSets ? controllerOf(metadata)?.uid : metadata.labels?.[REVISION_LABEL]) ?? '';
  const revisions = await reader.revisions(owner, found.map(revisionOf));
  return found.flatMap((pod) => {
    const template = revisions.get(revisionOf(pod));
    if (!template) return throughReplicaSets ? [] : pod;
    const current = template.digest === owner.template?.digest && template.fingerprint === owner.template.fingerprint;
    return { ...pod, current };
  });
}

export async function listSelectedPods(
  client: Client,
  owner: Omit<PodOwner, 'revisions'>,
): Promise<{ pods: OwnedPod[]; resourceVersion: string }> {
  const found: OwnedPod[] = [];
  let resourceVersion = '';
  for await (const page of client.pages(pods, { namespace: owner.metadata.namespace, labels: owner.selector })) {
    found.push(...page.items.filter((pod) => isWorthListing(pod, owner)).map(describePod));
    resourceVersion = page.metadata.resourceVersion;
  }
  return { pods: found, resourceVersion };
}

export function isWorthListing(pod: Pick<Pod, 'status'>, { withFailed }: Pick<PodOwner, 'withFailed'>): boolean {
  return !hasEnded(pod) || (withFailed === true && pod.status?.phase === 'Failed');
}

export async function listRevisions(client: Client, owner: PodOwner): Promise<Revisions> {
  const query = { namespace: owner.metadata.namespace, labels: owner.selector };
  if (owner.revisions === 'ReplicaSet') {
    const sets = (await client.list(replicaSets, query)).filter((set) => isControlledBy(set, owner));
    return new Map(sets.map(({ metadata, spec }) => [metadata.uid, identifyTemplate(spec?.template)]));
  }
  const revisions = new Map<string, TemplateIdentity>();
  for (const revision of await client.list(controllerRevisions, query)) {
    if (!isControlledBy(revision, owner)) continue;
    const { name, labels } = revision.metadata;
    const data: { spec?: { template?: PodTemplateSpec } } | undefined = revision.data;
    const template = identifyTemplate(data?.spec?.template);
    // A StatefulSet labels its pods with the whole name, and a DaemonSet with the hash alone.
    revisions.set(name, template).set(labels?.[REVISION_LABEL] ?? name, template);
  }
  return revisions;
}

function isControlledBy({ metadata }: { metadata: Metadata }, owner: PodOwner): boolean {
  return controllerOf(metadata)?.uid === owner.metadata.uid;
}

/** Any change to its annotations makes the kubelet refresh the pod's files. Gives undefined if the pod has gone. */
export async function annotatePod(
  client: Client,
  pod: Metadata,
  annotations: Record<string, string>,
): Promise<Metadata | undefined> {
  try {
    // The uid makes the server refuse a namesake.
    return (await client.patch(pods, pod, { metadata: { uid: pod.uid, annotations } }, { metadataOnly: true }))
      .metadata;
  } catch (error) {
    if (hasStatus(error, 404) || (hasStatus(error, 422) && error.fields.includes('metadata.uid'))) return undefined;
    throw error;
  }
}

export function isPodReady({ status }: Pick<Pod, 'status'>): boolean {
  return status?.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True') ?? false;
}

export function hasEnded({ status }: Pick<Pod, 'status'>): boolean {
  return status?.phase === 'Succeeded' || status?.phase === 'Failed';
}

const REVISION_LABEL = 'controller-revision-hash';

export function describePod({ metadata, spec, status }: Stored<Pod>): OwnedPod {
  const sidecars = spec?.initContainers?.filter(({ restartPolicy }) => restartPolicy === 'Always') ?? [];
  const containers = [...(spec?.containers ?? []), ...sidecars];
  const ports = containers.flatMap(({ ports = [] }) => ports).reverse();
  const createdAt = Date.parse(metadata.creationTimestamp ?? '');
  const statuses = [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])];
  const starts = statuses.flatMap(({ state }) => (state?.running ?? state?.terminated)?.startedAt ?? []);
  const readyChange = status?.conditions?.find(({ type }) => type === 'Ready')?.lastTransitionTime;
  const isDisrupted = status?.conditions?.some(({ type, status }) => type === 'DisruptionTarget' && status === 'True');
  const ended = { reason: status?.reason ?? 'Error', byItself: starts.length > 0 && !isDisrupted };
  // The token volume that Kubernetes adds to every pod is the kubelet's to keep fresh.
  const volumes = spec?.volumes?.filter(({ name }) => !name.startsWith('kube-api-access-'));
  return {
    metadata: { ...metadata, managedFields: undefined },
    createdAt,
    // These are by the node's clock, which may be behind, and a container that could not start is dated 1970.
    startedAt: starts.map((time) => Math.max(createdAt, Date.parse(time))),
    current: false,
    terminating: metadata.deletionTimestamp !== undefined,
    scheduled: spec?.nodeName !== undefined || status?.phase === 'Running',
    running: status?.phase === 'Running',
    ready: isPodReady({ status }),
    readyChangedAt: readyChange ? Date.parse(readyChange) : createdAt,
    failures: failuresOf(status, createdAt),
    unreadyContainers: (status?.containerStatuses ?? []).flatMap(({ name, ready, state }) =>
      !ready && state?.running?.startedAt ? { name, startedAt: Date.parse(state.running.startedAt) } : [],
    ),
    ended: status?.phase === 'Failed' ? ended : undefined,
    references: podReferences(spec && { ...spec, volumes }, metadata.namespace ?? ''),
    initContainers: (spec?.initContainers ?? []).filter((each) => !sidecars.includes(each)).map(({ name }) => name),
    node: spec?.nodeName,
    address: status?.podIP,
    hostNetwork: spec?.hostNetwork === true,
    sharesProcesses: spec?.shareProcessNamespace === true || spec?.hostPID === true,
    containers: containers.map(({ name }) => name),
    namedPorts: new Map(ports.flatMap(({ name, containerPort }) => (name ? [[name, containerPort] as const] : []))),
  };
}

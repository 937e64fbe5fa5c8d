import type { Ingress, IngressClass } from 'kubernetes-types/networking/v1.js';
import { labelsWatchOf, trimmedWatchOf, type View } from '../../engine/view.ts';
import { bareMetadata, keyOf, type KubeObject, type Metadata, type ObjectName } from '../../kube/objects.ts';
import { defineResource, namespaces, type Resource } from '../../kube/resources.ts';
import { matchesSelector } from '../../kube/selectors.ts';
import type { SourceId } from '../../sources/reference.ts';
import {
  type AllowedNamespaces,
  GATEWAY_GROUP,
  gateways,
  grants,
  isSecret,
  listenerEntries,
  listenerSets,
  type TlsEntry,
  unservedEntries,
  type UnservedEntry,
} from './gateway-api.ts';
import type { TargetSpec } from './schema.ts';

export const NO_CLASS = '';

export const ingresses = defineResource<Ingress>('networking.k8s.io/v1', 'Ingress', 'ingresses');
const ingressClasses = defineResource<IngressClass>(
  'networking.k8s.io/v1',
  'IngressClass',
  'ingressclasses',
  'Cluster',
);

/** All that is kept of an Ingress, a Gateway or a ListenerSet. */
export interface Referrer extends KubeObject {
  resource: Resource;
  /** Empty for one that is being deleted. */
  classes: string[];
  entries: TlsEntry[];
  unserved?: UnservedEntry[];
  /** Of a Gateway: where its ListenerSets may be. */
  allowedListeners?: AllowedNamespaces | undefined;
  /** Of a ListenerSet: its Gateway, whose class it takes. */
  parent?: ObjectName | undefined;
}

function referrerOf(
  resource: Resource,
  metadata: Metadata,
  classes: (string | undefined)[],
  entries: TlsEntry[],
): Referrer {
  const named = [...new Set(classes.flatMap((name) => name?.trim() || []))];
  return {
    metadata: { ...bareMetadata(metadata), creationTimestamp: metadata.creationTimestamp },
    resource,
    classes: metadata.deletionTimestamp ? [] : named.length > 0 ? named : [NO_CLASS],
    entries,
  };
}

export const ingressWatch = trimmedWatchOf(ingresses, {
  trim({ metadata, spec }): Referrer {
    const { namespace = '', annotations } = metadata;
    const entries = (spec?.tls ?? []).flatMap(({ secretName: name, hosts = [] }, index): TlsEntry[] =>
      name ? [{ field: `spec.tls[${index}]`, secret: { kind: 'Secret', namespace, name }, hosts }] : [],
    );
    return referrerOf(
      ingresses,
      metadata,
      [spec?.ingressClassName, annotations?.['kubernetes.io/ingress.class']],
      entries,
    );
  },
  index: ({ classes }) => classes,
});

export const gatewayWatch = trimmedWatchOf(gateways, {
  optional: true,
  trim: ({ metadata, spec }): Referrer => ({
    ...referrerOf(gateways, metadata, [spec?.gatewayClassName], listenerEntries(spec?.listeners, metadata.namespace)),
    unserved: unservedEntries(spec),
    allowedListeners: spec?.allowedListeners?.namespaces,
  }),
  index: ({ classes }) => classes,
});

/** Indexed by the key of each one's Gateway. */
export const listenerSetWatch = trimmedWatchOf(listenerSets, {
  optional: true,
  trim({ metadata, spec }): Referrer {
    const { group = GATEWAY_GROUP, kind = 'Gateway', namespace = metadata.namespace, name } = spec?.parentRef ?? {};
    const hasParent = group === GATEWAY_GROUP && kind === 'Gateway' && name && !metadata.deletionTimestamp;
    return {
      ...referrerOf(listenerSets, metadata, [], listenerEntries(spec?.listeners, metadata.namespace)),
      unserved: unservedEntries(spec),
      parent: hasParent ? { namespace, name } : undefined,
    };
  },
  index: ({ parent }) => (parent ? [keyOf(parent)] : []),
});

export const REFERRER_WATCHES = [ingressWatch, gatewayWatch, listenerSetWatch];

export function idOf({ resource, metadata }: Referrer): { kind: string; namespace: string; name: string } {
  return { kind: resource.kind, namespace: metadata.namespace ?? '', name: metadata.name };
}

/** For a Gateway that selects the namespaces of its ListenerSets. */
export const namespaceWatch = labelsWatchOf(namespaces);

export const ingressClassWatch = trimmedWatchOf(ingressClasses, {
  trim: ({ metadata }) => ({
    metadata: bareMetadata(metadata),
    isDefault: metadata.annotations?.['ingressclass.kubernetes.io/is-default-class'] === 'true',
  }),
});

export const grantWatch = trimmedWatchOf(grants, {
  optional: true,
  trim: ({ metadata, spec }) => ({ metadata: bareMetadata(metadata), from: spec?.from ?? [], to: spec?.to ?? [] }),
});

/** A Secret of another namespace needs a ReferenceGrant. A Gateway's does not cover its ListenerSets. */
export function mayUse(view: View, { resource, metadata }: Referrer, secret: SourceId): boolean {
  if (secret.namespace === metadata.namespace) return true;
  return view
    .list(grantWatch, { namespace: secret.namespace })
    .some(
      ({ from, to }) =>
        from.some(
          ({ group, kind, namespace }) =>
            group === GATEWAY_GROUP && kind === resource.kind && namespace === metadata.namespace,
        ) && to.some((target) => isSecret(target) && (target.name ?? secret.name) === secret.name),
    );
}

/** Whether the `allowedListeners` of a ListenerSet's Gateway admit it. By default they admit none. */
export function isAdmitted(view: View, parent: ObjectName, { namespace = '' }: Metadata): boolean {
  const { from, selector } = view.get(gatewayWatch, parent)?.allowedListeners ?? {};
  if (from !== 'Selector') return from === 'All' || (from === 'Same' && namespace === parent.namespace);
  const found = view.get(namespaceWatch, { name: namespace });
  // The read-only commands list no namespaces, since most users may not, and so take the selector to match.
  if (!found) return view.list(namespaceWatch).length === 0;
  return selector !== undefined && matchesSelector(selector, found.metadata.labels);
}

/** The classes of this kind of referrer that a target serves. */
export function classesServed(spec: TargetSpec, resource: Resource, view: View): string[] {
  if (resource === gateways) return spec.gatewayClassName ? [spec.gatewayClassName] : [];
  const name = spec.ingressClassName;
  if (!name) return [];
  return view.get(ingressClassWatch, { name })?.isDefault ? [name, NO_CLASS] : [name];
}

export function serves(spec: TargetSpec, referrer: Referrer, view: View): boolean {
  const { parent } = referrer;
  const classed = referrer.resource === listenerSets ? parent && view.get(gatewayWatch, parent) : referrer;
  return (
    classed !== undefined && classesServed(spec, classed.resource, view).some((name) => classed.classes.includes(name))
  );
}

/**
 * Oldest first. Creation times are whole seconds, so names break a tie. As the Gateway API requires, a ListenerSet
 * never comes before its own Gateway, however old it is.
 */
export function referrersOf(spec: TargetSpec, view: View): Referrer[] {
  return [ingressWatch, gatewayWatch]
    .flatMap((watch) => classesServed(spec, watch.resource, view).flatMap((term) => view.list(watch, { term })))
    .flatMap((referrer) => {
      const { resource, metadata } = referrer;
      const sets = resource === gateways ? view.list(listenerSetWatch, { term: keyOf(metadata) }) : [];
      return [referrer, ...sets.toSorted((a, b) => byAge(a.metadata, b.metadata))].map((each) => ({
        referrer: each,
        rank: byAge(each.metadata, metadata) > 0 ? each.metadata : metadata,
      }));
    })
    .sort((a, b) => byAge(a.rank, b.rank))
    .map(({ referrer }) => referrer);
}

export function byAge(a: Metadata, b: Metadata): number {
  for (const field of ['creationTimestamp', 'namespace', 'name'] as const) {
    if (a[field] !== b[field]) return (a[field] ?? '') < (b[field] ?? '') ? -1 : 1;
  }
  return 0;
}

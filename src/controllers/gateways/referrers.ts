import type { Ingress, IngressClass } from 'kubernetes-types/networking/v1.js';
import { trimmedWatchOf, type View } from '../../engine/view.ts';
import { bareMetadata, type KubeObject, type Metadata } from '../../kube/objects.ts';
import { defineResource, type Resource } from '../../kube/resources.ts';
import type { SourceId } from '../../sources/reference.ts';
import type { TargetSpec } from './schema.ts';

const GATEWAY_GROUP = 'gateway.networking.k8s.io';
const NO_CLASS = '';

interface ObjectReference {
  group?: string;
  kind?: string;
  namespace?: string;
  name?: string;
}

interface Listener {
  hostname?: string;
  tls?: { mode?: string; certificateRefs?: ObjectReference[] };
}

interface Gateway {
  spec?: { gatewayClassName?: string; listeners?: Listener[] };
}

interface ReferenceGrant {
  spec?: { from?: ObjectReference[]; to?: ObjectReference[] };
}

export const ingresses = defineResource<Ingress>('networking.k8s.io/v1', 'Ingress', 'ingresses');
export const gateways = defineResource<Gateway>(`${GATEWAY_GROUP}/v1`, 'Gateway', 'gateways');
const ingressClasses = defineResource<IngressClass>(
  'networking.k8s.io/v1',
  'IngressClass',
  'ingressclasses',
  'Cluster',
);
const grants = defineResource<ReferenceGrant>(`${GATEWAY_GROUP}/v1beta1`, 'ReferenceGrant', 'referencegrants');

/** One place where a referrer names a certificate. */
export interface TlsEntry {
  field: string;
  /** Absent if it names something other than a Secret. */
  secret: SourceId | undefined;
  hosts: string[];
}

/** All that is kept of an Ingress or a Gateway. */
export interface Referrer extends KubeObject {
  resource: Resource;
  /** Empty for one that is being deleted. */
  classes: string[];
  entries: TlsEntry[];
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
  trim({ metadata, spec }): Referrer {
    const entries = (spec?.listeners ?? []).flatMap((listener, index) => entriesOf(listener, index, metadata));
    return referrerOf(gateways, metadata, [spec?.gatewayClassName], entries);
  },
  index: ({ classes }) => classes,
});

function entriesOf({ hostname, tls }: Listener, listener: number, gateway: Metadata): TlsEntry[] {
  if (tls?.mode === 'Passthrough') return [];
  return (tls?.certificateRefs ?? []).map(({ group, kind = 'Secret', namespace, name = '' }, index) => ({
    field: `spec.listeners[${listener}].tls.certificateRefs[${index}]`,
    secret: isSecret({ group, kind })
      ? { kind: 'Secret', namespace: namespace ?? gateway.namespace ?? '', name }
      : undefined,
    hosts: hostname ? [hostname] : [],
  }));
}

function isSecret({ group = '', kind }: ObjectReference): boolean {
  return (group === '' || group === 'core') && kind === 'Secret';
}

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

/** Whether a ReferenceGrant lets the Gateways of one namespace use a Secret of another. */
export function isGranted(view: View, gatewayNamespace: string, secret: SourceId): boolean {
  return view
    .list(grantWatch, { namespace: secret.namespace })
    .some(
      ({ from, to }) =>
        from.some(
          ({ group, kind, namespace }) =>
            group === GATEWAY_GROUP && kind === 'Gateway' && namespace === gatewayNamespace,
        ) && to.some((target) => isSecret(target) && (target.name ?? secret.name) === secret.name),
    );
}

/** The classes of this kind of referrer that a target serves. */
function classesServed(spec: TargetSpec, resource: Resource, view: View): string[] {
  if (resource === gateways) return spec.gatewayClassName ? [spec.gatewayClassName] : [];
  const name = spec.ingressClassName;
  if (!name) return [];
  return view.get(ingressClassWatch, { name })?.isDefault ? [name, NO_CLASS] : [name];
}

export function serves(spec: TargetSpec, { resource, classes }: Referrer, view: View): boolean {
  return classesServed(spec, resource, view).some((name) => classes.includes(name));
}

/** Oldest first. Creation times are whole seconds, so names break a tie. */
export function referrersOf(spec: TargetSpec, view: View): Referrer[] {
  return [ingressWatch, gatewayWatch]
    .flatMap((watch) => classesServed(spec, watch.resource, view).flatMap((term) => view.list(watch, { term })))
    .sort((a, b) => byAge(a.metadata, b.metadata));
}

export function byAge(a: Metadata, b: Metadata): number {
  for (const field of ['creationTimestamp', 'namespace', 'name'] as const) {
    if (a[field] !== b[field]) return (a[field] ?? '') < (b[field] ?? '') ? -1 : 1;
  }
  return 0;
}

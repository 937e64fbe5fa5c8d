// The parts of the Gateway API that knockon reads, and where in them certificates are named.
import { defineResource } from '../../kube/resources.ts';
import type { LabelSelector } from '../../kube/selectors.ts';
import type { SourceId } from '../../sources/reference.ts';

export const GATEWAY_GROUP = 'gateway.networking.k8s.io';

interface ObjectReference {
  group?: string;
  kind?: string;
  namespace?: string;
  name?: string;
}

interface Listener {
  hostname?: string;
  /** `frontendValidation` is in the experimental channel before 1.4. */
  tls?: { mode?: string; certificateRefs?: ObjectReference[]; frontendValidation?: unknown };
}

export interface AllowedNamespaces {
  from?: string;
  selector?: LabelSelector;
}

interface GatewaySpec {
  gatewayClassName?: string;
  listeners?: Listener[];
  allowedListeners?: { namespaces?: AllowedNamespaces };
  tls?: {
    frontend?: { default?: { validation?: unknown }; perPort?: { tls?: { validation?: unknown } }[] };
    backend?: { clientCertificateRef?: unknown };
  };
  /** In the experimental channel before 1.4. */
  backendTLS?: { clientCertificateRef?: unknown };
}

interface ListenerSet {
  spec?: { parentRef?: ObjectReference; listeners?: Listener[] };
}

interface ReferenceGrant {
  spec?: { from?: ObjectReference[]; to?: ObjectReference[] };
}

export const gateways = defineResource<{ spec?: GatewaySpec }>(`${GATEWAY_GROUP}/v1`, 'Gateway', 'gateways');
export const gatewayClasses = defineResource(`${GATEWAY_GROUP}/v1`, 'GatewayClass', 'gatewayclasses', 'Cluster');
export const listenerSets = defineResource<ListenerSet>(`${GATEWAY_GROUP}/v1`, 'ListenerSet', 'listenersets');
export const grants = defineResource<ReferenceGrant>(`${GATEWAY_GROUP}/v1beta1`, 'ReferenceGrant', 'referencegrants');

/** One place where a referrer names a certificate. */
export interface TlsEntry {
  field: string;
  /** Absent if it names something other than a Secret. */
  secret: SourceId | undefined;
  hosts: string[];
}

/** A place where a referrer names certificates that knockon does not load. */
export interface UnservedEntry {
  field: string;
  why: string;
}

export function listenerEntries(listeners: readonly Listener[] = [], ownNamespace = ''): TlsEntry[] {
  return listeners.flatMap(({ hostname, tls }, listener) => {
    if (tls?.mode === 'Passthrough') return [];
    return (tls?.certificateRefs ?? []).map(({ group, kind = 'Secret', namespace, name = '' }, index): TlsEntry => ({
      field: `spec.listeners[${listener}].tls.certificateRefs[${index}]`,
      secret: isSecret({ group, kind }) ? { kind: 'Secret', namespace: namespace ?? ownNamespace, name } : undefined,
      hosts: hostname ? [hostname] : [],
    }));
  });
}

const CLIENT_CAS =
  "these CAs are not loaded, so clients are not checked against them; use a labelled CA Secret in the target's spec.caNamespaces";
const BACKEND_CERTIFICATE = 'a certificate for connections to backends is not loaded; configure it in the proxy';
const PASSTHROUGH = 'a Passthrough listener serves no certificate; remove these, or use the mode Terminate';

/** Takes the spec of a Gateway or of a ListenerSet. */
export function unservedEntries({ listeners = [], tls, backendTLS }: GatewaySpec = {}): UnservedEntry[] {
  const ifSet = (value: unknown, field: string, why: string): UnservedEntry[] => (value ? [{ field, why }] : []);
  const { default: usual, perPort = [] } = tls?.frontend ?? {};
  return [
    ...ifSet(usual?.validation ?? perPort.some((port) => port.tls?.validation), 'spec.tls.frontend', CLIENT_CAS),
    ...ifSet(tls?.backend?.clientCertificateRef, 'spec.tls.backend', BACKEND_CERTIFICATE),
    ...ifSet(backendTLS?.clientCertificateRef, 'spec.backendTLS', BACKEND_CERTIFICATE),
    ...listeners.flatMap(({ tls: { mode, certificateRefs, frontendValidation } = {} }, index) => [
      ...ifSet(frontendValidation, `spec.listeners[${index}].tls.frontendValidation`, CLIENT_CAS),
      ...ifSet(
        mode === 'Passthrough' && certificateRefs?.length,
        `spec.listeners[${index}].tls.certificateRefs`,
        PASSTHROUGH,
      ),
    ]),
  ];
}

export function isSecret({ group = '', kind }: ObjectReference): boolean {
  return (group === '' || group === 'core') && kind === 'Secret';
}

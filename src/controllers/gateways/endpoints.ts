import type { EndpointSlice } from 'kubernetes-types/discovery/v1.js';
import { trimmedWatchOf, type View } from '../../engine/view.ts';
import { bareMetadata, keyOf } from '../../kube/objects.ts';
import { defineResource, services } from '../../kube/resources.ts';
import type { TargetSpec } from './schema.ts';

const endpointSlices = defineResource<EndpointSlice>('discovery.k8s.io/v1', 'EndpointSlice', 'endpointslices');

function portsOf(
  ports: readonly { name?: string; port?: number }[] | null | undefined,
): { name: string; port: number }[] {
  return (ports ?? []).flatMap(({ name = '', port }) => (port ? { name, port } : []));
}

export const serviceWatch = trimmedWatchOf(services, {
  trim: ({ metadata, spec }) => ({ metadata: bareMetadata(metadata), ports: portsOf(spec?.ports) }),
});

export const sliceWatch = trimmedWatchOf(endpointSlices, {
  trim: ({ metadata, addressType, ports, endpoints }) => ({
    metadata: bareMetadata(metadata),
    service: `${metadata.namespace}/${metadata.labels?.['kubernetes.io/service-name'] ?? ''}`,
    addressType,
    ports: portsOf(ports),
    // One that is not ready counts, so that it has its certificates before it gets traffic.
    endpoints: (endpoints ?? []).flatMap(({ addresses: [ip], conditions, targetRef }) =>
      ip && !conditions?.terminating ? { ip, pod: targetRef?.uid } : [],
    ),
  }),
  index: ({ service }) => [service],
});

export type Endpoints = { addresses: string[]; problem?: undefined } | { addresses?: undefined; problem: string };

/** Where a target pushes to, sorted. */
export function endpointsOf(
  { addresses = [], service }: Pick<TargetSpec, 'addresses' | 'service'>,
  view: View,
): Endpoints {
  if (!service)
    return { addresses: [...new Set(addresses.map((text) => text.toLowerCase().replace(/\/$/, '')))].sort() };

  const key = keyOf(service);
  const ports = view.get(serviceWatch, service)?.ports;
  if (!ports) return { problem: `spec.service: Service ${key} does not exist` };
  const wanted = String(service.port);
  const portName = ports.find(({ name, port }) => name === wanted || String(port) === wanted)?.name;
  if (portName === undefined) {
    const known = ports.map(({ name, port }) => (name ? `${name} (${port})` : port)).join(', ');
    return { problem: `spec.service.port: Service ${key} has no such port; it has ${known || 'none'}` };
  }

  // A pod of a dual-stack Service is in two slices. It is pushed to once, over IPv4.
  const byPod = new Map<string, string>();
  for (const family of ['IPv6', 'IPv4']) {
    for (const slice of view.list(sliceWatch, { term: key }).filter(({ addressType }) => addressType === family)) {
      const port = slice.ports.find(({ name }) => name === portName)?.port;
      for (const { ip, pod } of port ? slice.endpoints : []) {
        const address = family === 'IPv6' ? `[${ip}]:${port}` : `${ip}:${port}`;
        byPod.set(pod ?? address, address);
      }
    }
  }
  if (byPod.size === 0) return { problem: `spec.service: Service ${key} has no endpoints` };
  return { addresses: [...new Set(byPod.values())].sort() };
}

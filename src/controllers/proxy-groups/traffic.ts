import type { ServiceSpec } from 'kubernetes-types/core/v1.js';
import * as z from 'zod';
import { canonicalJson, parseJson } from '../../kube/json.ts';
import type { Egress, GroupSpec } from './group-schema.ts';
import { GROUP_LABEL, ROUTE_LABEL_PREFIX, serviceName } from './names.ts';

export const EGRESS_FILE = 'egress-services';
export const SERVE_FILE = 'serve-config.json';

/** More than twice the ports that a spec can have, so that old and new ones always fit side by side. */
const FIRST_PORT = 10_000;
const PORT_COUNT = 10_000;

const mappingSchema = z.object({
  protocol: z.string(),
  /** The port on the pod, unique in the group. */
  matchPort: z
    .int()
    .min(FIRST_PORT)
    .lt(FIRST_PORT + PORT_COUNT),
  targetPort: z.int(),
});
const egressFileSchema = z.record(z.string(), z.object({ ports: z.array(mappingSchema).max(32) }));

type Mapping = z.infer<typeof mappingSchema>;

/** What a group carries: the files of its ConfigMap, and its Services by name. */
export interface Traffic {
  files: Record<string, string>;
  services: Map<string, ServiceSpec>;
}

/** `liveFiles` is what the ConfigMap holds now. */
export function planTraffic(group: string, spec: GroupSpec, liveFiles: Record<string, string> = {}): Traffic {
  if (spec.type === 'egress') return planEgress(group, spec.egress ?? [], liveFiles[EGRESS_FILE] ?? '');
  const forwards = (spec.ingress ?? []).map(({ port, forwardTo }) => [port, { TCPForward: forwardTo }] as const);
  const serveConfig = forwards.length > 0 ? { TCP: Object.fromEntries(forwards) } : {};
  return { files: { [SERVE_FILE]: canonicalJson(serveConfig) }, services: new Map() };
}

function planEgress(group: string, targets: readonly Egress[], liveFile: string): Traffic {
  const assign = portAssigner(liveFile);
  const file: Record<string, object> = {};
  const services = new Map<string, ServiceSpec>();
  for (const { name, ip = '', fqdn = '', ports } of targets) {
    const service = serviceName(group, name);
    // Ports of the Service that lead to the same port of the target share one mapping.
    const mappings = new Map<string, Mapping>();
    const servicePorts = ports
      .toSorted((a, b) => a.port - b.port || (a.protocol < b.protocol ? -1 : 1))
      .map(({ port, protocol, targetPort = port }) => {
        const id = `${protocol} ${targetPort}`;
        const mapping = mappings.get(id) ?? { protocol, matchPort: assign(service, protocol, targetPort), targetPort };
        mappings.set(id, mapping);
        return { name: `${protocol.toLowerCase()}-${port}`, protocol, port, targetPort: mapping.matchPort };
      });
    const tailnetTarget = { ip, fqdn: fqdn.replace(/\.$/, '') };
    file[service] = { tailnetTarget, ports: [...mappings.values()], healthCheckEndpoint: '' };
    const selector = { [GROUP_LABEL]: group, [ROUTE_LABEL_PREFIX + service]: 'true' };
    services.set(service, { selector, ports: servicePorts });
  }
  return { files: { [EGRESS_FILE]: canonicalJson(file) }, services };
}

/**
 * A port keeps its number on the pod. A new one takes none that is in use, even by a target that is going: until a
 * pod has reloaded, that would send its traffic to the wrong place.
 */
function portAssigner(liveFile: string): (service: string, protocol: string, port: number) => number {
  const live = Object.entries(egressFileSchema.safeParse(parseJson(liveFile)).data ?? {}).slice(0, 128);
  const assigned = new Map<string, number>();
  const taken = new Set<number>();
  for (const [service, { ports }] of live) {
    for (const { protocol, targetPort, matchPort } of ports) {
      if (!taken.has(matchPort)) assigned.set(`${service} ${protocol} ${targetPort}`, matchPort);
      taken.add(matchPort);
    }
  }
  let last = Math.max(FIRST_PORT - 1, ...taken);
  return (service, protocol, port) => {
    const kept = assigned.get(`${service} ${protocol} ${port}`);
    if (kept !== undefined) return kept;
    do last = FIRST_PORT + ((last + 1 - FIRST_PORT) % PORT_COUNT);
    while (taken.has(last));
    return last;
  };
}

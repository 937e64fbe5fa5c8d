import { isIP } from 'node:net';
import * as z from 'zod';
import type { CustomObject } from '../../engine/custom-kind.ts';
import { isObjectName } from '../../kube/objects.ts';
import { defineOwnKind, objectNameSchema, withRules } from '../schema-parts.ts';

export const GROUP_TYPES = ['egress', 'ingress'] as const;

const port = z.int().min(1).max(65_535);

/** Go's parser, which ends the proxy on a bad address, takes no zone. */
function isAddress(text: string): boolean {
  return isIP(text) !== 0 && !text.includes('%');
}

function isHostName(text: string): boolean {
  return isObjectName(text.replace(/\.$/, ''));
}

function isHostAndPort(text: string): boolean {
  const [, ipv6, host = '', digits] = /^(?:\[(.*:.*)\]|([^:]+)):([1-9]\d{0,4})$/.exec(text) ?? [];
  return Number(digits) <= 65_535 && (ipv6 ? isAddress(ipv6) : isHostName(host));
}

function isServerUrl(text: string): boolean {
  return /^https?:\/\/[^/@?#\s\\]+(\/[^?#\s\\]*)?$/i.test(text) && URL.canParse(text);
}

const controlServerSchema = withRules(
  z
    .object({
      type: z.enum(['tailscale', 'headscale']).default('tailscale').describe('The kind of server. Immutable.'),
      url: z
        .string()
        .max(2048)
        .trim()
        .refine(isServerUrl, 'must be like https://headscale.example.com, with no user, query or fragment')
        .optional()
        .describe("Headscale's URL, or that of Tailscale's API (default https://api.tailscale.com). Immutable."),
      credentialsSecret: objectNameSchema.describe(
        "A Secret in knockon's namespace with client_id and client_secret (Tailscale only), or api_key.",
      ),
    })
    .refine(({ type, url }) => type !== 'headscale' || url !== undefined, 'headscale needs a url')
    .describe('The server that admits the replicas to the tailnet.'),
  { rule: "self.type != 'headscale' || has(self.url)", message: 'headscale needs a url' },
  {
    // A device's id means another device on another server.
    rule: 'self.type == oldSelf.type && (has(self.url) ? has(oldSelf.url) && self.url == oldSelf.url : !has(oldSelf.url))',
    message: 'type and url are immutable, since the devices belong to that server; make a new group',
  },
);

const egressSchema = withRules(
  z.object({
    name: z
      .string()
      .max(61)
      .regex(/^[a-z0-9]([-a-z0-9]*[a-z0-9])?$/)
      .describe('Its Service is called GROUP-NAME.'),
    ip: z
      .string()
      .max(64)
      .trim()
      .toLowerCase()
      .refine(isAddress, 'must be an IP address, such as 100.64.0.7')
      .optional()
      .describe("The target's address on the tailnet."),
    fqdn: z
      .string()
      .max(254)
      .trim()
      .toLowerCase()
      .refine((text) => isHostName(text) && /\../.test(text), 'must be a full MagicDNS name, such as db.example.ts.net')
      .optional()
      .describe("The target's full MagicDNS name."),
    ports: z
      .array(
        z.object({
          port: port.describe('The port on the Service.'),
          targetPort: port.optional().describe('The port on the target. Default: the same as port.'),
          protocol: z.enum(['TCP', 'UDP']).default('TCP').describe('TCP or UDP.'),
        }),
      )
      .min(1)
      .max(32)
      .meta({ description: 'The ports to carry.', ...keyedBy('port', 'protocol') }),
  }),
  { rule: 'has(self.ip) != has(self.fqdn)', message: 'set either ip or fqdn' },
);

const ingressSchema = z.object({
  port: port.describe("The TCP port on each replica's tailnet address."),
  forwardTo: z
    .string()
    .max(260)
    .trim()
    .toLowerCase()
    .refine(isHostAndPort, 'must be HOST:PORT, such as db.shop.svc:5432')
    .describe('HOST:PORT in the cluster.'),
});

function keyedBy(...keys: string[]): object {
  return { 'x-kubernetes-list-type': 'map', 'x-kubernetes-list-map-keys': keys };
}

const specSchema = withRules(
  z.object({
    type: withRules(
      z
        .enum(GROUP_TYPES)
        .describe(
          'An egress group carries traffic from the cluster to the tailnet, and an ingress group the other way. Immutable.',
        ),
      {
        rule: 'self == oldSelf',
        message: 'type is immutable; make a new group',
      },
    ),
    replicas: z.int().min(0).max(64).default(2).describe('How many proxies run.'),
    tags: z
      .array(
        z
          .string()
          .max(128)
          .regex(/^tag:[a-zA-Z][a-zA-Z0-9-]*$/),
      )
      .min(1)
      .max(64)
      .default(['tag:k8s'])
      .describe('The tags of the devices. An edit replaces the tags of those that exist.'),
    hostnamePrefix: z
      .string()
      .regex(/^[a-z0-9][a-z0-9-]{0,61}$/)
      .max(60)
      .optional()
      .describe("A replica's hostname is PREFIX-ORDINAL. Default: the group's name."),
    proxyClass: objectNameSchema.optional().describe('The ProxyClass that shapes the pods.'),
    controlServer: controlServerSchema,
    onConfigChange: z
      .enum(['refresh', 'restart'])
      .default('refresh')
      .describe('With refresh, replicas reload their config in place. With restart, they roll.'),
    egress: z
      .array(egressSchema)
      .max(128)
      .optional()
      .meta({ description: 'Targets on the tailnet, each behind a Service.', ...keyedBy('name') }),
    ingress: z
      .array(ingressSchema)
      .max(128)
      .optional()
      .meta({ description: 'Ports that the tailnet can reach.', ...keyedBy('port') }),
  }),
  { rule: "self.type == 'egress' || !has(self.egress)", message: 'only a group of type egress can have egress' },
  { rule: "self.type == 'ingress' || !has(self.ingress)", message: 'only a group of type ingress can have ingress' },
);

const deviceSchema = z.object({
  replica: z.int().describe("The replica's ordinal."),
  id: z.string().describe('What the control server calls the device.'),
  machineKey: z.string().optional().describe('Its public key, by which knockon knows that the device is its own.'),
  hostname: z.string().optional().describe('Its name on the tailnet.'),
  tailnetIPs: z.array(z.string()).optional().describe('Its addresses on the tailnet.'),
  capabilityVersion: z
    .int()
    .optional()
    .describe('The capability version of its pod. From 110 (Tailscale 1.80), a pod reloads its config.'),
  stale: z.boolean().optional().describe('Whether it may still run an earlier config.'),
  missing: z.boolean().optional().describe('Whether the control server no longer has it.'),
  extraTags: z.array(z.string()).optional().describe('Tags that it has on the control server, and the spec lacks.'),
});

export const proxyGroups = defineOwnKind({
  kind: 'ProxyGroup',
  plural: 'proxygroups',
  shortNames: ['pg'],
  scope: 'Cluster',
  description: 'A set of Tailscale proxies that carry traffic between the cluster and a tailnet.',
  spec: specSchema,
  status: { devices: z.array(deviceSchema).optional().describe('The replicas that have logged in.') },
  columns: [
    { name: 'Type', type: 'string', jsonPath: '.spec.type' },
    { name: 'Replicas', type: 'integer', jsonPath: '.spec.replicas' },
  ],
  rules: [
    {
      rule: "self.metadata.name.matches('^[a-z]([-a-z0-9]{0,50}[a-z0-9])?$')",
      message: 'the name must start with a letter, have no dot and be at most 52 characters, to name a StatefulSet',
    },
    {
      rule: '!has(self.spec.egress) || self.spec.egress.all(each, size(self.metadata.name) + size(each.name) <= 62)',
      message: "the group's name and an egress name must total at most 62 characters, to name a Service",
    },
  ],
});

/** What it takes to report on a group and to delete it, whatever else is wrong with its spec. */
export const essentialsSchema = z.object({ replicas: specSchema.shape.replicas, controlServer: controlServerSchema });

export type GroupSpec = z.output<typeof specSchema>;
export type ControlServer = GroupSpec['controlServer'];
export type Egress = z.output<typeof egressSchema>;
export type Device = z.output<typeof deviceSchema>;
export type ProxyGroup = CustomObject<{ devices?: Device[] | undefined }>;

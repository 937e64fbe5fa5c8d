import * as z from 'zod';
import type { CustomObject } from '../../engine/custom-kind.ts';
import { defineOwnKind, intOrString, objectNameSchema, withRules } from '../schema-parts.ts';

const namespace = z
  .string()
  .max(63)
  .regex(/^[a-z0-9]([-a-z0-9]*[a-z0-9])?$/, 'must be the name of a namespace');

/** It becomes a word of an HAProxy command. */
const haproxyPath = z
  .string()
  .max(1024)
  .regex(/^[-A-Za-z0-9_./@+]+$/, 'may hold only letters, digits and -_./@+');

const address = z
  .string()
  .max(300)
  .regex(/^(https?:\/\/)?([-A-Za-z0-9_.]+|\[[0-9A-Fa-f:.]+\]):[0-9]{1,5}\/?$/, 'must be HOST:PORT')
  .refine((text) => /:\d*[1-9]\d*\/?$/.test(text) && URL.canParse(`tcp://${text.replace(/^https?:\/\//, '')}`), {
    error: 'must be HOST:PORT, with a port from 1 to 65535',
  });

const hostPattern = z
  .string()
  .max(253)
  .regex(/^(\*|(\*\.)?[-A-Za-z0-9]+(\.[-A-Za-z0-9]+)*\.?)$/, 'must be a host name, *.DOMAIN or *');

const secretName = {
  namespace: namespace.describe("The Secret's namespace."),
  name: objectNameSchema.describe("The Secret's name."),
};

function secretKey(defaultKey: string): z.ZodType<SecretKey> {
  return z.object({
    ...secretName,
    key: z.string().min(1).max(253).default(defaultKey).describe('The key that holds the value.'),
  });
}

interface SecretKey {
  namespace: string;
  name: string;
  key: string;
}

const service = z
  .object({
    namespace: namespace.describe("The Service's namespace."),
    name: objectNameSchema.describe("The Service's name."),
    port: intOrString('The name or number of one of its ports.'),
  })
  .describe('Push to every endpoint of this Service. Any pod behind it receives every key.');

const spec = withRules(
  z.object({
    type: z.enum(['haproxy', 'kong']).describe('The kind of proxy.'),
    ingressClassName: objectNameSchema.optional().describe('Serve the Ingresses of this class.'),
    gatewayClassName: objectNameSchema.optional().describe('Serve the Gateways of this class, and their ListenerSets.'),
    addresses: z
      .array(address)
      .min(1)
      .max(100)
      .optional()
      .describe("Push to each HOST:PORT: HAProxy's admin socket, or Kong's Admin API (which may have a scheme)."),
    service: service.optional(),
    haproxy: z
      .object({
        crtList: haproxyPath.describe("The crt-list to add to, as HAProxy's configuration names it."),
        caFile: haproxyPath.optional().describe('A ca-file whose whole content is replaced by the labelled CAs.'),
        bufsize: z
          .int()
          .min(4096)
          .max(16_777_216)
          .optional()
          .describe("HAProxy's tune.bufsize. Nothing larger is sent to it. Default: 16384."),
        tlsSecret: z
          .object(secretName)
          .optional()
          .describe(
            "Turns TLS on. It has knockon's client certificate in tls.crt and tls.key, and HAProxy's CA in ca.crt.",
          ),
      })
      .optional()
      .describe('Required for type haproxy.'),
    kong: z
      .object({
        tokenSecret: secretKey('token').optional().describe('Sent as Kong-Admin-Token.'),
        caSecret: secretKey('ca.crt').optional().describe('The CA of the Admin API, if the system does not trust it.'),
      })
      .optional()
      .describe("How to reach Kong's Admin API."),
    allowPlaintext: z
      .boolean()
      .optional()
      .describe('Lets private keys and tokens cross the network without TLS. Loopback does not need it.'),
    caNamespaces: z
      .array(namespace)
      .max(1000)
      .optional()
      .describe('The only namespaces whose labelled CA Secrets are loaded.'),
    allowedHosts: z
      .array(
        z.object({
          namespace: namespace.describe('The namespace of the Ingress, Gateway or ListenerSet.'),
          hosts: z.array(hostPattern).max(1000).describe('What it may claim: host names, *.DOMAIN (any depth) or *.'),
        }),
      )
      .max(5000)
      .optional()
      .describe('If set, a namespace may claim only the hosts that are listed for it.'),
  }),
  { rule: 'has(self.addresses) != has(self.service)', message: 'set either addresses or service' },
  {
    rule: "(self.type == 'haproxy') == has(self.haproxy)",
    message: 'haproxy is required for type haproxy, and only for it',
  },
  { rule: "self.type == 'kong' || !has(self.kong)", message: 'kong is only for type kong' },
  {
    rule: "self.type == 'kong' || !has(self.addresses) || self.addresses.all(a, !a.contains('/'))",
    message: "HAProxy's addresses are HOST:PORT, with no scheme",
  },
  {
    rule: '!has(self.haproxy) || has(self.haproxy.caFile) || !has(self.caNamespaces) || size(self.caNamespaces) == 0',
    message: 'caNamespaces needs haproxy.caFile',
  },
);

const endpointStatus = z.object({
  address: z.string().describe('Where it is.'),
  state: z
    .enum(['Synced', 'Syncing', 'Paused', 'Incomplete', 'Unreachable', 'Failed', 'Unsupported'])
    .describe('Whether it has every certificate.'),
  certificates: z.int().optional().describe('How many of our certificates it holds.'),
  message: z.string().optional().describe('Why it is not synced.'),
});

const problemStatus = z.object({
  object: z.string().describe('The Ingress, Gateway, ListenerSet, Secret or target that has the problem.'),
  reason: z.string().describe('What is wrong, in one word.'),
  message: z.string().describe('What is wrong, and the fix.'),
});

const ownerStatus = z.object({
  hosts: z.array(z.string()).describe('No other namespace gets these while this one claims them.'),
  kind: z.string().describe('The kind of the object that claims them.'),
  namespace: z.string().describe('Its namespace.'),
  name: z.string().describe('Its name.'),
  className: z.string().optional().describe('The class under which it is served.'),
  secret: z.string().optional().describe('The Secret that serves them, as NAMESPACE/NAME. Absent until one does.'),
  fromCertificate: z.boolean().optional().describe("The object lists no hosts, so these are its certificate's names."),
  notInCertificate: z.boolean().optional().describe('The certificate that serves them is not known to name them.'),
});

const status = {
  fingerprint: z
    .string()
    .optional()
    .describe('A keyed digest of what the endpoints were last told to hold. Absent while a reference has a problem.'),
  certificates: z.int().optional().describe('How many certificates are served.'),
  endpoints: z.array(endpointStatus).optional().describe('Each place that is pushed to.'),
  problemCount: z.int().optional().describe('How many problems there are.'),
  problems: z.array(problemStatus).optional().describe('The first 100 problems.'),
  owners: z.array(ownerStatus).optional().describe('Who has each host. Absent until an endpoint has answered.'),
  plaintextInherited: z
    .boolean()
    .optional()
    .describe('An earlier release served it, so it may use plain text until it has been synced without.'),
};

export const certificateTargets = defineOwnKind({
  kind: 'CertificateTarget',
  plural: 'certificatetargets',
  scope: 'Cluster',
  description: 'A running proxy whose certificates are kept equal to the TLS Secrets of Ingresses and Gateways.',
  spec,
  status,
  columns: [
    { name: 'Type', type: 'string', jsonPath: '.spec.type' },
    { name: 'Certificates', type: 'integer', jsonPath: '.status.certificates' },
    { name: 'Problems', type: 'integer', jsonPath: '.status.problemCount' },
  ],
});

export type TargetSpec = z.output<typeof spec>;
export type TargetStatus = z.output<z.ZodObject<typeof status>>;
export type EndpointStatus = z.output<typeof endpointStatus>;
export type OwnerStatus = z.output<typeof ownerStatus>;
export type ProblemStatus = z.output<typeof problemStatus>;
export type CertificateTarget = CustomObject<TargetStatus>;

import type * as core from 'kubernetes-types/core/v1.js';
import * as z from 'zod';
import type { PublicDependentContext } from '../dependent-loop.ts';
import { defineOwnKind, embedded, objectNameSchema, placementShape, withRules } from '../schema-parts.ts';

/** The API server stores this in each new object, so a later default restarts no proxy that exists. */
const DEFAULT_IMAGE = 'quay.io/oauth2-proxy/oauth2-proxy:v7.15.3';
const LONGEST_CONFIG = 256 * 1024;

const name = objectNameSchema.describe('Its name, in the namespace of the proxy.');
const key = z
  .string()
  .max(253)
  .regex(/^[-._a-zA-Z0-9]+$/)
  .describe('The key that holds the value.');
const secretKeyRef = z.object({ name, key }).describe('A key of a Secret.');
const configMapKeyRef = z.object({ name, key }).describe('A key of a ConfigMap.');

const LONGEST_ALPHA_CONFIG = 64 * 1024;
const stringMap = z.record(z.string(), z.string());

/** Only what knockon reads of a volume is checked here. The API server checks the rest in the Deployment. */
const projection = {
  items: z
    .array(z.looseObject({ key, path: z.string().describe('As in a pod.') }))
    .optional()
    .describe('As in a pod.'),
  optional: z.boolean().optional().describe('As in a pod.'),
};
const namedProjection = z
  .looseObject({ name, ...projection })
  .optional()
  .describe('As in a pod.');
const volume = z.looseObject({
  name: z.string().describe('As in a pod.'),
  configMap: namedProjection,
  secret: z
    .looseObject({ secretName: name, ...projection })
    .optional()
    .describe('As in a pod.'),
  projected: z
    .looseObject({
      sources: z
        .array(z.looseObject({ configMap: namedProjection, secret: namedProjection }))
        .optional()
        .describe('As in a pod.'),
    })
    .optional()
    .describe('As in a pod.'),
}) as z.ZodType as z.ZodType<core.Volume>;
const volumeMount = z.looseObject({
  name: z.string().describe('The name of one of extraVolumes.'),
  mountPath: z.string().describe('As in a container.'),
  subPath: z.string().optional().describe('As in a container.'),
}) as z.ZodType as z.ZodType<core.VolumeMount>;

const specSchema = z.object({
  size: z.int().min(0).max(1000).default(1).describe('How many pods to run.'),
  config: z.string().max(LONGEST_CONFIG).default('').describe('The config file, in TOML. A change rolls the pods.'),
  alphaConfig: z
    .string()
    .max(LONGEST_ALPHA_CONFIG)
    .optional()
    .describe('The file for --alpha-config, in YAML. A change rolls the pods.'),
  envFromExistingSecret: z
    .object({ secretRef: z.object({ name }).describe('A Secret.') })
    .optional()
    .describe('A Secret of environment variables, such as OAUTH2_PROXY_CLIENT_ID. A change rolls the pods.'),
  clientSecret: z
    .object({ secretKeyRef })
    .optional()
    .describe('The OAuth client secret. A change reaches the pods with no restart.'),
  cookieSecret: z
    .object({ secretKeyRef })
    .optional()
    .describe('Encrypts logins. A change rolls the pods and logs everyone out. Generated if it is given nowhere.'),
  authenticatedEmails: withRules(
    z
      .object({ configMapKeyRef: configMapKeyRef.optional(), secretKeyRef: secretKeyRef.optional() })
      .describe('The addresses that may log in, one on each line. A change reaches the pods with no restart.'),
    {
      rule: 'has(self.configMapKeyRef) != has(self.secretKeyRef)',
      message: 'set exactly one of configMapKeyRef and secretKeyRef',
    },
  ).optional(),
  htpasswd: z
    .object({ secretKeyRef })
    .optional()
    .describe('Users with passwords, as "htpasswd -B" writes them. Removing one rolls the pods and logs everyone out.'),
  extraVolumes: z
    .array(volume)
    .max(64)
    .optional()
    .describe('As volumes in a pod. A change to a ConfigMap or Secret that is mounted rolls the pods.'),
  extraVolumeMounts: z.array(volumeMount).max(64).optional().describe('As volumeMounts in a container.'),
  podLabels: stringMap.optional().describe('Added to each pod.'),
  podAnnotations: stringMap.optional().describe('Added to each pod.'),
  serviceAccountName: name.optional().describe('A ServiceAccount for the pods. Without one they get no API token.'),
  image: z.string().max(1024).regex(/^\S+$/).default(DEFAULT_IMAGE).describe('An image of oauth2-proxy 7.'),
  imagePullSecrets: z.array(z.object({ name })).optional().describe('As in a pod.'),
  resources: embedded<core.ResourceRequirements>('As in a container.').optional(),
  ...placementShape,
});

const statusShape = {
  replicas: z.int().optional().describe('How many pods there are.'),
  selector: z.string().optional().describe('Selects the pods, for an autoscaler.'),
  readyReplicas: z.int().optional().describe('How many pods are serving, with the present config or an earlier one.'),
  generatedCookieSecret: z.string().optional().describe('The Secret with the generated cookie secret, if in use.'),
  filesRecord: z.string().optional().describe("knockon's record of the files that need no restart. Not for editing."),
};

export type ProxySpec = z.output<typeof specSchema>;
export type ProxyStatus = z.output<z.ZodObject<typeof statusShape>>;
export type ProxyContext = PublicDependentContext<ProxySpec, ProxyStatus>;
export type OAuth2Proxy = ProxyContext['object'];

export const oauth2Proxies = defineOwnKind({
  kind: 'OAuth2Proxy',
  plural: 'oauth2proxies',
  scope: 'Namespaced',
  description: 'An oauth2-proxy that follows every change to its config and secrets.',
  spec: specSchema,
  status: statusShape,
  scale: {
    specReplicasPath: '.spec.size',
    statusReplicasPath: '.status.replicas',
    labelSelectorPath: '.status.selector',
  },
  columns: [
    { name: 'Size', type: 'integer', jsonPath: '.spec.size' },
    { name: 'Serving', type: 'integer', jsonPath: '.status.readyReplicas' },
    { name: 'Image', type: 'string', jsonPath: '.spec.image', priority: 1 },
  ],
  rules: [
    {
      rule: "self.metadata.name.matches('^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$')",
      message: 'metadata.name also names a Service: start with a letter, use no dots and at most 63 characters',
    },
  ],
});

import * as z from 'zod';
import { allowEmptySchema, renderedFromSchema } from '../../bundles/emptiness.ts';
import { inventorySchema } from '../../bundles/inventory.ts';
import type { CustomKind, CustomObject } from '../../engine/custom-kind.ts';
import { labelSelectorSchema } from '../../engine/label-selector.ts';
import { defineOwnKind, intOrString, withRules } from '../schema-parts.ts';
import { chartSchema } from './charts/schema.ts';

const objectName = (description: string): z.ZodString => z.string().min(1).max(253).describe(description);
const count = (description: string): z.ZodInt => z.int().describe(description);

/** Every pair reads the specs of both of its parents, many times over, so each version of those is parsed once. */
const defineParentKind: typeof defineOwnKind = (definition) => {
  const kind = defineOwnKind(definition);
  const parsed = new WeakMap<object, ReturnType<typeof kind.parseSpec>>();
  return {
    ...kind,
    parseSpec(object) {
      const result = parsed.get(object) ?? kind.parseSpec(object);
      parsed.set(object, result);
      return result;
    },
  };
};

export const fleetClusters = defineParentKind({
  kind: 'FleetCluster',
  plural: 'fleetclusters',
  scope: 'Cluster',
  description: 'A cluster that FleetRegistrations can be installed on.',
  spec: z.object({
    kubeconfigSecret: z
      .object({
        name: objectName("A Secret in knockon's namespace."),
        key: objectName('The key that holds the kubeconfig. Default: value, or else kubeconfig.').optional(),
      })
      .describe('How to reach the cluster.'),
    variables: z
      .record(z.string(), z.string())
      .optional()
      .describe("Values for ${NAME} in manifests. They win over a registration's configSecret."),
  }),
  status: {
    version: z.string().optional().describe('The Kubernetes version that it last reported.'),
    id: z.string().optional().describe('The same for all FleetClusters that lead to one cluster.'),
  },
  columns: [{ name: 'Version', type: 'string', jsonPath: '.status.version' }],
});

const copySchema = z.object({
  kind: z.enum(['Secret', 'ConfigMap']).describe('A Secret needs the label knockon.dev/export: "true".'),
  name: objectName("Its name in knockon's namespace, and the copy's."),
  toNamespace: objectName('Where the copy goes. It may hold variables.'),
});

const manifestsSchema = withRules(
  z.object({
    configMap: objectName("A ConfigMap in knockon's namespace. Every key is read, sorted.").optional(),
    helm: chartSchema.optional(),
    substitute: z.boolean().optional().describe('With false, ${NAME} and $${ stay as they are. Default: true.'),
  }),
  { rule: 'has(self.configMap) != has(self.helm)', message: 'set one of configMap and helm' },
);

const rolloutSchema = z.object({
  revision: z.string().describe('Names the content.'),
  startedAt: z.string().describe('When the first cluster was given it.'),
  changed: z.array(z.string()).describe('The sources that differ from the rollout before, and "spec".'),
  outcome: z.enum(['UnderWay', 'Delivered', 'Failed', 'RolledBack', 'Superseded']).describe('How it has ended.'),
});

const countsSchema = z.object({
  total: count('Clusters that match.'),
  current: count('Clusters that have the present content, and are healthy.'),
  updating: count('Clusters whose turn it is, or whose workloads are not yet healthy.'),
  waiting: count('Clusters that wait for their turn.'),
  failed: count('Clusters that refused the content, or whose workloads have failed.'),
  unreachable: count('Clusters that do not answer.'),
});

export const fleetRegistrations = defineParentKind({
  kind: 'FleetRegistration',
  plural: 'fleetregistrations',
  scope: 'Cluster',
  description: 'A bundle of manifests, Secrets and ConfigMaps to keep current on many clusters.',
  spec: z.object({
    manifests: z.array(manifestsSchema).max(100).optional().describe('What to install.'),
    targetNamespace: objectName(
      'For objects that name no namespace. It may hold variables. Default: default.',
    ).optional(),
    configSecret: z
      .object({ name: objectName('A Secret in knockon\'s namespace, with the label knockon.dev/export: "true".') })
      .optional()
      .describe('Values for ${NAME} in the manifests.'),
    copy: z.array(copySchema).max(500).optional().describe('Secrets and ConfigMaps to copy byte for byte.'),
    clusterSelector: labelSelectorSchema.optional().describe('Which FleetClusters get it. Absent: all.'),
    rollout: z
      .object({
        maxUnavailable: withRules(
          intOrString(
            'How many clusters take a change at once: a count, or a percentage such as 25%. Default: all, or 1 with rollback.',
          ),
          {
            rule: "type(self) == int ? self >= 1 : self.matches('^(100|[1-9][0-9]?)%$')",
            message: 'must be a number of at least 1, without quotes, or a percentage from 1% to 100%',
          },
        ).optional(),
        onFailure: z
          .enum(['halt', 'rollback'])
          .optional()
          .describe('With rollback, a cluster that fails gets its last good content back. Default: halt.'),
        soak: withRules(
          z
            .string()
            .max(32)
            .describe('How long a cluster must stay healthy before it gives up its place, such as 10m.'),
          {
            rule: "self.matches('^(0|([0-9]+([.][0-9]+)?(ms|s|m|h|d))+)$')",
            message: 'must be a duration, such as 90s or 1h30m',
          },
        ).optional(),
      })
      .optional()
      .describe('How a change or a removal is paced.'),
    dependsOn: z
      .array(objectName('A FleetRegistration.'))
      .max(50)
      .optional()
      .describe('On each cluster it waits until these are healthy, and is removed before them.'),
    allowEmpty: allowEmptySchema,
    suspend: z.boolean().optional().describe('Holds changes, repairs and removals.'),
  }),
  status: {
    clusters: countsSchema.optional().describe('How far the matching clusters are.'),
    revision: z.string().optional().describe('Names the content that was last rolled out.'),
    key: z.string().optional().describe('The id of the key that made the digests.'),
    inputs: z.record(z.string(), z.string()).optional().describe('A keyed digest of each source of that content.'),
    history: z.array(rolloutSchema).optional().describe('The last ten rollouts, oldest first.'),
  },
  columns: ['Current', 'Updating', 'Waiting', 'Failed', 'Unreachable'].map((name) => ({
    name,
    type: 'integer',
    jsonPath: `.status.clusters.${name.toLowerCase()}`,
  })),
});

const revisionSchema = z.object({
  key: z.string().describe('The id of the key that made the hashes.'),
  registrationHash: z.string().describe("Covers the registration's manifests, variables and copies."),
  clusterHash: z.string().describe("Covers the cluster's variables, as far as they are used."),
});

const phaseSchema = z.enum(['Current', 'Updating', 'Waiting', 'Failed', 'Unreachable', 'Removing']);

const parentReference = (kind: string): z.ZodType<{ name: string }> =>
  withRules(z.object({ name: objectName('Its name.') }).describe(`The ${kind}.`), {
    rule: 'self == oldSelf',
    message: 'cannot be changed',
  });

export const fleetInstallations = defineOwnKind({
  kind: 'FleetInstallation',
  plural: 'fleetinstallations',
  scope: 'Cluster',
  description: 'One FleetRegistration on one FleetCluster. knockon makes these.',
  spec: z.object({
    registrationRef: parentReference('FleetRegistration'),
    clusterRef: parentReference('FleetCluster'),
    revision: revisionSchema.optional().describe('The content that it may apply. It is set when its turn comes.'),
  }),
  status: {
    phase: phaseSchema.optional().describe('How far it is.'),
    taken: revisionSchema.optional().describe('The last content that it began to apply.'),
    completed: z.boolean().optional().describe('Whether that content has been healthy.'),
    appliedAt: z.string().optional().describe("When that content was applied, by the cluster's clock."),
    content: z.string().optional().describe('The Secret that keeps what the cluster is given.'),
    lastGood: z.string().optional().describe('The Secret that keeps the last content that was healthy before that.'),
    mayRollBack: z.boolean().optional().describe('Whether a failure would be explained by the change.'),
    rolledBack: z
      .object({
        from: z.string().optional().describe('The Secret that keeps the content that was taken back.'),
        because: z.string().describe('Why.'),
      })
      .optional()
      .describe('Set while it has its last good content in place of the present one.'),
    asWritten: z.boolean().optional().describe('False while it has text that an earlier knockon altered.'),
    soakingSince: z.string().optional().describe('Since when it has been healthy, while it waits out rollout.soak.'),
    renderedFrom: renderedFromSchema,
    inventory: inventorySchema,
  },
  columns: [
    { name: 'Registration', type: 'string', jsonPath: '.spec.registrationRef.name' },
    { name: 'Cluster', type: 'string', jsonPath: '.spec.clusterRef.name' },
  ],
});

type SpecOf<Kind> = Kind extends CustomKind<infer Spec, unknown> ? Spec : never;
type ObjectOf<Kind> = Kind extends CustomKind<unknown, infer Status> ? CustomObject<Status> : never;

export type Cluster = ObjectOf<typeof fleetClusters>;
export type Registration = ObjectOf<typeof fleetRegistrations>;
export type RegistrationSpec = SpecOf<typeof fleetRegistrations>;
/** The API server checks all that the schema of its spec says. */
export type Installation = ObjectOf<typeof fleetInstallations> & { spec: SpecOf<typeof fleetInstallations> };
export type Copy = z.infer<typeof copySchema>;
export type Rollout = z.infer<typeof rolloutSchema>;
export type Counts = z.infer<typeof countsSchema>;
export type Revision = z.infer<typeof revisionSchema>;
export type Phase = z.infer<typeof phaseSchema>;

import * as z from 'zod';
import { allowEmptySchema, renderedFromSchema } from '../../bundles/emptiness.ts';
import { inventorySchema } from '../../bundles/inventory.ts';
import type { CustomKind, CustomObject } from '../../engine/custom-kind.ts';
import { labelSelectorSchema } from '../../engine/label-selector.ts';
import { defineOwnKind, withRules } from '../schema-parts.ts';
import { overridesSchema, unsupported } from './overrides-schema.ts';

export const FINALIZER = 'knockon.dev/provider';

const text = (description: string): z.ZodOptional<z.ZodString> => z.string().trim().optional().describe(description);

const sourceSchema = z.object({
  name: z.string().trim().min(1).describe('Its name.'),
  namespace: text("One of --provider-namespaces. Default: the provider's."),
});

const patchSchema = z.object({
  patch: z.string().describe('YAML: a list is a JSON patch, and an object a strategic merge patch.'),
  target: z
    .object({
      group: text('Their API group.'),
      version: text('Their API version.'),
      kind: text('Their kind.'),
      name: text('Their name.'),
      namespace: text('Their namespace.'),
      labelSelector: text('Their labels, as for kubectl -l.'),
    })
    .optional()
    .describe('Which objects to patch. Default: all.'),
});

const specSchema = withRules(
  z.object({
    version: text('Such as v1.11.0. Default: the latest at the time, which then stays.'),
    configSecret: sourceSchema.optional().describe('The Secret with the variables, and credentials for downloads.'),
    secretName: unsupported(z.string(), 'use configSecret.name'),
    secretNamespace: unsupported(z.string(), 'use configSecret.namespace'),
    fetchConfig: z
      .object({
        url: text('https://github.com/OWNER/REPOSITORY/releases/latest/FILE, or with a tag for latest.'),
        oci: text('HOST/REPOSITORY, with :TAG or @sha256:DIGEST if you like.'),
        selector: labelSelectorSchema.optional().describe("ConfigMaps in the provider's namespace, one to a version."),
      })
      .optional()
      .describe('Where the releases are: one of url, oci and selector. A well-known provider needs none.'),
    additionalManifests: sourceSchema.optional().describe('A ConfigMap whose key "manifests" is installed too.'),
    allowEmpty: allowEmptySchema,
    ...overridesSchema.shape,
    additionalDeployments: z
      .record(z.string(), overridesSchema)
      .optional()
      .describe('Changes to Deployments, by name.'),
    manifestPatches: z
      .array(z.string())
      .optional()
      .describe('Strategic merge patches in YAML, each for the objects of its kind and, if it has one, its name.'),
    patches: z.array(patchSchema).optional().describe('Patches, applied in order.'),
  }),
  { rule: '!(has(self.manifestPatches) && has(self.patches))', message: 'set manifestPatches or patches, not both' },
);

const statusShape = {
  installedVersion: z.string().optional().describe('The version that was last installed in full.'),
  contract: z.string().optional().describe('The Cluster API contract that it follows.'),
  resolvedVersion: z.string().optional().describe('What "latest" was when knockon looked. It does not look again.'),
  fingerprint: z.string().optional().describe('A keyed digest of what was installed. Absent after a failure.'),
  availableVersions: z
    .array(z.string())
    .optional()
    .describe('The last two minor versions that ran. It can go back to the older.'),
  shipped: z
    .record(z.string(), z.int())
    .optional()
    .describe('How many objects of each kind the installed release has.'),
  strategicFrom: z
    .int()
    .optional()
    .describe('The first generation whose patches merge lists. Before it they replace them.'),
  renderedFrom: renderedFromSchema,
  inventory: inventorySchema,
};

export type ProviderSpec = z.infer<typeof specSchema>;
export type ProviderFacts = z.infer<z.ZodObject<typeof statusShape>>;
export type ProviderObject = CustomObject<ProviderFacts>;

/** As clusterctl spells it in file names. */
export type ProviderType =
  'core' | 'bootstrap' | 'control-plane' | 'infrastructure' | 'ipam' | 'addon' | 'runtimeextension';

export interface ProviderKind extends CustomKind<ProviderSpec, ProviderFacts> {
  type: ProviderType;
}

/** Upstream's short names are left to it, so that both sets of CRDs can be there during a move. */
function providerKind(kind: string, type: ProviderType): ProviderKind {
  const defined = defineOwnKind({
    kind,
    plural: `${kind.toLowerCase()}s`,
    scope: 'Namespaced',
    description: `A Cluster API ${type} provider, installed in this namespace.`,
    spec: specSchema,
    status: statusShape,
    columns: [{ name: 'Installed', type: 'string', jsonPath: '.status.installedVersion' }],
  });
  return { ...defined, type };
}

export const coreKind = providerKind('CoreProvider', 'core');

export const providerKinds: readonly ProviderKind[] = [
  coreKind,
  providerKind('BootstrapProvider', 'bootstrap'),
  providerKind('ControlPlaneProvider', 'control-plane'),
  providerKind('InfrastructureProvider', 'infrastructure'),
  providerKind('IPAMProvider', 'ipam'),
  providerKind('AddonProvider', 'addon'),
  providerKind('RuntimeExtensionProvider', 'runtimeextension'),
];

// The External Secrets Operator fetches keys from a store, and may then build others from them by templates.
import * as z from 'zod';
import type { Manifest } from '../../kube/objects.ts';
import { matchesSelector } from '../../kube/selectors.ts';
import { parseSourceKind } from '../../sources/reference.ts';
import {
  type ProducerKind,
  type Product,
  type Recipe,
  type Surroundings,
  templateMetadata,
  templateRecipe,
  textMap,
} from './product.ts';

const GROUP = 'external-secrets.io';
const VERSIONS = ['v1', 'v1beta1'];

// These are the CRD's defaults, so that with no cluster to ask, spelling one out is no change.
const strategies = {
  conversionStrategy: z.string().default('Default'),
  decodingStrategy: z.string().default('None'),
  nullBytePolicy: z.string().default('Ignore'),
};
const remoteRef = z.looseObject({ ...strategies, metadataPolicy: z.string().default('None') });
const storeRef = z.object({ name: z.string().optional(), kind: z.string().default('SecretStore') });
const sourceRef = z.object({
  storeRef: storeRef.optional(),
  generatorRef: z.object({ kind: z.string(), name: z.string() }).optional(),
});
const templateSource = z.object({
  name: z.string(),
  items: z.array(z.object({ key: z.string(), templateAs: z.string().default('Values') })),
});
const templateSchema = z.object({
  type: z.string().optional(),
  metadata: templateMetadata.optional(),
  mergePolicy: z.string().default('Replace'),
  data: textMap.default({}),
  templateFrom: z
    .array(
      z.object({
        target: z.string().default('Data'),
        literal: z.string().optional(),
        configMap: templateSource.optional(),
        secret: templateSource.optional(),
      }),
    )
    .default([]),
});
const specSchema = z.object({
  secretStoreRef: storeRef.optional(),
  refreshPolicy: z.string().default('Periodic'),
  refreshInterval: z.coerce.string().optional(),
  data: z.array(z.object({ secretKey: z.string(), remoteRef, sourceRef: sourceRef.optional() })).default([]),
  dataFrom: z
    .array(
      z.object({
        extract: remoteRef.optional(),
        find: z.looseObject(strategies).optional(),
        rewrite: z.unknown().optional(),
        sourceRef: sourceRef.optional(),
      }),
    )
    .default([]),
  target: z
    .object({
      name: z.string().optional(),
      creationPolicy: z.string().default('Owner'),
      immutable: z.boolean().optional(),
      manifest: z.object({ kind: z.string() }).optional(),
      template: templateSchema.optional(),
    })
    .prefault({}),
});
type Spec = z.infer<typeof specSchema>;
type Keys = Pick<Product, 'keys' | 'unnamedKeys'>;
type Owner = z.infer<typeof templateMetadata> & { name: string; namespace: string };

export const externalSecret: ProducerKind = {
  group: GROUP,
  kind: 'ExternalSecret',
  plural: 'externalsecrets',
  versions: VERSIONS,
  productsOf(object, surroundings) {
    const { spec, metadata } = z.object({ spec: specSchema, metadata: templateMetadata }).parse(object);
    const { name, namespace = '' } = object.metadata;
    return productsOf(spec, { ...metadata, name, namespace }, surroundings);
  },
};

const selector = z.object({
  matchLabels: textMap.default({}),
  matchExpressions: z
    .array(z.object({ key: z.string(), operator: z.string(), values: z.array(z.string()).optional() }))
    .default([]),
});
const clusterSpecSchema = z.object({
  externalSecretName: z.string().optional(),
  externalSecretMetadata: templateMetadata.optional(),
  externalSecretSpec: specSchema,
  namespaces: z.array(z.string()).default([]),
  namespaceSelector: selector.optional(),
  namespaceSelectors: z.array(selector).default([]),
});

export const clusterExternalSecret: ProducerKind = {
  group: GROUP,
  kind: 'ClusterExternalSecret',
  plural: 'clusterexternalsecrets',
  versions: VERSIONS,
  clusterScoped: true,
  productsOf(object, surroundings) {
    const { spec } = z.object({ spec: clusterSpecSchema }).parse(object);
    const selectors = [...spec.namespaceSelectors, ...(spec.namespaceSelector ? [spec.namespaceSelector] : [])];
    const isSelected = ({ metadata: { name, labels } }: Manifest): boolean =>
      selectors.some((each) => matchesSelector(each, { 'kubernetes.io/metadata.name': name, ...labels }));
    const selected = surroundings.namespaces.filter(isSelected).map(({ metadata }) => metadata.name);
    const name = spec.externalSecretName || object.metadata.name;
    return [...new Set([...spec.namespaces, ...selected])].flatMap((namespace) =>
      productsOf(spec.externalSecretSpec, { ...spec.externalSecretMetadata, name, namespace }, surroundings),
    );
  },
};

function productsOf(spec: Spec, owner: Owner, surroundings: Surroundings): Omit<Product, 'producer'>[] {
  const { name, creationPolicy, immutable, manifest, template } = spec.target;
  const kind = parseSourceKind(manifest?.kind ?? 'Secret');
  if (creationPolicy === 'None' || !kind) return [];
  const fetched = fetchedKeys(spec, owner, surroundings);
  const { labels, annotations } = template ? (template.metadata ?? {}) : owner;
  const merges = creationPolicy === 'Merge' || creationPolicy === 'CreateOrMerge';
  return [
    {
      source: { kind, namespace: owner.namespace, name: name || owner.name },
      ...(template ? templatedKeys(template, fetched, owner.namespace, surroundings) : fetched),
      labels,
      annotations,
      type: template?.type,
      immutable,
      needsExisting: creationPolicy === 'Merge',
      shared: merges,
      keepsOtherKeys: merges,
      outlivesProducer: creationPolicy !== 'Owner',
      frozenBy: whyFrozen(spec),
    },
  ];
}

function whyFrozen({ target, refreshPolicy, refreshInterval = '1h' }: Spec): string | undefined {
  if (target.immutable) return 'its target is immutable';
  if (refreshPolicy === 'CreatedOnce') return 'its refreshPolicy is CreatedOnce';
  return refreshPolicy === 'Periodic' && !/[1-9]/.test(refreshInterval) ? 'its refreshInterval is 0' : undefined;
}

function fetchedKeys(spec: Spec, owner: Owner, surroundings: Surroundings): Keys {
  const { 'kubectl.kubernetes.io/last-applied-configuration': lastApplied, ...annotations } = owner.annotations ?? {};
  const anyEdit = [spec, owner.labels ?? {}, annotations];
  // Any edit fetches every key again. That matters only where no timer would, or where a sync is asked for.
  const sync =
    spec.refreshPolicy === 'OnChange'
      ? anyEdit
      : (annotations['force-sync'] ?? annotations['external-secrets.io/force-sync']);
  const originOf = (from: z.infer<typeof sourceRef> | undefined): unknown => {
    const { kind = '', name = '' } = from?.generatorRef ?? from?.storeRef ?? spec.secretStoreRef ?? {};
    const group = from?.generatorRef ? `generators.${GROUP}` : GROUP;
    const content = surroundings.contentOf(`${kind}.${group}`, { namespace: owner.namespace, name });
    // A generator runs again at every sync.
    return [kind, name, content, from?.generatorRef ? anyEdit : sync];
  };
  const everyFrom = spec.dataFrom.map(({ sourceRef, ...from }) => [from, originOf(sourceRef)]);
  return {
    keys: new Map(spec.data.map((each) => [each.secretKey, { inputs: [each.remoteRef, originOf(each.sourceRef)] }])),
    unnamedKeys: everyFrom.length > 0 ? { inputs: everyFrom } : undefined,
  };
}

function templatedKeys(
  template: z.infer<typeof templateSchema>,
  fetched: Keys,
  namespace: string,
  surroundings: Surroundings,
): Keys {
  const hasNone = Object.keys(template.data).length + template.templateFrom.length === 0;
  const keepsFetched = hasNone || template.mergePolicy === 'Merge';
  const keys = new Map<string, Recipe>(keepsFetched ? fetched.keys : []);
  const allFetched = [Object.fromEntries(fetched.keys), fetched.unnamedKeys];
  const rendered: unknown[] = [];
  for (const { target, literal, configMap, secret } of template.templateFrom) {
    if (target.toLowerCase() !== 'data') continue;
    if (literal !== undefined) rendered.push(literal);
    for (const [kind, from] of [['ConfigMap', configMap] as const, ['Secret', secret] as const]) {
      for (const { key, templateAs } of from?.items ?? []) {
        const data = textMap.safeParse(surroundings.contentOf(kind, { namespace, name: from?.name ?? '' })).data;
        const text = [kind, from?.name, key, data?.[key]];
        if (templateAs === 'Values') keys.set(key, { inputs: [text, allFetched] });
        else rendered.push(text);
      }
    }
  }
  for (const [key, text] of Object.entries(template.data)) {
    if (key.includes('{{')) rendered.push([key, text]);
    else keys.set(key, templateRecipe(text, fetched.keys, fetched.unnamedKeys));
  }
  if (rendered.length > 0) return { keys, unnamedKeys: { inputs: [rendered, allFetched] } };
  return { keys, unnamedKeys: keepsFetched ? fetched.unnamedKeys : undefined };
}

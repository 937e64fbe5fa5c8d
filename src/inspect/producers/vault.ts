// The Vault Secrets Operator copies the fields of Vault's reply into a Secret. Only Vault knows their names.
import * as z from 'zod';
import { type ProducerKind, type Recipe, secretBeside, templateMetadata } from './product.ts';

const GROUP = 'secrets.hashicorp.com';

/** The operator calls Argo's kind `argo.Rollout`. */
const targetKind = z.string().transform((kind) => kind.replace(/^argo\./, ''));

const specSchema = z.looseObject({
  destination: templateMetadata.extend({
    name: z.string(),
    create: z.boolean().default(false),
    type: z.string().optional(),
    transformation: z
      .object({
        excludeRaw: z.boolean().default(false),
        excludes: z.array(z.string()).default([]),
        includes: z.array(z.string()).default([]),
        templates: z.record(z.string(), z.object({ text: z.string() })).default({}),
        transformationRefs: z.array(z.looseObject({ name: z.string(), namespace: z.string().optional() })).default([]),
      })
      .prefault({}),
  }),
  rolloutRestartTargets: z.array(z.object({ kind: targetKind, name: z.string() })).default([]),
});
type Spec = z.infer<typeof specSchema>;

/** `replyOf` gives the recipe of what Vault answers. */
function vaultKind(kind: string, replyOf: (spec: Spec) => Recipe): ProducerKind {
  return {
    group: GROUP,
    kind,
    plural: `${kind.toLowerCase()}s`,
    versions: ['v1beta1'],
    productsOf(object, surroundings) {
      const { spec } = z.object({ spec: specSchema }).parse(object);
      const { name, create, type, labels, annotations, transformation } = spec.destination;
      const { excludeRaw, excludes, includes, templates, transformationRefs } = transformation;
      const { namespace } = object.metadata;
      const reply = replyOf(spec);
      const fromReply = (more: unknown): Recipe => ({ ...reply, inputs: [reply.inputs, more] });
      const shared = transformationRefs.map((each) => [
        each,
        surroundings.contentOf(`SecretTransformation.${GROUP}`, { namespace, ...each }),
      ]);

      // A flag of the operator can leave `_raw` out.
      const keys = new Map<string, Recipe>(excludeRaw ? [] : [['_raw', { ...reply, optional: true }]]);
      for (const [key, { text }] of Object.entries(templates))
        keys.set(key, text.includes('{{') ? fromReply([text, shared]) : { value: Buffer.from(text) });
      if (kind === 'VaultPKISecret' && type === 'kubernetes.io/tls')
        for (const key of ['tls.crt', 'tls.key']) keys.set(key, keys.get(key) ?? reply);
      const namesAllKeys = excludes.includes('.*') && shared.length === 0;
      return [
        {
          source: secretBeside(object, name),
          keys,
          unnamedKeys: namesAllKeys ? undefined : fromReply([excludes, includes, shared]),
          labels,
          annotations,
          type,
          needsExisting: !create,
          outlivesProducer: !create,
          restarts:
            spec.hmacSecretData === false ? [] : spec.rolloutRestartTargets.map((each) => ({ ...each, namespace })),
        },
      ];
    },
  };
}

function requestIn(spec: Spec): Recipe {
  const fields = ['vaultAuthRef', 'namespace', 'mount', 'path', 'type', 'version', 'params', 'requestHTTPMethod'];
  return { inputs: fields.map((field) => spec[field]) };
}

/** Any edit makes the operator ask again, and Vault answers each request with new credentials. */
function newOnAnyEdit(spec: Spec): Recipe {
  return { decisive: { spec } };
}

export const vaultKinds = [
  vaultKind('VaultStaticSecret', requestIn),
  vaultKind('VaultDynamicSecret', (spec) => (spec.allowStaticCreds ? requestIn(spec) : newOnAnyEdit(spec))),
  vaultKind('VaultPKISecret', newOnAnyEdit),
];

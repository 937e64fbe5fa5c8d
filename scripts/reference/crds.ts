import { CONTROLLER_NAMES } from '../../src/controllers/names.ts';
import { loadController } from '../../src/controllers/registry.ts';
import { commonStatusShape } from '../../src/engine/conditions.ts';
import { crdOf } from '../../src/engine/crd.ts';
import { code, plain, table } from './markdown.ts';

interface Schema {
  type?: string;
  description?: string;
  default?: unknown;
  enum?: string[];
  required?: string[];
  properties?: Record<string, Schema>;
  additionalProperties?: Schema;
  items?: Schema;
}

/** Status fields in which knockon keeps its own notes. The manual leaves them out, so that no script relies on them. */
const BOOKKEEPING = new Set([
  'appliedAt',
  'asWritten',
  'completed',
  'content',
  'filesRecord',
  'inputs',
  'key',
  'lastGood',
  'mayRollBack',
  'plaintextInherited',
  'renderedFrom',
  'shipped',
  'strategicFrom',
  'taken',
]);

export async function crdsPage(): Promise<string[]> {
  const blocks = [
    '# Custom resources',
    'Every kind is in `knockon.dev/v1alpha1`. The `workloads` controller has none: it takes [annotations](annotations.md).',
    'A field is a string or an object, unless a type is given. Every kind also has `status.conditions` and `status.observedGeneration`. `knockon crds` and `kubectl explain` show the full schemas, with their limits.',
  ];
  for (const controller of CONTROLLER_NAMES) {
    /** Kinds with the same fields, as the providers are, share a table. */
    const kindsByTable = new Map<string, { kind: string; scope: string }[]>();
    for (const kind of (await loadController(controller)).kinds) {
      const { spec, status } = crdOf(kind).spec.versions[0].schema.openAPIV3Schema.properties;
      const text = table(['Field', 'Meaning'], [...rowsBelow(spec, 'spec'), ...statusRows(status)]);
      kindsByTable.set(text, [...(kindsByTable.get(text) ?? []), kind.definition]);
    }
    for (const [text, [first, ...others]] of kindsByTable) {
      const scope = first.scope === 'Cluster' ? 'cluster-scoped' : 'namespaced';
      const alike =
        others.length > 0 ? ` These have the same fields: ${others.map(({ kind }) => kind).join(', ')}.` : '';
      const about = `This kind is ${scope}, and belongs to the [${controller} controller](../controllers/${controller}.md).`;
      blocks.push(`## ${first.kind}`, about + alike, text);
    }
  }
  return blocks;
}

const fieldsOf = (schema: Schema): [string, Schema][] => Object.entries((schema.items ?? schema).properties ?? {});

/** Nobody writes a status, so the fields of its parts are only named. */
function statusRows(status: Schema): string[][] {
  return fieldsOf(status)
    .filter(([name]) => !(name in commonStatusShape) && !BOOKKEEPING.has(name))
    .map(([name, field]) => [
      heading(`status.${name}`, field),
      sentences(plain(field.description), choicesOf(field), partsOf(field)),
    ]);
}

/** `seen` has the fields whose own fields are listed already, so that a part which is used twice is listed once. */
function rowsBelow(schema: Schema, path: string, seen = new Map<string, string>()): string[][] {
  if (schema.items) return rowsBelow(schema.items, `${path}[]`, seen);
  if (schema.additionalProperties) return rowsBelow(schema.additionalProperties, `${path}.NAME`, seen);
  // A field that exists only to be refused by name is no part of the API.
  const fields = fieldsOf(schema).filter(([, { description }]) => !description?.startsWith('Not supported'));
  const rows = fields.flatMap(([name, field]) => {
    const fieldPath = `${path}.${name}`;
    if (isKubernetesField(field)) return [];
    const row = (more?: string): string[] => [
      heading(fieldPath, field),
      sentences(
        schema.required?.includes(name) ? 'Required.' : '',
        plain(field.description),
        choicesOf(field),
        defaultOf(field),
        more,
      ),
    ];
    if (field.properties?.matchExpressions) return [row('It is a label selector.')];
    // Its fields are Kubernetes' own, of which the schema checks only a few.
    if ('x-kubernetes-preserve-unknown-fields' in (field.items ?? field)) return [row()];
    if (isReference(field)) return [row(partsOf(field))];
    const parts = JSON.stringify(field.properties);
    const twin = parts && seen.get(parts);
    if (twin) return [row(`It has the fields of ${code(twin)}.`)];
    if (parts) seen.set(parts, fieldPath);
    return [row(), ...rowsBelow(field, fieldPath, seen)];
  });
  const [first, ...others] = fields.filter(([, field]) => isKubernetesField(field)).map(([name]) => name);
  return first ? [...rows, [[`${path}.${first}`, ...others].map(code).join(', '), 'As in a pod.']] : rows;
}

function isKubernetesField({ description = '' }: Schema): boolean {
  return /^As in a (pod|container)\.$/.test(description);
}

/** Whether it only names an object, or a key of one. */
function isReference(schema: Schema): boolean {
  const fields = fieldsOf(schema);
  return fields.length > 0 && fields.every(([name]) => ['namespace', 'name', 'key'].includes(name));
}

/** Names the fields, each with its choices or its default if it has any. */
function partsOf(schema: Schema): string {
  const parts = fieldsOf(schema).map(([name, field]) => {
    const note = choicesOf(field) || defaultOf(field) || plain(/Default: .*/.exec(field.description ?? '')?.[0]);
    return note ? `${code(name)} (${note[0].toLowerCase()}${note.slice(1, -1)})` : code(name);
  });
  return parts.length > 0 ? `Fields: ${parts.join(', ')}.` : '';
}

function choicesOf(field: Schema): string {
  const choices = field.enum ?? field.items?.enum;
  return choices ? `Choices: ${choices.map((choice) => code(choice || '""')).join(', ')}.` : '';
}

function defaultOf(field: Schema): string {
  return field.default === undefined || field.type === 'object'
    ? ''
    : `Default: ${code(JSON.stringify(field.default))}.`;
}

const sentences = (...parts: (string | undefined)[]): string => parts.filter(Boolean).join(' ');

function heading(path: string, field: Schema): string {
  const type = typeOf(field);
  return ['string', 'object'].includes(type) ? code(path) : `${code(path)} (${type})`;
}

function typeOf(schema: Schema): string {
  if (schema.items) return 'list';
  if (schema.additionalProperties) return 'map';
  return schema.type ?? ('x-kubernetes-int-or-string' in schema ? 'integer or string' : 'any');
}

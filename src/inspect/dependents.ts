import type { DependentKind } from '../controllers/controller.ts';
import { CONTROLLER_NAMES, type ControllerName } from '../controllers/names.ts';
import { loadController } from '../controllers/registry.ts';
import { withDescribedKinds } from '../controllers/workloads/kinds/with-described.ts';
import { parseWorkloadKind } from '../controllers/workloads/settings.ts';
import type { CustomKind } from '../engine/custom-kind.ts';
import { labelOf, type View, type Watch } from '../engine/view.ts';
import { intendedName } from '../kube/annotation-names.ts';
import { ExplainedError } from '../kube/errors.ts';
import { isNamedBy } from '../kube/kind-names.ts';
import type { KubeObject } from '../kube/objects.ts';
import { nameSome } from '../kube/wording.ts';
import { GROUP } from '../names.ts';
import { sourceMetadata } from '../sources/metadata.ts';
import { parseSourceKind, type Reference, SOURCE_KINDS } from '../sources/reference.ts';
import type { Operator } from './operator.ts';

/** A kind of dependent, with what the commands need to know about its controller. */
export interface KnownKind extends DependentKind {
  controller: ControllerName;
  enabled: boolean;
  shortNames: readonly string[];
  /** Set for our own kinds. */
  custom: CustomKind | undefined;
}

export interface Dependent {
  kind: KnownKind;
  object: KubeObject;
}

/** How every command's data names a dependent. */
export interface DependentId {
  kind: string;
  namespace?: string | undefined;
  name: string;
}

export async function loadKinds({
  settings,
  controllers,
}: Pick<Operator, 'settings' | 'controllers'>): Promise<KnownKind[]> {
  const kinds: KnownKind[] = [];
  const { settings: withKinds } = await withDescribedKinds(settings);
  for (const name of CONTROLLER_NAMES) {
    const controller = await loadController(name);
    const enabled = controllers?.includes(name) ?? true;
    for (const kind of controller.dependents(withKinds)) {
      const custom = controller.kinds.find(({ watch }) => watch === kind.watch);
      const { shortNames = [] } = custom?.definition ?? kind;
      const off = {
        effect: () => ({ action: 'none', why: `the ${name} controller is not enabled` }),
        predict: undefined,
        otherInputs: undefined,
      };
      kinds.push({ ...kind, ...(enabled ? {} : off), controller: name, enabled, shortNames, custom });
    }
  }
  return kinds;
}

export function isOurs({ watch }: DependentKind): boolean {
  return watch.resource.group === GROUP;
}

export function watchesFor(kinds: readonly KnownKind[]): Watch[] {
  return [
    ...kinds.flatMap(({ watch, alsoReads = [] }) => [watch, ...alsoReads]),
    ...SOURCE_KINDS.map((kind) => sourceMetadata[kind]),
  ];
}

/** Sorted by namespace, kind and name. */
export function dependentsIn(view: View, kinds: readonly KnownKind[], namespace?: string): Dependent[] {
  const sortKey = (dependent: Dependent): string =>
    `${dependent.object.metadata.namespace ?? ''} ${displayName(idOf(dependent))}`;
  return kinds
    .flatMap((kind) => view.list(kind.watch, { namespace }).map((object) => ({ kind, object })))
    .map((dependent) => ({ dependent, key: sortKey(dependent) }))
    .sort((a, b) => (a.key < b.key ? -1 : 1))
    .map(({ dependent }) => dependent);
}

export function idOf({ kind, object: { metadata } }: Dependent): DependentId {
  return { kind: labelOf(kind.watch), namespace: metadata.namespace, name: metadata.name };
}

export function displayName({ kind, name }: DependentId): string {
  return `${kind.toLowerCase()}/${name}`;
}

export function splitName(text: string): string[] {
  return text
    .trim()
    .toLowerCase()
    .split(/\s*\/\s*/);
}

/** Reads `deploy/web` as kubectl does. */
export function parseDependentName(text: string, kinds: readonly KnownKind[]): { kind: KnownKind; name: string } {
  const [kindText = '', name, ...extra] = splitName(text);
  if (name && parseSourceKind(kindText))
    throw new ExplainedError(`"${text}" is a source; "knockon who ${text.trim()}" lists what depends on it`);
  if (name && extra.length === 0) return { kind: parseDependentKind(kindText, kinds), name };
  if (findKind(kindText, kinds) && !name) throw new ExplainedError(`name one, like ${kindText}/web`);
  const advice = extra.length > 0 ? 'deploy/web, with any namespace after -n' : `deploy/${kindText || 'web'}`;
  throw new ExplainedError(`"${text}" is not KIND/NAME; write it like ${advice}`);
}

/** Reads `deploy` as kubectl does. */
export function parseDependentKind(text: string, kinds: readonly KnownKind[]): KnownKind {
  const word = text.trim().toLowerCase();
  const kind = findKind(word, kinds);
  if (kind) return kind;
  const namesOf = (some: readonly KnownKind[]): string[] => some.map(({ watch }) => labelOf(watch).toLowerCase());
  // Two edits turn any short name into "job".
  const intended = word.length > 4 && intendedName(word, [...namesOf(kinds), 'deploy', 'configmap', 'secret']);
  const advice = intended
    ? `did you mean ${intended}?`
    : `write KIND/NAME, like deploy/${word}. The kinds are ${nameSome(namesOf(kinds.filter(({ enabled }) => enabled)), 8)}`;
  throw new ExplainedError(`"${text}" is not a kind that knockon looks after; ${advice}`);
}

function findKind(text: string, kinds: readonly KnownKind[]): KnownKind | undefined {
  const findBy = (word: string): KnownKind | undefined =>
    kinds.find(({ watch, shortNames }) => isNamedBy(word, watch.resource, shortNames));
  return findBy(text) ?? findBy((parseWorkloadKind(text) ?? text).toLowerCase().replace(/\..*/, ''));
}

export function isIgnored({ keys }: Reference): boolean {
  return keys?.length === 0;
}

export function describeKeys({ keys, except = [] }: Pick<Reference, 'keys' | 'except'>): string {
  if (keys) return keys.length > 0 ? keys.join(', ') : '(ignored)';
  return except.length > 0 ? `all but ${except.join(', ')}` : 'all';
}

/** Joins the references that differ only in their keys, such as the many `env` entries of one container. */
export function byRoute(references: readonly Reference[]): Reference[] {
  const routes = new Map<string, Reference>();
  for (const reference of references) {
    const { source, route, keys } = reference;
    const name = JSON.stringify([
      source.kind,
      source.namespace,
      source.name,
      route,
      keys === undefined && reference.except,
    ]);
    const earlier = routes.get(name);
    const joined = earlier?.keys && keys ? [...new Set([...earlier.keys, ...keys])] : keys;
    routes.set(name, { ...reference, keys: joined, optional: reference.optional && (earlier?.optional ?? true) });
  }
  return [...routes.values()];
}

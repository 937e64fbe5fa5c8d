// Turns what a controller declares into its watches and its RBAC rules.
import { ExplainedError } from '../kube/errors.ts';
import type { KubeObject } from '../kube/objects.ts';
import { type Resource, resourceName } from '../kube/resources.ts';
import type { CustomKind } from './custom-kind.ts';
import { type OwnedWatch, ownedWatchOf } from './owned.ts';
import { allow, READ, type Rule, type Verb } from './rbac.ts';
import type { Access } from './types.ts';
import { type Watch, watchOf } from './view.ts';

export class DeclaredAccess {
  /** Those to add to the cache, beside the watch of the kind itself. */
  readonly watches: readonly Watch[];
  readonly rules: readonly Rule[];
  readonly #kind: CustomKind;
  readonly #access: Access;
  readonly #reads: Watch[];
  readonly #owned: OwnedWatch<KubeObject>[];

  /**
   * `name` is the value of the label on the objects that the controller owns. A user's controller may also
   * patch its own object, and the status of whatever it may patch.
   */
  constructor(kind: CustomKind, name: string, access: Access, { forLibrary = false } = {}) {
    const { reads = [], sources = [], owns = [], patches = [], deletes = [], optional = [], rules = [] } = access;
    this.#kind = kind;
    this.#access = access;
    const ifOptional = (resource: Resource): { optional: boolean } => ({
      optional: this.declares(resource, 'optional'),
    });
    this.#reads = reads.map((read) =>
      'plural' in read
        ? watchOf(read, ifOptional(read))
        : watchOf(read.resource, { labels: read.selector, ...ifOptional(read.resource) }),
    );
    const repeated = this.#reads.find(
      (watch) => this.read(watch.resource) !== watch && (watch.labels ?? this.read(watch.resource).labels),
    );
    if (repeated)
      throw new ExplainedError(
        `"reads" has a selector for ${resourceName(repeated.resource)}, which is read already; remove one of the two`,
      );
    this.#owned = owns.map((resource) => ({
      ...ownedWatchOf(resource, { group: kind.group, controller: name }),
      ...ifOptional(resource),
    }));
    this.watches = [...this.#reads, ...this.#owned];
    const unwatched = optional.find((each) => !this.watchFor(each) && !this.declares(each, 'sources'));
    if (unwatched)
      throw new ExplainedError(`"optional" has ${resourceName(unwatched)}; add it to "reads", "sources" or "owns" too`);

    const rule = (verbs: Verb[], resource: Resource, subresource?: string): Rule =>
      allow(resource.namespaced ? 'watched' : 'cluster', verbs, resource, { subresource });
    this.rules = [
      rule(forLibrary ? [...READ, 'patch'] : READ, kind),
      rule(['patch'], kind, 'status'),
      ...this.#reads.map(({ resource }) => rule(['list', 'watch'], resource)),
      ...sources.map((resource) => rule(READ, resource)),
      ...owns.map((resource) => rule([...READ, 'create', 'patch'], resource)),
      ...patches.map((resource) => rule(['patch'], resource)),
      ...(forLibrary ? [...owns, ...patches] : [])
        .filter(mayHaveStatus)
        .map((resource) => rule(['patch'], resource, 'status')),
      ...deletes.map((resource) => rule(['delete'], resource)),
      ...rules.map(({ clusterWide, apiGroups, resources, verbs, resourceNames }) => ({
        scope: clusterWide ? 'cluster' : 'watched',
        apiGroups: [...apiGroups],
        resources: [...resources],
        verbs: [...verbs],
        ...(resourceNames && { resourceNames: [...resourceNames] }),
      })),
    ];
  }

  read<T extends KubeObject>(resource: Resource<T>): Watch<T> {
    const watch = [this.#kind.watch, ...this.#reads].find((each) => isSame(each.resource, resource));
    if (watch) return watch as Watch<T>;
    if (!this.declares(resource, 'owns') && !this.declares(resource, 'sources')) this.#refuse(resource, 'reads');
    throw new ExplainedError(
      `ctx.get and ctx.list need ${resourceName(resource)} in "reads". For the controller's own objects use ctx.getOwned or ctx.listOwned, and for one of someone else's use ctx.source`,
    );
  }

  owned<T extends KubeObject>(resource: Resource<T>): OwnedWatch<T> {
    const watch = this.#owned.find((each) => isSame(each.resource, resource));
    return (watch as OwnedWatch<T> | undefined) ?? this.#refuse(resource, 'owns');
  }

  /** The watch for `reads` or `owns`, if it is in either. */
  watchFor(resource: Resource): Watch | undefined {
    return this.watches.find((each) => isSame(each.resource, resource));
  }

  declares(resource: Resource, list: Exclude<keyof Access, 'reads' | 'rules'>): boolean {
    return this.#access[list]?.some((each) => isSame(each, resource)) ?? false;
  }

  /** Throws unless the resource is in this list. */
  check(resource: Resource, list: Exclude<keyof Access, 'reads' | 'rules'>): void {
    if (!this.declares(resource, list)) this.#refuse(resource, list);
  }

  #refuse(resource: Resource, list: keyof Access): never {
    throw new ExplainedError(
      `the ${this.#kind.kind} controller uses ${resourceName(resource)} without declaring it; add it to "${list}"`,
    );
  }
}

function mayHaveStatus({ group, plural }: Resource): boolean {
  return group !== 'rbac.authorization.k8s.io' && !['configmaps', 'secrets', 'serviceaccounts'].includes(plural);
}

export function isSame(a: Resource, b: Resource): boolean {
  return a.plural === b.plural && a.apiVersion === b.apiVersion;
}

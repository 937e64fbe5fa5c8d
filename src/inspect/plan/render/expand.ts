// Follows Flux's and Argo CD's objects to the manifests that they deploy, and on to what those deploy.
import { availableParallelism } from 'node:os';
import { ExplainedError } from '../../../kube/errors.ts';
import { valueAt } from '../../../kube/json.ts';
import type { Manifest } from '../../../kube/objects.ts';
import type { DependentId } from '../../dependents.ts';
import { groupKindOf, keyOfObject, objectKey } from '../objects.ts';
import { deployerOf, needsOthers } from './deployers.ts';
import { ARTIFACT_GENERATOR } from './flux-sources.ts';
import { type Lookup, type Rendered, Rendering, type Side, withDefaultNamespace } from './rendering.ts';

/** A file, a folder or a deployer, with the manifests that it gives. */
export interface Origin {
  /** The same on both sides of a plan. */
  id: string;
  subject: DependentId;
  /** Of a deployer: itself, and where it was found. */
  object?: Manifest;
  parent?: Origin;
  /** Of a file or a folder: the file by which something else would include it. */
  entry?: string | undefined;
  rendering: Rendering;
  manifests: Rendered[];
  /** Why it could not be rendered, if it could not. */
  failure?: string;
}

const MOST_ORIGINS = 20_000;

/** Itself, and then those that it comes from. */
export function lineageOf(origin: Origin | undefined): Origin[] {
  return origin ? [origin, ...lineageOf(origin.parent)] : [];
}

/** Runs a rendering, and keeps its failure to itself. */
export async function attempt(origin: Origin, render: () => Promise<Rendered[]>): Promise<void> {
  try {
    origin.manifests = await render();
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (!(error instanceof ExplainedError) && !code) throw error;
    origin.failure = error instanceof ExplainedError ? error.message : `one of its files cannot be read (${code})`;
  }
}

export async function inParallel<T>(items: readonly T[], work: (item: T) => Promise<void>): Promise<void> {
  const queue = items.values();
  const worker = async (): Promise<void> => {
    for (const item of queue) await work(item);
  };
  await Promise.all(Array.from({ length: availableParallelism() }, worker));
}

/**
 * Gives these origins and all that they deploy. A file or folder that another origin includes is left out, or its
 * objects would count twice, and once without the settings of what deploys them.
 */
export async function expand(found: readonly Origin[], side: Side, namespace: string): Promise<Origin[]> {
  let origins = [...found];
  const included = new Set<Origin>();
  const deployed = new Map<Origin, Origin[]>();
  const rendered = new Set(found);
  let definitions: Definitions = new Map();

  for (;;) {
    origins = withoutIncluded(origins, included);
    for (const parent of origins.filter((each) => rendered.has(each) && !deployed.has(each))) {
      const children = deployersIn(parent, namespace).map((object): Origin => {
        const { kind, metadata } = object;
        const find: Lookup = (groupKind, name) => nearest(definitions.get(objectKey(groupKind, name)), parent);
        const subject = { kind, namespace: metadata.namespace, name: metadata.name };
        return {
          id: keyOfObject(object),
          subject,
          object,
          parent,
          rendering: new Rendering(side, find),
          manifests: [],
        };
      });
      deployed.set(parent, children);
      origins.push(...children);
    }
    if (origins.length - found.length > MOST_ORIGINS)
      throw new ExplainedError('the manifests deploy more than 20,000 others; plan them in parts');

    const waiting = origins.filter((each) => !rendered.has(each));
    if (waiting.length === 0) return origins.filter((each) => !included.has(each));
    definitions = definitionsIn(origins, namespace);
    await inParallel(nextToRender(waiting, definitions), async (origin) => {
      const { object, rendering } = origin;
      const deployer = object && deployerOf(object);
      if (deployer)
        await attempt(origin, async () => {
          const manifests = await deployer.render(object, rendering);
          const [lacking] = side.againstCluster ? rendering.lacking : [];
          if (lacking) throw new ExplainedError(`it needs the values of ${lacking}; use --from or --from-git`);
          return manifests;
        });
      rendered.add(origin);
    });
  }
}

/** One that deploys the folder that it lies in, as Flux's first Kustomization does, is not followed a second time. */
function deployersIn(origin: Origin, namespace: string): Manifest[] {
  const above = lineageOf(origin).map(({ id }) => id);
  return origin.manifests
    .filter(({ manifest }) => deployerOf(manifest))
    .map((read) => withDefaultNamespace(read, namespace).manifest)
    .filter((object) => !above.includes(keyOfObject(object)));
}

/** Kustomizations come before the HelmReleases whose sources they may hold, and after those that hold their variables. */
function nextToRender(waiting: readonly Origin[], definitions: Definitions): readonly Origin[] {
  const isRelease = ({ subject }: Origin): boolean => subject.kind === 'HelmRelease';
  const hasVariables = ({ object, subject: { namespace } }: Origin): boolean =>
    [valueAt(object, ['spec', 'postBuild', 'substituteFrom']) ?? []]
      .flat()
      .every((ref) =>
        definitions.has(`${String(valueAt(ref, ['kind']))} ${namespace}/${String(valueAt(ref, ['name']))}`),
      );
  const stages = [
    waiting.filter(({ object }) => object && !needsOthers(object)),
    waiting.filter((each) => !isRelease(each) && hasVariables(each)),
    waiting.filter((each) => !isRelease(each)),
  ];
  return stages.find((stage) => stage.length > 0) ?? waiting;
}

/** An origin that only its own deployers include is added to `included`, but stays as the start of their lineage. */
function withoutIncluded(origins: readonly Origin[], included: Set<Origin>): Origin[] {
  const starts = new Map(origins.map((origin) => [origin, lineageOf(origin).at(-1) ?? origin]));
  const readers = new Map<string, Origin[]>();
  for (const origin of origins)
    for (const file of origin.rendering.files) readers.set(file, [...(readers.get(file) ?? []), origin]);

  const dropped = new Set<Origin | undefined>();
  for (const origin of origins.filter(({ entry }) => entry !== undefined)) {
    const others = (readers.get(origin.entry ?? '') ?? []).filter(
      (each) => each !== origin && !dropped.has(starts.get(each)),
    );
    if (others.some((each) => starts.get(each) !== origin)) dropped.add(origin);
    else if (others.length > 0) included.add(origin);
  }
  return origins.filter((origin) => !dropped.has(starts.get(origin)));
}

/** By `objectKey`. */
type Definitions = Map<string, { object: Manifest; origin: Origin }[]>;

/** The objects that a deployer may refer to. An ArtifactGenerator is found under the name of each of its artifacts. */
function definitionsIn(origins: readonly Origin[], namespace: string): Definitions {
  const definitions: Definitions = new Map();
  for (const origin of origins) {
    for (const read of origin.manifests) {
      if (!/^v1$|^source\./.test(read.manifest.apiVersion)) continue;
      const object = withDefaultNamespace(read, namespace).manifest;
      const groupKind = groupKindOf(object);
      const named =
        groupKind === ARTIFACT_GENERATOR ? [valueAt(object, ['spec', 'artifacts'])].flat() : [object.metadata];
      for (const each of named) {
        const key = objectKey(groupKind, {
          namespace: object.metadata.namespace,
          name: String(valueAt(each, ['name'])),
        });
        definitions.set(key, [...(definitions.get(key) ?? []), { object, origin }]);
      }
    }
  }
  return definitions;
}

/** Several clusters may each define an object of one name. The one that was deployed most closely to `origin` counts. */
function nearest(candidates: ReturnType<Definitions['get']>, origin: Origin): Manifest | undefined {
  const lineage = lineageOf(origin);
  const closeness = (other: Origin): number => lineageOf(other).filter((each) => lineage.includes(each)).length;
  return candidates?.toSorted((a, b) => closeness(a.origin) - closeness(b.origin)).at(-1)?.object;
}

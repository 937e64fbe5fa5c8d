import { ApiError } from '../kube/errors.ts';
import type { KubeObject, Manifest } from '../kube/objects.ts';
import { listSome } from '../kube/wording.ts';
import { claimManualAdditions, isPlainlyApplied, sameContent } from './drift.ts';
import { BundleError, lacksNamespace, webhookIn, withoutValues } from './errors.ts';
import {
  describeEntry,
  entryOf,
  identityOf,
  type Inventory,
  type InventoryEntry,
  isCrd,
  isNamespace,
} from './inventory.ts';
import { belongsTo, BUNDLE_ANNOTATION, describeConflict, isLeftBehind } from './ownership.ts';
import { prepare, webhooksOf } from './prepare.ts';
import { locate, type Located, type Target } from './target.ts';

/** The inventory must fit in a status. */
const MOST_OBJECTS = 2000;

export interface Bundle {
  /** Marks its objects, and is shown in conflicts: `CoreProvider/capi-system/cluster-api`. It must never change. */
  owner: string;
  objects: readonly Manifest[];
  /** For namespaced objects that name none. */
  namespace: string;
  /** As it was last saved. */
  inventory: Inventory | undefined;
  neighbours?: Neighbours;
  /** For content that has been superseded: an object that another bundle has taken since is left to it. */
  isOutdated?: boolean;
}

/** The other bundles on the cluster, between which objects are handed over. */
export interface Neighbours {
  /** Whether another ships this object, so that it is released and not deleted. */
  wants(entry: InventoryEntry): Promise<boolean>;
  /** Whether this object's owner is about to let go of it, so that it may be taken now. */
  hasGivenUp(owner: string, entry: InventoryEntry): Promise<boolean>;
}

export interface Step extends Located {
  live: KubeObject | undefined;
  /** Whether it is missing or differs. */
  due: boolean;
}

export interface Plan {
  bundle: Bundle;
  /** One for each object, in order. */
  steps: Step[];
  /** In the inventory, and no longer in the bundle. */
  obsolete: Inventory;
  /** For people: the objects that would be written or pruned. Empty if nothing has drifted. */
  changes: string[];
}

/**
 * Finds what an install, an upgrade or a repair would change, and has the server check it in a dry run. It writes
 * nothing, and throws a `BundleError` if the bundle cannot go on. If you then change any of the objects yourself,
 * such as to scale them down, plan again before `applyPlan`.
 */
export async function planBundle(target: Target, bundle: Bundle): Promise<Plan> {
  const { owner, objects, namespace, inventory = [] } = bundle;
  if (objects.length > MOST_OBJECTS)
    throw new BundleError('InvalidBundle', `the bundle has more than ${MOST_OBJECTS} objects; split it`);
  const steps = await readOwn(target, bundle, prepare(await locate(target, objects), owner, namespace));
  for (const step of steps) step.due = await isDue(target, step, steps);

  const wanted = new Set(steps.map(({ manifest }) => identityOf(entryOf(manifest))));
  const obsolete = inventory.filter((entry) => !wanted.has(identityOf(entry)));
  return planOf(bundle, steps, obsolete);
}

export function planOf(bundle: Bundle, steps: Step[], obsolete: Inventory): Plan {
  const written = steps.filter(({ due }) => due).map(({ manifest }) => entryOf(manifest));
  return { bundle, steps, obsolete, changes: [...written, ...obsolete].map(describeEntry) };
}

/** Another's namespace is used as it is. Any other object of another's is a conflict. */
async function readOwn(
  { client }: Target,
  { owner, inventory = [], neighbours, isOutdated }: Bundle,
  objects: Located[],
): Promise<Step[]> {
  const recorded = new Map(inventory.map((entry) => [identityOf(entry), entry]));
  const steps: Step[] = [];
  const conflicts: string[] = [];
  for (const { manifest, resource } of objects) {
    const entry = entryOf(manifest);
    const live = await client.get(resource, entry).catch((error: unknown) => {
      throw withoutValues(error, `read ${describeEntry(entry)}`);
    });
    const mark = live?.metadata.annotations?.[BUNDLE_ANNOTATION];
    if (
      !live ||
      isLeftBehind(live.metadata) ||
      belongsTo(owner, live.metadata, recorded.get(identityOf(entry))) ||
      (mark && !isOutdated && (await neighbours?.hasGivenUp(mark, entry)))
    )
      steps.push({ manifest, resource, live, due: true });
    else if (!isNamespace(entry) && !isOutdated) conflicts.push(describeConflict(owner, entry, live.metadata));
  }
  if (conflicts.length > 0) throw new BundleError('Conflict', listSome(conflicts, 3));
  return steps;
}

async function isDue({ client }: Target, step: Step, steps: readonly Step[]): Promise<boolean> {
  const { manifest, resource, live } = step;
  const addedTo = live !== undefined && claimManualAdditions(manifest, live) !== undefined;
  if (live && isPlainlyApplied(manifest, live)) return addedTo;
  try {
    const rehearsed = await client.apply(resource, manifest, { dryRun: true });
    return !live || addedTo || !sameContent(live, rehearsed);
  } catch (error) {
    if (error instanceof ApiError && mayBeMendedBy(steps, step, error)) return true;
    throw withoutValues(error, `apply ${describeEntry(entryOf(manifest))}`);
  }
}

/** A dry run cannot see what the rest of the bundle will have made by then: a namespace, CRD, role or webhook. */
function mayBeMendedBy(steps: readonly Step[], { manifest, resource }: Step, error: ApiError): boolean {
  const due = steps.filter((step) => step.due).map((step) => step.manifest);
  if (lacksNamespace(error))
    return due.some((each) => isNamespace(each) && each.metadata.name === manifest.metadata.namespace);
  const webhook = webhookIn(error);
  if (webhook) return steps.some((step) => webhooksOf(step.manifest).some(({ name }) => name === webhook));
  if (due.some((each) => isCrd(each) && each.metadata.name === `${resource.plural}.${resource.group}`)) return true;
  return error.status === 404 || (error.status === 403 && error.message.endsWith('not found'));
}

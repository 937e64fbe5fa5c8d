import type { Effect } from '../controllers/controller.ts';
import { COPY_OF, isCopy } from '../sources/copy-marks.ts';
import { sourceMetadata } from '../sources/metadata.ts';
import {
  countsKey,
  isClass,
  type Reference,
  sameSource,
  type SourceId,
  sourceName,
  sourceResources,
} from '../sources/reference.ts';
import { byRoute, type Dependent, type DependentId, dependentsIn, idOf, isIgnored } from './dependents.ts';
import { findProducers } from './producers/live.ts';
import { Snapshot } from './snapshot.ts';
import { StatusChecker, type StatusReport } from './status-checker.ts';
import { type Connection, survey } from './survey.ts';

export interface SourceUsers {
  source: SourceId;
  key: string | undefined;
  /** Undefined if the user may not see it. */
  exists: boolean | undefined;
  /** What makes it, like `externalsecret/db`. */
  producer: string | undefined;
  /** One that knockon does not look after has no `state`. */
  dependents: (DependentId &
    Effect &
    Partial<Pick<StatusReport, 'state' | 'reason'>> & { routes: Pick<Reference, 'route' | 'keys' | 'except'>[] })[];
  notes: string[];
  partial: boolean;
}

/** Everything that uses a source, or one key of it, and what a change would do to each. */
export async function findUsers(
  connection: Connection,
  named: SourceId,
  key: string | undefined,
): Promise<SourceUsers> {
  const surveyed = await survey({ ...connection, namespace: named.namespace });
  const source = originalOf(named, surveyed.view) ?? named;
  if (source !== named)
    surveyed.notes.add(
      `${sourceName(named, named.namespace)} is a pinned copy of ${sourceName(source, source.namespace)}, so this is about that`,
    );
  const { kinds, lessIgnoredKeys, notes, partial, operator } = surveyed;
  const exists = surveyed.view.get(sourceMetadata[source.kind], source) !== undefined;
  if (isClass(source) && !operator.settings.workloads.csi)
    notes.add('knockon runs without --enable-csi-integration, so it follows no SecretProviderClass');
  else if (!exists && !partial)
    notes.add(`${sourceName(source, source.namespace)} does not exist in namespace ${source.namespace}`);
  // So that patterns can match it. States are judged without it.
  const view = exists ? surveyed.view : surveyed.view.copy();
  if (!exists) view.put(sourceResources[source.kind], { metadata: { ...source, uid: '', resourceVersion: '' } });

  const users = dependentsIn(view, kinds)
    .filter(surveyed.isSelected)
    .flatMap((dependent) => {
      const references = dependent.kind
        .references(dependent.object, view)
        .filter((reference) => sameSource(reference.source, source));
      const reaching = references.filter(
        (reference) =>
          key === undefined ||
          countsKey(reference, key) ||
          reference.requiredKeys?.includes(key) ||
          isIgnoredWhole(reference),
      );
      if (reaching.length === 0) return [];
      const counting = reaching
        .map(lessIgnoredKeys)
        .filter((reference) => (key === undefined ? !isIgnored(reference) : countsKey(reference, key)));
      const routes = byRoute(reaching).map(({ route, keys, except }) => ({ route, keys, except }));
      return { dependent, described: { ...idOf(dependent), ...effectOn(dependent, counting, view), routes } };
    });
  const statuses = await new StatusChecker(connection.client).check(
    surveyed,
    users.map(({ dependent }) => dependent),
  );
  const dependents = users.map(({ described }, index) => {
    const { state, reason } = statuses[index] ?? {};
    return { ...described, state, reason };
  });
  const producer = (await findProducers(connection.client, [source], notes))(source);
  return {
    source,
    key,
    exists: exists || (partial ? undefined : false),
    producer,
    dependents,
    notes: [...notes],
    partial,
  };
}

/** The source that a pinned copy was made from. Undefined for what is not a copy. */
export function originalOf(copy: SourceId, view: Snapshot): SourceId | undefined {
  const { metadata } = view.get(sourceMetadata[copy.kind], copy) ?? {};
  const name = metadata && isCopy(metadata) ? metadata.annotations?.[COPY_OF] : undefined;
  return name ? { ...copy, name } : undefined;
}

/** Which keys it read before they were ignored is no longer known, so it may be any. */
function isIgnoredWhole(reference: Reference): boolean {
  return isIgnored(reference) && !reference.requiredKeys;
}

function effectOn({ kind, object }: Dependent, counting: readonly Reference[], view: Snapshot): Effect {
  return counting.length > 0 ? kind.effect(object, counting, view) : { action: 'none', why: 'it is ignored' };
}

import type { WorkloadState } from '../../delivery/workload-state/state.ts';
import type { View } from '../../engine/view.ts';
import { matchesSelector } from '../../kube/selectors.ts';
import { isCopy } from '../../sources/copy-marks.ts';
import { sourceMetadata } from '../../sources/metadata.ts';
import {
  givesKey,
  ignoring,
  isClass,
  parseSourceName,
  type Reference,
  sameSource,
  type SourceId,
  sourceName,
} from '../../sources/reference.ts';
import type { Settings } from '../settings.ts';
import { describeKey } from './effects/call-secrets.ts';
import { flaggerTargetOf, type Managed, type Scope } from './managed.ts';
import { isTrackedByFlagger } from './peers/flagger.ts';
import type { Policy } from './policy/policy.ts';
import type { Template } from './workload.ts';

/** How many deleted sources that a pattern once matched are remembered, so that their return is compared. */
const MOST_DELETED_MATCHES = 20;

/** Every reference of a managed workload. Those that its policy does not follow are there, with no key that counts. */
export function referencesOf(
  { workload, policy, template }: Managed,
  state: WorkloadState | undefined,
  view: View,
  scope: Scope,
): Reference[] {
  const { settings } = scope;
  const given = state?.sources ?? {};
  const flaggerTarget = flaggerTargetOf(workload, view, scope);
  const { namespace = '' } = workload.metadata;
  const declare = (source: SourceId, declared: 'name' | 'pattern'): Reference => ({
    source,
    declared,
    optional: true,
    live: true,
    route: 'annotation',
  });
  const all = [
    ...template.references,
    ...injectedReferences(state, namespace),
    ...credentialReferences(policy, template),
    ...policy.also.map((source) => declare(source, 'name')),
    ...policy.patterns
      .filter((pattern) => settings.workloads.csi || !isClass(pattern))
      .flatMap((pattern) => matchesOf(pattern, namespace, given, view))
      .map((source) => declare(source, 'pattern')),
  ];
  const counts = (reference: Reference): boolean =>
    isFollowed(reference, policy, view, settings) ?? wasFollowed(reference.source, namespace, given);
  const watched = all.filter(({ source }) => !settings.ignoredSourceKinds.includes(source.kind));
  // A source that is named counts whole, and so by each route that it takes into the pod.
  const named = new Set(
    watched.filter((each) => each.declared && counts(each)).map(({ source }) => sourceName(source)),
  );
  return watched.map((reference) => {
    const ignored = policy.ignored.filter(({ source }) => sameSource(source, reference.source)).map(({ key }) => key);
    const followed =
      (named.has(sourceName(reference.source)) || counts(reference)) &&
      !ignored.includes(undefined) &&
      !isTrackedByFlagger(workload, flaggerTarget, reference.source);
    return ignoring(reference, followed ? ignored.filter((key) => key !== undefined) : 'all');
  });
}

/** Those that an admission webhook was seen to add to its pods. */
function injectedReferences(state: WorkloadState | undefined, namespace: string): Reference[] {
  return (state?.rolledOut?.injected ?? []).flatMap(({ source: name, keys, container, route, ...injected }) => {
    const source = parseSourceName(name, namespace);
    // Anyone who can edit the workload can write its record, and must not learn of another namespace that way.
    if (source?.namespace !== namespace || isClass(source)) return [];
    return { ...injected, source, keys, route: `injected ${route}`, ...(container && { container }) };
  });
}

/** A running pod would turn away a call with the new credential, so a change to that takes a restart. */
function credentialReferences({ call }: Policy, { references }: Template): Reference[] {
  const { source, key } = call?.credential ?? {};
  if (!source || !key || !givesKey(references, source, key)) return [];
  return [{ source, keys: [key], optional: true, live: false, route: 'login of the reload call' }];
}

/** A warning for each source that an annotation names, and that the workload does not use in the first place. */
export function unusedSources(managed: Managed): string[] {
  const { policy, template } = managed;
  if (template.problem) return [];
  const credential = policy.call?.credential;
  if (!credential || credentialReferences(policy, template).length > 0) return unusedIgnores(managed);
  const unsent = `The pod template does not give its pods ${describeKey(credential)}, so no reload call may send it. Mount it, or put it in env.`;
  return [unsent, ...unusedIgnores(managed)];
}

function unusedIgnores({ policy, template }: Managed): string[] {
  const used = [...template.references.map(({ source }) => source), ...policy.also];
  const isUsed = (source: SourceId): boolean =>
    used.some((each) => sameSource(each, source)) ||
    policy.patterns.some(({ kind, matches }) => kind === source.kind && matches(source.name));
  return policy.ignored
    .filter(({ source, byPeer }) => !byPeer && !isUsed(source))
    .map(
      ({ source }) =>
        `knockon.dev/ignore names ${sourceName(source, source.namespace)}, which this workload does not use.`,
    );
}

function matchesOf(
  { kind, matches }: Policy['patterns'][number],
  namespace: string,
  given: WorkloadState['sources'],
  view: View,
): SourceId[] {
  const found = view.list(sourceMetadata[kind], {
    namespace,
    where: ({ metadata }) => matches(metadata.name) && !isCopy(metadata),
  });
  const present = new Set(found.map(({ metadata }) => metadata.name));
  const deleted = Object.keys(given)
    .flatMap((name) => parseSourceName(name, namespace) ?? [])
    .filter(
      (source) =>
        source.kind === kind && source.namespace === namespace && matches(source.name) && !present.has(source.name),
    );
  return [...[...present].map((name) => ({ kind, namespace, name })), ...deleted.slice(0, MOST_DELETED_MATCHES)];
}

/** A deleted source has no labels or annotations to go by, and must still be compared when it is re-created. */
function wasFollowed(source: SourceId, namespace: string, given: WorkloadState['sources']): boolean {
  return given[sourceName(source, namespace)]?.keys?.length !== 0;
}

/** Undefined if that depends on the source, and it does not exist. */
function isFollowed(
  { source, declared }: Reference,
  policy: Policy,
  view: View,
  { workloads }: Settings,
): boolean | undefined {
  const { sourceSelector, reloaderAnnotations: names } = workloads;
  const follows = declared ? 'all' : policy.follows[source.kind];
  if (follows === 'none' || (isClass(source) && !workloads.csi)) return false;
  if (follows === 'all' && !sourceSelector && !policy.heedsIgnoreOnSource) return true;
  const found = view.get(sourceMetadata[source.kind], source);
  if (!found) return undefined;
  const { labels, annotations = {} } = found.metadata;
  if (policy.heedsIgnoreOnSource && names.ignoreAnnotation in annotations) return false;
  return matchesSelector(sourceSelector, labels) && (follows === 'all' || names.searchMatchAnnotation in annotations);
}

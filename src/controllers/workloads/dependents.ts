// Workloads as the read-only commands see them: opted in or not, and judged by the operator's own functions.
import { parseState } from '../../delivery/workload-state/index.ts';
import { livePods } from '../../delivery/pods.ts';
import type { View } from '../../engine/view.ts';
import type { KubeObject } from '../../kube/objects.ts';
import { type LabelSelector, matchesSelector } from '../../kube/selectors.ts';
import { nameSome } from '../../kube/wording.ts';
import { classMetadata } from '../../sources/metadata.ts';
import { isClass, type Reference, sourceName } from '../../sources/reference.ts';
import type { DependentKind, DependentStatus, Effect, ObservedObject, PodFacts } from '../controller.ts';
import type { Settings } from '../settings.ts';
import { mountWatch } from './observe/csi/mounts.ts';
import { notFollowedWarnings } from './observe/not-followed.ts';
import {
  asManaged,
  configurationOf,
  isLeftAlone,
  mayInheritOptIn,
  namespaceWatchFor,
  type Scope,
  stateOf,
  templateHolder,
} from './managed.ts';
import { listPodsOf, observe } from './observe/observe.ts';
import { describeContest, explainStandingBack } from './overlap.ts';
import { predecessorsOf } from './pacing/order.ts';
import { copiesOfPod } from './observe/copies.ts';
import { hasSourceToPin, pinnedKinds } from './policy/pinning.ts';
import { actionFor, byMeansOf, formatMode } from './policy/mode.ts';
import { predict, whyNotDelivered, whyNotManaged } from './predict.ts';
import { referencesOf, unusedSources } from './references.ts';
import { deliveriesOf } from './decide/past.ts';
import { differsFromRecord } from './decide/source-changes.ts';
import { statusOf } from '../../delivery/workload-state/status.ts';
import { type Workload, workloadWatches } from './workload.ts';

export function workloadDependents(settings: Settings): DependentKind[] {
  const scope = { settings, watches: workloadWatches(settings, { everyTemplate: true }) };
  const alsoReads = [
    ...scope.watches.values(),
    namespaceWatchFor(settings),
    ...(settings.workloads.csi ? [classMetadata, mountWatch] : []),
  ];
  return [...scope.watches.values()].map((watch): DependentKind<Workload> => ({
    watch,
    alsoReads,
    shortNames: settings.workloads.describedKinds.find(({ resource }) => resource === watch.resource)?.described
      ?.shortNames,
    references(workload, view) {
      const managed = asManaged(workload, view, scope);
      return managed
        ? referencesOf(managed, stateOf(managed), view, scope)
        : (templateHolder(workload, view, scope)?.template?.references ?? []).filter(
            ({ source }) => settings.workloads.csi || !isClass(source),
          );
    },
    effect(workload, changed, view): Effect {
      const managed = asManaged(workload, view, scope);
      if (!managed) return whyNotManaged(workload, view, scope);
      return whyNotDelivered(managed) ?? byMeansOf(workload.rollout, actionFor(managed.policy.mode, changed, false));
    },
    dependentStatus: (workload, view) => dependentStatusOf(workload, view, scope),
    isLeftAlone: (workload, view) => isLeftAlone(workload, view, scope),
    mayInheritOptIn: (workload, view) => mayInheritOptIn(workload, view, scope),
    warnings: (workload, view) => configurationOf(workload, view, scope).warnings,
    describePods(workload, list, view) {
      const managed = asManaged(workload, view, scope);
      const olderPods = managed && stateOf(managed)?.rolledOut?.olderPods;
      const isPinned = managed !== undefined && hasSourceToPin(managed);
      return isPinned || olderPods
        ? describePods(list(workload.selector), workload.selector, isPinned, olderPods)
        : undefined;
    },
    problems: (workload, view) => configurationOf(workload, view, scope).policy?.problems ?? [],
    storedRecord: ({ storedRecord }) => storedRecord,
    isBehind: (observedObject, now) => isBehind(observedObject, now, scope),
    countsOnDeleted,
    predict: (before, after) => predict(before, after, scope),
  }));
}

async function describePods(
  list: Promise<KubeObject[] | undefined>,
  selector: LabelSelector | undefined,
  isPinned: boolean,
  older: { sources: string[]; writtenAt: number } | undefined,
): Promise<PodFacts> {
  const pods = (await list)?.filter(
    ({ metadata }) => !metadata.deletionTimestamp && matchesSelector(selector, metadata.labels),
  );
  if (!pods || !selector) return {};
  const pinned = pods.filter(({ metadata }) => copiesOfPod(metadata).size > 0).length;
  const count = pods.filter(
    ({ metadata }) => Date.parse(metadata.creationTimestamp ?? '') < (older?.writtenAt ?? 0),
  ).length;
  const some = count === 1 ? '1 pod is' : `${count} pods are`;
  return {
    pinnedPods: isPinned ? { pinned, total: pods.length } : undefined,
    doubt:
      older && count > 0
        ? `${some} older than a write to ${nameSome(older.sources)} from before the opt-in, and may lack it.`
        : undefined,
  };
}

function dependentStatusOf(workload: Workload, view: View, scope: Scope): DependentStatus | undefined {
  const managed = asManaged(workload, view, scope);
  if (!managed) return undefined;
  const { operatorNamespace } = scope.settings;
  const { mode, problems } = managed.policy;
  const { origins } = configurationOf(workload, view, scope);
  const state = stateOf(managed);
  const { keptBy, contestedBy } = workload;
  const contest = describeContest(workload, keptBy ?? operatorNamespace);
  const details = {
    onChange: formatMode(mode),
    settings: origins,
    deliveries: state ? deliveriesOf(state) : [],
    lastDelivery: state?.delivery && {
      ...state.delivery,
      ...state.delivery.rollbackOf,
      stages: Object.fromEntries(
        Object.entries(state.delivery.stages ?? {}).map(([name, { number }]) => [name, number]),
      ),
    },
    warnings: [
      ...managed.warnings,
      ...unusedSources(managed),
      ...notFollowedWarnings(managed, state?.classes, scope.settings),
      ...predecessorsOf(managed, view, scope).warnings,
      ...pinnedKinds(managed, view, scope).warnings,
    ],
  };
  if (keptBy && contestedBy === operatorNamespace)
    return { state: 'Blocked', ...explainStandingBack(keptBy, operatorNamespace), ...details };
  if (contest) details.warnings.push(contest);
  if (!state && scope.settings.namespaces && origins.some(({ from }) => from === 'namespace'))
    details.warnings.push(
      'Defaults apply only if knockon may list Namespaces, which the chart does not grant with "namespaces".',
    );
  if (state) return { ...statusOf(state), ...details };
  return problems.length > 0
    ? { state: 'Blocked', reason: 'InvalidAnnotation', message: problems.join(' '), ...details }
    : { state: 'Unknown', reason: 'NoRecord', ...details };
}

function countsOnDeleted(workload: Workload, absent: readonly Reference[]): boolean {
  const given = parseState(workload.ownRecord ?? workload.storedRecord)?.sources ?? {};
  return absent.some(({ source, optional, declared, keys }) => {
    if (!optional) return true;
    const entry = given[sourceName(source, workload.metadata.namespace)];
    // Once knockon has seen an optional source go, the record has no values for it. Deleting a declared one is no change.
    return !declared && keys?.length !== 0 && entry !== undefined && entry.values?.length !== 0;
  });
}

async function isBehind(
  { object, view, sources, client }: ObservedObject<Workload>,
  now: number,
  scope: Scope,
): Promise<boolean | undefined> {
  const managed = asManaged(object, view, scope);
  const state = managed && stateOf(managed);
  if (!managed || state?.key !== sources.key.id) return undefined;
  const surroundings = { ...scope, view, peek: view, sources, now, serverNow: now };
  const observed = await observe(
    managed,
    state,
    surroundings,
    client && (() => listPodsOf(livePods(client), managed, state, surroundings)),
  );
  return differsFromRecord(state, observed) || observed.consumption.some(({ missing }) => missing);
}

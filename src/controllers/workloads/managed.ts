// Which workloads knockon looks after, and whose pod template each one uses.
import { parseState } from '../../delivery/workload-state/index.ts';
import type { WorkloadState } from '../../delivery/workload-state/state.ts';
import type { View, Watch } from '../../engine/view.ts';
import { matchesSelector } from '../../kube/selectors.ts';
import type { Settings } from '../settings.ts';
import { groupKindOf, runsToCompletion } from './kinds/kind.ts';
import { workloadKinds } from './kinds/catalog.ts';
import { isFlaggerPrimary, isFlaggerTarget, targetOf } from './peers/flagger.ts';
import {
  type CachedNamespace,
  type NamespaceDefaults,
  namespaceWatch,
  optionalNamespaceWatch,
  optsIn,
} from './policy/namespace-defaults.ts';
import type { Policy } from './policy/policy.ts';
import type { Configured } from './policy/reader.ts';
import {
  borrowing,
  sourcesInOrder,
  type Template,
  unusableTemplate,
  type Workload,
  type WorkloadWatches,
} from './workload.ts';

/** What the pure functions about workloads need beside a view. */
export interface Scope {
  settings: Settings;
  watches: WorkloadWatches;
}

/** A workload that knockon looks after. */
export interface Managed {
  workload: Workload;
  policy: Policy;
  /** About annotations that do nothing. */
  warnings: readonly string[];
  /** Whose template its pods are made from: itself, or the workload that it refers to. */
  holder: Workload;
  template: Template;
}

const UNCONFIGURED: Configured = { policy: undefined, warnings: [], origins: [] };

/** A selector and pinning cannot work without Namespaces. Defaults merely have no effect. */
export function namespaceWatchFor({ workloads, dryRun }: Settings): Watch<CachedNamespace> {
  return workloads.namespaceSelector || (workloads.pinning.length > 0 && !dryRun)
    ? namespaceWatch
    : optionalNamespaceWatch;
}

/** What its annotations ask for, with the defaults of its namespace. */
export function configurationOf(workload: Workload, view: View, scope: Scope): Configured {
  const { annotations, controlledBy, templateRef } = workload;
  // Each promotion drops the annotations that Flagger first copied onto the primary.
  const ofTarget = flaggerTargetOf(workload, view, scope)?.annotations;
  if (ofTarget?.hasChoice) return ofTarget;
  if (!annotations || controlledBy) return annotations ?? UNCONFIGURED;
  // To opt in the borrower of a template would overrule what that template's holder has chosen.
  if (templateRef && !annotations.hasChoice && templateHolder(workload, view, scope)?.annotations?.hasChoice)
    return annotations;
  const defaults = defaultsOf(workload, view, scope);
  return defaults ? annotations.withDefaults(defaults) : annotations;
}

export function asManaged(workload: Workload, view: View, scope: Scope): Managed | undefined {
  const { policy, warnings } = configurationOf(workload, view, scope);
  if (!policy || workload.metadata.deletionTimestamp || !isInScope(workload, view, scope)) return undefined;
  if (yieldsToBorrower(workload, policy, view, scope) || isLeftToFlagger(workload, view, scope)) return undefined;
  const holder = templateHolder(workload, view, scope);
  return {
    workload,
    policy,
    warnings,
    holder: holder ?? workload,
    template: holder?.template ?? unusableTemplate(whyNoTemplate(workload)),
  };
}

/** The state that its record gives. Undefined if it has none. */
export function stateOf({ workload, policy, template }: Managed): WorkloadState | undefined {
  const { uid, namespace = '' } = workload.metadata;
  const facts: Parameters<typeof parseState>[1] = () => ({
    uid,
    namespace,
    template: { ...template, sources: sourcesInOrder(template, namespace) },
    isPinned: (source) => policy.pin.some((kind) => source.startsWith(`${kind.toLowerCase()}/`)),
  });
  const state = parseState(workload.ownRecord, facts) ?? parseState(workload.storedRecord, facts);
  // Digests cover the namespace, so those of a record that was copied from another would all look like changes.
  return (state?.uid ?? uid) === uid || state?.namespace === namespace ? state : undefined;
}

/** Whether it is meant not to be looked after: it or its namespace has opted out, or another controller has charge of it. */
export function isLeftAlone(workload: Workload, view: View, scope: Scope): boolean {
  const { annotations, controlledBy } = workload;
  if (!annotations || controlledBy || isLeftToFlagger(workload, view, scope)) return true;
  if (annotations.hasChoice) return annotations.policy === undefined;
  const defaults = defaultsOf(workload, view, scope);
  return defaults?.values['on-change'] !== undefined && !optsIn(defaults);
}

/** Whether a default on its Namespace could opt it in. */
export function mayInheritOptIn(workload: Workload, view: View, scope: Scope): boolean {
  const { annotations, controlledBy, kind, metadata } = workload;
  if (annotations?.hasChoice !== false || controlledBy || metadata.deletionTimestamp || runsToCompletion(kind))
    return false;
  return isInScope(workload, view, scope) && !isLeftToFlagger(workload, view, scope);
}

function defaultsOf({ metadata }: Workload, view: View, { settings }: Scope): NamespaceDefaults | undefined {
  return view.get(namespaceWatchFor(settings), { name: metadata.namespace ?? '' })?.defaults;
}

/** For Flagger's primary: the workload that it was made from. */
export function flaggerTargetOf(workload: Workload, view: View, { watches }: Scope): Workload | undefined {
  const watch = isFlaggerPrimary(workload) ? watches.get(groupKindOf(workload.kind.resource)) : undefined;
  return watch && targetOf(workload, view, watch);
}

export function isLeftToFlagger(workload: Workload, view: View, { watches }: Scope): boolean {
  const watch = watches.get(groupKindOf(workload.kind.resource));
  return watch !== undefined && isFlaggerTarget(workload, view, watch);
}

export function isInScope({ metadata: { namespace = '' } }: Workload, view: View, { settings }: Scope): boolean {
  const { ignoredNamespaces, namespaceSelector } = settings.workloads;
  if (ignoredNamespaces.includes(namespace) || settings.namespaces?.includes(namespace) === false) return false;
  if (!namespaceSelector) return true;
  const found = view.get(namespaceWatchFor(settings), { name: namespace });
  return found !== undefined && matchesSelector(namespaceSelector, found.metadata.labels);
}

export function templateHolder(workload: Workload, view: View, { watches }: Scope): Workload | undefined {
  const { templateRef, metadata } = workload;
  if (!templateRef) return workload;
  const watch = canBorrow(workload) ? watches.get(templateRef.kind) : undefined;
  return watch && view.get(watch, { namespace: metadata.namespace, name: templateRef.name });
}

function canBorrow({ kind, templateRef }: Workload): boolean {
  return kind.borrowsTemplateFrom !== undefined && groupKindOf(kind.borrowsTemplateFrom) === templateRef?.kind;
}

function whyNoTemplate(workload: Workload): string {
  const { kind = '', name = '' } = workload.templateRef ?? {};
  const refers = `This workload takes its pod template from ${kind.toLowerCase()}/${name}`;
  return canBorrow(workload)
    ? `${refers}, which does not exist or is of a kind that knockon was told to ignore.`
    : `${refers}, and knockon can follow only a ${workload.kind.borrowsTemplateFrom?.kind}. Refer to one, or give it a template of its own.`;
}

/** Restarting a workload rolls those that borrow its template, so what they ask for wins. */
function yieldsToBorrower({ kind, metadata }: Workload, policy: Policy, view: View, { watches }: Scope): boolean {
  return [...watches].some(
    ([name, watch]) =>
      workloadKinds.get(name)?.borrowsTemplateFrom === kind.resource &&
      view
        .list(watch, { term: borrowing(groupKindOf(kind.resource), metadata) })
        .some((borrower) => borrower.annotations?.policy !== undefined || policy.byDefault),
  );
}

// What the cache keeps of a workload of any kind.
import { RECORD } from '../../delivery/record.ts';
import { identifySpec, identifyTemplate, type TemplateIdentity } from '../../delivery/template.ts';
import { parseState, STATE } from '../../delivery/workload-state/index.ts';
import { type Requests, requestsIn } from '../../delivery/workload-state/requests.ts';
import { type Action, badSources, type WorkloadState } from '../../delivery/workload-state/state.ts';
import { managersOf } from '../../engine/managed-fields.ts';
import type { Watch } from '../../engine/view.ts';
import { cutAtDepth, DEEPEST_NESTING, isDeeperThan } from '../../kube/json.ts';
import { controllerOf, keyOf, type KubeObject, type ObjectName } from '../../kube/objects.ts';
import { groupOf } from '../../kube/resources.ts';
import { GROUP, OPERATOR_NAME } from '../../names.ts';
import { certificateVolumes, classReferences, podReferences } from '../../sources/pod-references.ts';
import { parseSourceName, type Reference, type SourceId, sourceName } from '../../sources/reference.ts';
import type { Settings } from '../settings.ts';
import { isUnderWay } from './decide/phases.ts';
import { groupKindOf, runsToCompletion, type WorkloadKind, type WorkloadParts } from './kinds/kind.ts';
import { workloadKinds } from './kinds/catalog.ts';
import { type Markers, markersOn } from './peers/markers.ts';
import { type AnnotationReader, annotationReader, type OwnAnnotations } from './policy/reader.ts';

/** Names the namespace of a second installation that watches this workload, and leaves it to the first. */
export const CONTESTED_BY = 'knockon.dev/contested-by';

export interface Template extends TemplateIdentity {
  /** When the watch reported this template. Absent if it was there when we came. */
  seenAt: number | undefined;
  /** The digest of its pod spec, which is what a verdict is about. */
  spec: string;
  references: readonly Reference[];
  /** Why its references could not be read, if they could not. */
  problem: string | undefined;
  certificateVolumes: readonly string[];
  hostNetwork: boolean;
  sharesProcesses: boolean;
  /** Kept only until there is a record. */
  markers: Markers | undefined;
}

export interface Workload extends KubeObject, Omit<WorkloadParts, 'template' | 'otherTemplates' | 'problem'> {
  kind: WorkloadKind;
  /** When the watch reported this version: 0 if it was there when we came, and Infinity if a later list found it. */
  updatedAt: number;
  /** Absent if it is left alone: it belongs to one of our own kinds or to a described one, or is a Job that something else made. */
  annotations: OwnAnnotations | undefined;
  /** The kind of the object that controls it, as `groupKindOf` spells it. */
  controlledBy: string | undefined;
  /** Absent where nothing will ask for it. */
  template: Template | undefined;
  /** The record as it stands on the object. */
  storedRecord: string | undefined;
  /** When someone else wrote that record, if someone did. */
  recordOverwrittenAt: number | undefined;
  /** The last record that we saw a knockon write, which outlives `kubectl replace` and `kubectl rollout undo`. */
  ownRecord: string | undefined;
  /** The namespace of the other installation whose record it bears, if it bears another's. */
  keptBy: string | undefined;
  contestedBy: string | undefined;
  requests: Requests | undefined;
  stateLabel: string | undefined;
  /** Its terms in the index. */
  terms: readonly string[];
}

/** By group and kind. */
export type WorkloadWatches = ReadonlyMap<string, Watch<Workload>>;

/** Index terms, for finding those that count against the cap on rollouts, wait for it, or have failed on a source. */
export const ROLLING = 'rolling';
export const QUEUED = 'queued';
export function soakingIn(namespace: string | undefined): string {
  return `soaking ${namespace}`;
}
export function failedOn(source: SourceId): string {
  return `failed ${sourceName(source)}`;
}

/** The index term of the workloads that use this one's template. */
export function borrowing(groupKind: string, name: ObjectName): string {
  return `borrows ${groupKind} ${keyOf(name)}`;
}

/** Only the rollouts that knockon itself causes count against the cap. */
export function usesRolloutSlot(action: Action | 'notify'): boolean {
  return action === 'restart' || action === 'evict';
}

const NONE: readonly string[] = [];

interface WatchOptions {
  /** Keeps the templates even of workloads that no default could opt in. */
  everyTemplate?: boolean;
  /** Whether a Namespace opts its workloads in just now. */
  isOptedIn?: (namespace: string) => boolean;
}

export function workloadWatches(
  settings: Settings,
  { everyTemplate = false, isOptedIn }: WatchOptions = {},
): WorkloadWatches {
  const readAnnotations = annotationReader(settings.workloads);
  const { kinds, describedKinds } = settings.workloads;
  const builtIn = [...workloadKinds.values()].filter(({ resource }) => kinds.some((name) => name === resource.kind));
  const watched = [...builtIn, ...describedKinds];
  const childLabels = describedKinds.flatMap(({ described }) => described?.childLabel ?? []);
  const watchOf = (kind: WorkloadKind): Watch<Workload> => {
    const keepTemplate = everyTemplate || watched.some((other) => other.borrowsTemplateFrom === kind.resource);
    const trimming = {
      kind,
      readAnnotations,
      keepTemplate,
      isOptedIn,
      childLabels,
      operatorNamespace: settings.operatorNamespace,
    };
    return {
      resource: kind.resource,
      label: kind.label,
      optional: kind.isCustom === true,
      index: ({ terms, templateRef, metadata: { namespace } }) => [
        ...terms,
        ...(templateRef ? [borrowing(templateRef.kind, { namespace, name: templateRef.name })] : NONE),
      ],
      trim: (object, previous, seenAt) => trimWorkload(object, previous, seenAt, trimming),
    };
  };
  return new Map(watched.map((kind) => [groupKindOf(kind.resource), watchOf(kind)]));
}

/** The sources that a template names, in the order in which it first names each. */
export function sourcesInOrder({ references }: Template, namespace: string | undefined): string[] {
  return [...new Set(references.map(({ source }) => sourceName(source, namespace)))];
}

export function unusableTemplate(problem: string): Template {
  return { ...trimTemplate({ template: undefined }, '', false, undefined, undefined), problem };
}

interface Trimming {
  kind: WorkloadKind;
  readAnnotations: AnnotationReader;
  keepTemplate: boolean;
  isOptedIn: WatchOptions['isOptedIn'];
  childLabels: readonly string[];
  operatorNamespace: string;
}

function trimWorkload(
  object: KubeObject,
  previous: Workload | undefined,
  seenAt: number | undefined,
  trimming: Trimming,
): Workload {
  const { kind, readAnnotations, keepTemplate, isOptedIn, childLabels, operatorNamespace } = trimming;
  const { name, namespace = '', uid, resourceVersion, generation, deletionTimestamp } = object.metadata;
  const { annotations = {}, labels = {}, managedFields } = object.metadata;
  const parts = partsOf(kind, object);
  const { template, otherTemplates, templateRef, selector, rollout, run } = parts;
  const onTemplates = (otherTemplates ?? []).reduce(
    (all, { metadata }) => ({ ...metadata?.annotations, ...all }),
    template?.metadata?.annotations ?? {},
  );
  const controller = controllerOf(object.metadata);
  const owner = controller && { kind: controller.kind, group: groupOf(controller.apiVersion) };
  const isChild = owner !== undefined && !kind.described && childLabels.some((label) => label in labels);
  const leftAlone = owner?.group === GROUP || isChild || kind.isRunByAnother?.(object) === true;
  const read = leftAlone ? undefined : readAnnotations({ kind, namespace, own: annotations, template: onTemplates });

  const storedRecord = annotations[RECORD];
  const writers = managersOf(managedFields, 'metadata', 'annotations', RECORD);
  const isForeign = writers.length > 0 && !writers.some(({ manager }) => manager === OPERATOR_NAME);
  const mayInherit = read !== undefined && !read.hasChoice && !owner && !runsToCompletion(kind);
  // A record that we removed, when the workload opted out, must not come back from memory.
  const isManaged = read?.policy !== undefined || (mayInherit && isOptedIn?.(namespace) === true);
  const remembered = isManaged ? previous?.ownRecord : undefined;
  const ownRecord = isForeign || storedRecord === undefined ? remembered : storedRecord;
  // Parsing every record on every event would be wasted on the many that are ours and at rest.
  const needsLook =
    ownRecord !== undefined &&
    (/"(delivery|pending)"/.test(ownRecord) || !ownRecord.includes(`"operator":"${operatorNamespace}"`));
  const record = needsLook ? parseState(ownRecord) : undefined;
  // A record that was removed, or copied from another object, is nobody's.
  const isAnothers = storedRecord !== undefined && record?.uid === uid && record.operator !== operatorNamespace;
  const keptBy = isAnothers ? record.operator : undefined;

  const kept = read?.policy !== undefined || mayInherit || keepTemplate || owner?.group === 'flagger.app';
  // Most events tell of a new status. A described kind may have its template there, and markers go with the first record.
  const isSameSpec = !kind.described && generation !== undefined && generation === previous?.metadata.generation;
  const unchanged = isSameSpec && storedRecord && previous.storedRecord ? previous.template : undefined;
  const trimmed = kept
    ? (unchanged ?? trimTemplate(parts, namespace, storedRecord === undefined, previous?.template, seenAt))
    : undefined;
  return {
    metadata: { name, namespace, uid, resourceVersion, generation, deletionTimestamp },
    kind,
    updatedAt: seenAt ?? (previous ? Infinity : 0),
    annotations: read,
    controlledBy: owner && groupKindOf(owner),
    template: trimmed,
    templateRef,
    selector: kept || run ? selector : undefined,
    rollout,
    run,
    storedRecord,
    // An object that was created with a record has been restored or copied, which is no undo.
    recordOverwrittenAt: isForeign ? (generation === 1 ? 0 : Date.parse(writers[0]?.time ?? '') || 0) : undefined,
    ownRecord,
    keptBy,
    contestedBy: annotations[CONTESTED_BY],
    requests: requestsIn(annotations),
    stateLabel: annotations[STATE],
    terms: record && !keptBy ? termsOf(record, namespace) : NONE,
  };
}

/** A CRD may admit any nesting, and what reads a template would then run out of stack. */
function partsOf(kind: WorkloadKind, object: KubeObject): WorkloadParts {
  if (!kind.isCustom || !isDeeperThan(object, DEEPEST_NESTING)) return kind.partsOf(object);
  const problem = `This workload has a field that is nested more than ${DEEPEST_NESTING} deep.`;
  return { ...kind.partsOf(cutAtDepth(object, DEEPEST_NESTING) as KubeObject), problem };
}

function trimTemplate(
  {
    template,
    otherTemplates = [],
    problem,
    run,
  }: Pick<WorkloadParts, 'template' | 'otherTemplates' | 'problem' | 'run'>,
  namespace: string,
  withMarkers: boolean,
  previous: Template | undefined,
  seenAt: number | undefined,
): Template {
  const { digest: own, fingerprint } = identifyTemplate(template);
  const digest = own + otherTemplates.map((other) => identifyTemplate(other).digest).join('');
  const markers = withMarkers ? unlessMalformed(() => markersOn(template, namespace)) : undefined;
  if (previous?.digest === digest && !problem && !previous.problem) return { ...previous, fingerprint, markers };
  const specs = [template, ...otherTemplates].map((each) => each?.spec);
  // Each run mounts a SecretProviderClass afresh, so it has nothing to miss.
  const references = unlessMalformed(() =>
    specs.flatMap((spec) => [...podReferences(spec, namespace), ...(run ? [] : classReferences(spec, namespace))]),
  );
  const certificates = run ? [] : unlessMalformed(() => specs.flatMap(certificateVolumes));
  return {
    digest,
    spec: specs.map(identifySpec).join(''),
    fingerprint,
    seenAt,
    references: references ?? [],
    problem: problem ?? (references ? undefined : 'The volumes or env of its pod template are malformed.'),
    certificateVolumes: certificates?.length ? certificates : NONE,
    hostNetwork: specs.some((spec) => spec?.hostNetwork === true),
    sharesProcesses: specs.some((spec) => spec?.shareProcessNamespace === true || spec?.hostPID === true),
    markers,
  };
}

/** A CRD may not check volumes, so the server may hold a template that is no pod spec. */
function unlessMalformed<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

function termsOf(state: WorkloadState, namespace: string): readonly string[] {
  const { delivery, pending } = state;
  const isRolling = delivery && usesRolloutSlot(delivery.action) && isUnderWay(delivery);
  const slot = delivery?.phase === 'Soaking' ? soakingIn(namespace) : ROLLING;
  const place = pending?.wait?.reason === 'RolloutCap' ? [QUEUED] : isRolling ? [slot] : NONE;
  const names = [...badSources(state), ...(pending?.failedCheck ?? [])];
  const failed = names.flatMap((source) => parseSourceName(source, namespace) ?? []);
  return failed.length > 0 ? [...place, ...failed.map(failedOn)] : place;
}

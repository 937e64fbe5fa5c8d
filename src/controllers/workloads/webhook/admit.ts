// Decides which copies a new pod gets, and makes those of a new revision. That work is bounded, is shared between the
// pods of a revision, and stops at their deadline.
import type { PodSpec } from 'kubernetes-types/core/v1.js';
import { compare } from '../../../delivery/changes.ts';
import { identifyTemplate } from '../../../delivery/template.ts';
import type { WorkloadState } from '../../../delivery/workload-state/state.ts';
import type { View } from '../../../engine/view.ts';
import type { Client } from '../../../kube/client.ts';
import { type Clock, MINUTE, sleep } from '../../../kube/clock.ts';
import { ExplainedError, messageOf, unlessStatus } from '../../../kube/errors.ts';
import { serviceAccounts } from '../../../kube/resources.ts';
import { consumptionOf } from '../../../sources/consumption.ts';
import { stateOf as stateOfSource } from '../../../sources/content.ts';
import { COPY_FOR, isCopy } from '../../../sources/copy-marks.ts';
import { type DigestKey, KEY_SECRET, readKey } from '../../../sources/key.ts';
import { sourceMetadata } from '../../../sources/metadata.ts';
import { podReferences } from '../../../sources/pod-references.ts';
import { type Reference, sameSource, type SourceId, sourceName, sourceResources } from '../../../sources/reference.ts';
import { isReloaded } from '../decide/copies.ts';
import { SAME_DEPLOY } from '../decide/source-changes.ts';
import { isRecordedRevision, versionForRevision } from '../decide/targets.ts';
import { bindCopy, createCopy, describeNotPinned } from '../effects/write-copies.ts';
import { groupKindOf } from '../kinds/kind.ts';
import { asManaged, type Managed, type Scope, stateOf } from '../managed.ts';
import { bindingId, boundCopies, copyName, findCopies } from '../observe/copies.ts';
import { keysToCopy, newestVersion } from '../observe/pins.ts';
import { presentRevisionId, type Revision } from '../observe/revisions.ts';
import { isPinnable, pinnedKinds } from '../policy/pinning.ts';
import { referencesOf } from '../references.ts';
import type { Workload } from '../workload.ts';
import { findRevision, type NewPod } from './find-revision.ts';

/** A source may have 1 MB, so these bound the memory that a burst of new revisions takes. */
const MOST_REVISIONS_AT_ONCE = 32;
const SOURCES_AT_ONCE = 2;
const MOST_REMEMBERED = 1000;
const REMEMBER_FOR = MINUTE;

export interface AdmissionTools extends Scope {
  client: Client;
  view: View;
  clock: Clock;
  /** Tells that a pod is left to read a source itself. */
  notPinned(why: { namespace: string; workload: Workload | undefined; message: string }): void;
}

/** The revision's pod spec and, for each source that is pinned, by a name like `configmap/app`: the name of its copy. */
export interface Pinning {
  template?: PodSpec | undefined;
  copies: Map<string, string>;
}

interface Known {
  workload: Workload;
  revision: Revision;
  mayPinSecrets: boolean;
}

/** What is being done for one revision. `pinning` grows as it goes. */
interface Work {
  pinning: Pinning;
  workload?: Workload;
  deadline: number;
  done: Promise<void>;
}

export class Admission {
  readonly #tools: AdmissionTools;
  readonly #known = new Map<string, Known & { at: number }>();
  readonly #work = new Map<string, Work>();

  constructor(tools: AdmissionTools) {
    this.#tools = tools;
  }

  /** Never rejects. What is not ready within `timeout` is left unpinned. */
  async pin(pod: NewPod, dryRun: boolean, timeout: number): Promise<Pinning> {
    const { clock } = this.#tools;
    const id = [pod.namespace, pod.owner.uid, pod.revisionLabel].join('/');
    const cached = this.#fromCache(id);
    if (cached) return cached;

    const report = (workload: Workload | undefined, message: string): void =>
      this.#tools.notPinned({ namespace: pod.namespace, workload, message });
    const workId = `${id}/${dryRun}`;
    if (!this.#work.has(workId) && this.#work.size >= MOST_REVISIONS_AT_ONCE) {
      report(this.#known.get(id)?.workload, 'Too many revisions began at once, so a new pod reads its sources itself.');
      return { copies: new Map() };
    }
    const work: Work = this.#work.get(workId) ?? {
      pinning: { copies: new Map() },
      deadline: 0,
      done: Promise.resolve(),
    };
    work.deadline = Math.max(work.deadline, clock.elapsed() + timeout);
    if (!this.#work.has(workId)) {
      this.#work.set(workId, work);
      work.done = this.#makeCopies(id, pod, dryRun, work)
        .catch((error: unknown) => report(work.workload, `A new pod reads its sources itself: ${messageOf(error)}`))
        .finally(() => this.#work.delete(workId));
    }
    const answered = new AbortController();
    const isDone = await Promise.race([work.done.then(() => true), sleep(clock, timeout, answered.signal)]);
    answered.abort();
    if (!isDone)
      report(
        work.workload,
        "The copies were not ready within the webhook's timeout, so a new pod reads some sources itself.",
      );
    return { ...work.pinning, copies: new Map(work.pinning.copies) };
  }

  /** For a revision that has all its copies, which spares most pods any request. */
  #fromCache(id: string): Pinning | undefined {
    const { view, watches, clock } = this.#tools;
    const known = this.#known.get(id);
    if (!known || clock.elapsed() > known.at + REMEMBER_FOR) return undefined;
    const watch = watches.get(groupKindOf(known.workload.kind.resource));
    const workload = watch && view.get(watch, known.workload.metadata);
    const managed = workload?.metadata.uid === known.workload.metadata.uid && asManaged(workload, view, this.#tools);
    const { copies, missing } = managed ? this.#boundCopies(managed, known) : { copies: undefined, missing: [] };
    return copies?.size && missing.length === 0 ? { template: known.revision.template?.spec, copies } : undefined;
  }

  #boundCopies(
    managed: Managed,
    { revision, mayPinSecrets }: Known,
  ): { copies: Map<string, string>; missing: SourceId[]; references: Reference[] } {
    const { view } = this.#tools;
    const { namespace = '' } = managed.workload.metadata;
    const kinds = pinnedKinds(managed, view, this.#tools).kinds.filter((kind) => mayPinSecrets || kind !== 'Secret');
    const template = { ...managed.template, references: podReferences(revision.template?.spec, namespace) };
    const references = referencesOf({ ...managed, template }, stateOf(managed), view, this.#tools);
    const isOwn = ({ source }: Reference): boolean =>
      template.references.some((each) => sameSource(each.source, source));
    const pinnable = references.filter((reference) => isPinnable(reference, kinds) && isOwn(reference));
    const bound = boundCopies(findCopies(view, managed.workload));
    const [copies, missing] = [new Map<string, string>(), new Array<SourceId>()];
    for (const [name, source] of new Map(pinnable.map(({ source }) => [sourceName(source, namespace), source]))) {
      const copy = bound.get(bindingId(revision.id, name));
      if (copy) copies.set(name, copy.name);
      else missing.push(source);
    }
    return { copies, missing, references };
  }

  async #makeCopies(id: string, pod: NewPod, dryRun: boolean, work: Work): Promise<void> {
    const { client, clock, settings } = this.#tools;
    const found = await findRevision(pod, this.#tools);
    if (!found) return;
    const { managed, revision } = found;
    const { workload } = managed;
    work.workload = workload;
    const known = {
      workload,
      revision,
      mayPinSecrets: await this.#mayPinSecrets(managed, revision),
      at: clock.elapsed(),
    };
    if (this.#known.size >= MOST_REMEMBERED) this.#known.clear();
    this.#known.set(id, known);
    const { copies, missing, references } = this.#boundCopies(managed, known);
    work.pinning = { template: revision.template?.spec, copies };
    // An older revision that has no copy reads the source itself, since what it was given is not known.
    const hasSameFingerprint = identifyTemplate(revision.template).fingerprint === managed.template.fingerprint;
    const isPresent = (presentRevisionId(managed) ?? revision.id) === revision.id && hasSameFingerprint;
    if (dryRun || missing.length === 0 || !isPresent) return;

    const key = await readKey(client, settings.operatorNamespace);
    if (!key) throw new ExplainedError(`Secret ${KEY_SECRET} does not exist yet`);
    const making = { managed, state: stateOf(managed), revision, references, key };
    const takeTurns = async (): Promise<void> => {
      for (let source = missing.shift(); source && clock.elapsed() < work.deadline; source = missing.shift()) {
        const name = sourceName(source, pod.namespace);
        const copy = await makeCopy(source, making, this.#tools).catch((error: unknown) =>
          this.#tools.notPinned({ namespace: pod.namespace, workload, message: describeNotPinned(name, error) }),
        );
        if (copy) copies.set(name, copy);
      }
    };
    await Promise.all(Array.from({ length: SOURCES_AT_ONCE }, takeTurns));
  }

  /** Such a ServiceAccount has its pods refused if they name any Secret that it does not list. */
  async #mayPinSecrets(managed: Managed, { template }: Revision): Promise<boolean> {
    const { workload } = managed;
    if (!pinnedKinds(managed, this.#tools.view, this.#tools).kinds.includes('Secret')) return false;
    const name = {
      namespace: workload.metadata.namespace ?? '',
      name: template?.spec?.serviceAccountName || 'default',
    };
    const account = await unlessStatus(this.#tools.client.get(serviceAccounts, name, { metadataOnly: true }), 403);
    if (!/^(t|true|1)$/i.test(account?.metadata.annotations?.['kubernetes.io/enforce-mountable-secrets'] ?? ''))
      return true;
    const message = `ServiceAccount ${name.name} enforces mountable secrets, so its pods could not use a copy, and no Secret is pinned. Take secrets out of knockon.dev/pin.`;
    this.#tools.notPinned({ namespace: name.namespace, workload, message });
    return false;
  }
}

interface Making {
  managed: Managed;
  state: WorkloadState | undefined;
  revision: Revision;
  references: readonly Reference[];
  key: DigestKey;
}

/** Gives the name of the copy that the revision now has. Undefined where the pod is to read the source itself. */
async function makeCopy(
  source: SourceId,
  making: Making,
  { client, view }: AdmissionTools,
): Promise<string | undefined> {
  const { managed, state, revision, key } = making;
  const { workload, template, policy } = managed;
  const resource = sourceResources[source.kind];
  const object = await client.get(resource, source);
  const own = making.references.filter((each) => sameSource(each.source, source));
  const live = object && stateOfSource(key, source, object);
  const [consumed] = consumptionOf(own, (each) => (sameSource(each, source) ? live : undefined), source.namespace);
  if (!consumed || consumed.selection.keys?.length === 0) return undefined;
  const pinned = { consumed, keys: keysToCopy(consumed, template.references) };
  const newest = newestVersion(key, workload.metadata.uid, consumed, pinned.keys);

  const hasChanged = !newest || (state?.key === key.id && compare(key, state.sources, [consumed]).changes.length > 0);
  const chosen = versionForRevision(state, template, consumed.name, hasChanged);
  // A deploy may write its sources a little later than its workloads.
  const isLaterEdit = (live?.writtenAt ?? 0) > Date.parse(revision.metadata.creationTimestamp ?? '') + SAME_DEPLOY;
  if (chosen === 'newest' && isLaterEdit && !(state && isRecordedRevision(state, template))) return undefined;
  // Under a hot mode the newest version may have no copy but those that reloads write to.
  const isNewest = chosen === 'newest' || (!hasChanged && !state?.verdicts?.[consumed.name]?.revertedBy);
  const name = isNewest ? newest?.name : chosen;
  if (!chosen || !name) return undefined;

  const stored = isNewest ? undefined : await client.get(resource, { ...source, name });
  // Anyone who can edit the workload can write its record, so a name in it is not trusted.
  if (!isNewest && stored?.metadata.labels?.[COPY_FOR] !== workload.metadata.uid) return undefined;
  const isRewritable = isReloaded(policy, pinned);
  const copy = isRewritable ? copyName(key, workload.metadata.uid, pinned, revision.id) : name;
  const binding = bindingId(revision.id, consumed.name);
  const writer = { client, workload };
  const cached = view.get(sourceMetadata[source.kind], { ...source, name: copy });
  const exists = (stored && !isRewritable) || (cached && isCopy(cached.metadata));
  if (exists || !(await createCopy(writer, pinned, copy, stored ?? object ?? {}, { isRewritable, binding })))
    await bindCopy(writer, { ...source, name: copy }, binding, 0);
  return copy;
}

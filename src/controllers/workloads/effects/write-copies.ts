// The reconciler's writes to copies. A new revision's copies are the webhook's to make.
import { entryOf } from '../../../delivery/changes.ts';
import type { View } from '../../../engine/view.ts';
import type { Client } from '../../../kube/client.ts';
import { systemClock } from '../../../kube/clock.ts';
import { ApiError, isRefusal } from '../../../kube/errors.ts';
import type { Consumed } from '../../../sources/consumption.ts';
import { dataOf, stateOfData } from '../../../sources/content.ts';
import { COPY_REVISION } from '../../../sources/copy-marks.ts';
import { sourceMetadata } from '../../../sources/metadata.ts';
import { sameSource, type SourceKind, sourceResources } from '../../../sources/reference.ts';
import { LATE_FAILURES_COUNT_FOR } from '../decide/judge.ts';
import type { Managed } from '../managed.ts';
import type { Surroundings } from '../observe/observe.ts';
import { isHot } from '../policy/mode.ts';
import type { Observed } from '../observe/observed.ts';
import { type AdoptedState, type Delivery, deliveryStateOf } from '../../../delivery/workload-state/states.ts';
import type { Workload } from '../workload.ts';
import {
  type Content,
  copiesOfPod,
  type Copy,
  copyOf,
  createCopy,
  findCopies,
  LAST_GOOD,
  updateCopy,
} from '../observe/copies.ts';
import { listRevisions, presentTemplateId, type Revision } from '../observe/revisions.ts';

const MOST_REPLACED_COPIES = 9;

export interface CopyWork {
  client: Client;
  managed: Managed;
  observed: Observed;
  surroundings: Surroundings;
}

/** Our cache of a source is behind, and the reconcile that its update wakes will do better. */
const sourceMoved = (): ApiError => new ApiError(409, 'a source changed while it was being copied');

/** Before a delivery begins: keeps what has worked so far, and gives the new content to modes that make no new revision. */
export async function prepareCopies(work: CopyWork, before: AdoptedState, { action, causes }: Delivery): Promise<void> {
  const { observed } = work;
  if (deliveryStateOf(before).name === 'Current') {
    // A quota that refuses the last good copy costs the way back, and must not cost the delivery.
    await saveLastGood(work, before).catch((error: unknown) => {
      if (!isRefusal(error)) throw error;
    });
  }
  if (!isHot(action) && action !== 'evict') return;
  for (const consumed of pinnedIn(observed).filter(({ name }) => causes.some(({ source }) => source === name)))
    await giveToPods(work, consumed, await readSource(work, consumed), action === 'evict');
}

/** After each step. Returns how soon there is more to do. */
export async function keepCopies(work: CopyWork, state: AdoptedState): Promise<number> {
  const { observed, managed } = work;
  const { pins, now } = observed;
  for (const consumed of pinnedIn(observed)) await followIgnoredKeys(work, consumed);
  const last = deliveryStateOf(state);
  if (last.name === 'RolledBack') {
    for (const consumed of pinnedIn(observed)) {
      const [held, good] = [pins?.present[consumed.name], pins?.good[consumed.name]];
      if (!held || !good || held === good || !last.delivery.causes.some(({ source }) => source === consumed.name))
        continue;
      const content = await work.client.get(
        sourceResources[consumed.source.kind],
        copyOf(consumed.source, managed.workload.metadata.uid, LAST_GOOD),
      );
      // Until the cache shows the earlier fingerprint, the present revision is the bad one, which is left as it is.
      const isBack = last.delivery.action !== 'restart' || observed.template.fingerprint !== last.delivery.id;
      if (content && isBack) await giveToPods(work, consumed, content, last.delivery.action === 'evict');
    }
  }
  if (state.name !== 'Current') return Infinity;

  // After opting in, or a pod that got past the webhook, the running revision has no copy.
  const uncopied = pinnedIn(observed).filter(({ name }) => !pins?.present[name]);
  const revision = uncopied.length > 0 ? await presentRevision(work) : undefined;
  if (revision)
    for (const consumed of uncopied)
      await createCopy(work.client, managed.workload, consumed.source, await readSource(work, consumed), revision);
  await dropReplacedCopies(work);
  const untilProven = (state.last?.finishedAt ?? 0) + LATE_FAILURES_COUNT_FOR - now;
  if (untilProven > 0) return untilProven;
  await saveLastGood(work, state);
  return Infinity;
}

/** For a workload that no longer pins this source. Its revisions' copies stay, since pods may still read them. */
export async function dropLastGood(
  client: Client,
  view: View,
  { metadata }: Workload,
  kinds: readonly SourceKind[],
): Promise<void> {
  for (const kind of kinds) {
    for (const copy of view.list(sourceMetadata[kind], { namespace: metadata.namespace, term: metadata.uid }))
      if (copy.metadata.labels?.[COPY_REVISION] === LAST_GOOD)
        await client.delete(sourceResources[kind], copy.metadata);
  }
}

/** Each eviction adds a copy to the same revision. The last few are kept, for `knockon history`. */
async function dropReplacedCopies(work: CopyWork): Promise<void> {
  for (const consumed of pinnedIn(work.observed)) {
    const present = presentCopy(work, consumed);
    const all = findCopies(work.surroundings.view, consumed.source, work.managed.workload.metadata.uid);
    const replaced = all.filter(
      ({ templateId, serial }) =>
        templateId === presentTemplateId(work.managed) && serial < (present?.serial ?? 0) - MOST_REPLACED_COPIES,
    );
    for (const copy of replaced) await work.client.delete(sourceResources[copy.kind], copy);
  }
}

function pinnedIn({ consumption, pins }: Observed): Consumed[] {
  return consumption.filter(({ name, missing }) => !missing && pins?.sources.includes(name));
}

function presentCopy({ managed, surroundings }: CopyWork, { source }: Consumed): Copy | undefined {
  const templateId = presentTemplateId(managed);
  return findCopies(surroundings.view, source, managed.workload.metadata.uid).find(
    (copy) => copy.templateId === templateId,
  );
}

async function presentRevision({ client, managed }: CopyWork): Promise<Revision | undefined> {
  return (await listRevisions(client, managed)).find(({ templateId }) => templateId === presentTemplateId(managed));
}

/** The content that `step` decided on, and no newer one. An optional source that is absent is empty. */
async function readSource(
  { client, observed: { key } }: CopyWork,
  { source, state, selection }: Consumed,
): Promise<Content> {
  const object = await client.get(sourceResources[source.kind], source);
  const live = object && stateOfData(key, source, dataOf(source, object));
  if (entryOf(key, live, selection).digest !== entryOf(key, state, selection).digest) throw sourceMoved();
  return object ?? {};
}

/** Only a copy that holds what the record says was delivered counts, since a crash may have left newer content in it. */
async function saveLastGood(work: CopyWork, { baseline }: AdoptedState): Promise<void> {
  const { client, managed, observed } = work;
  for (const consumed of pinnedIn(observed)) {
    const { name, source } = consumed;
    const [held, good] = [observed.pins?.present[name], observed.pins?.good[name]];
    const copy = held === baseline.sources[name]?.digest && held !== good ? presentCopy(work, consumed) : undefined;
    const content = copy && (await client.get(sourceResources[source.kind], copy));
    if (!content) continue;
    const lastGood = good
      ? copyOf(source, managed.workload.metadata.uid, LAST_GOOD)
      : await createCopy(client, managed.workload, source, content, undefined);
    await updateCopy(client, lastGood, content, { at: client.transport.serverTime(observed.now) });
  }
}

/** With `asNewCopy`, only pods that are yet to come get it. Otherwise it goes into every copy that a running pod reads. */
async function giveToPods(work: CopyWork, consumed: Consumed, content: Content, asNewCopy: boolean): Promise<void> {
  const { client, managed, observed, surroundings } = work;
  const { key } = observed;
  const present = presentCopy(work, consumed);
  if (asNewCopy) {
    const digest = entryOf(
      key,
      stateOfData(key, consumed.source, dataOf(consumed.source, content)),
      consumed.selection,
    ).digest;
    const revision = observed.pins?.present[consumed.name] === digest ? undefined : await presentRevision(work);
    if (revision)
      await createCopy(client, managed.workload, consumed.source, content, revision, (present?.serial ?? -1) + 1);
    return;
  }
  const inUse = new Set(observed.pods?.map(({ metadata }) => copiesOfPod(metadata).get(consumed.name)));
  for (const copy of findCopies(surroundings.view, consumed.source, managed.workload.metadata.uid)) {
    if (copy.name === present?.name || inUse.has(copy.name))
      await updateCopy(client, copy, content, { at: client.transport.serverTime(systemClock.now()) });
  }
}

/** A key that the app reloads by itself, such as a certificate, must not freeze. */
async function followIgnoredKeys(work: CopyWork, consumed: Consumed): Promise<void> {
  const { client, managed, surroundings } = work;
  const { source, state } = consumed;
  const named = managed.policy.ignored
    .filter((each) => sameSource(each.source, source))
    .flatMap(({ key }) => key ?? []);
  const ignored = [...named, ...(state?.ignoredKeys === 'all' ? [] : (state?.ignoredKeys ?? []))];
  if (!state || ignored.length === 0) return;
  let content: Content | undefined;
  for (const copy of findCopies(surroundings.view, source, managed.workload.metadata.uid)) {
    const held = (await surroundings.sources.state(surroundings.view, copy))?.copy?.digests;
    if (!held || ignored.every((key) => held.get(key) === state.digests.get(key))) continue;
    content ??= await client.get(sourceResources[source.kind], source);
    if (content) await updateCopy(client, copy, content, { only: (key) => ignored.includes(key) });
  }
}

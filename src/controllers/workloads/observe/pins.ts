// What a workload's copies hold, and which of them each pod reads.
import { entryOf } from '../../../delivery/changes.ts';
import type { OwnedPod } from '../../../delivery/pods.ts';
import type { WorkloadState } from '../../../delivery/workload-state/state.ts';
import type { View } from '../../../engine/view.ts';
import type { Consumed } from '../../../sources/consumption.ts';
import { type SourceState, stateOfData } from '../../../sources/content.ts';
import { type Reference, sameSource, sourceName } from '../../../sources/reference.ts';
import type { SourceReader } from '../../../sources/sources.ts';
import type { Managed, Scope } from '../managed.ts';
import { isPinnable, pinnedKinds } from '../policy/pinning.ts';
import { sourcesInOrder } from '../workload.ts';
import {
  bindingId,
  boundCopies,
  copiesOfPod,
  copyName,
  type CopyVersion,
  findCopies,
  type PinnedSource,
  type Pins,
} from './copies.ts';
import type { Pod } from './observed.ts';
import { presentRevisionId } from './revisions.ts';

interface Readers extends Scope {
  view: View;
  peek: View;
  sources: SourceReader;
}

export async function observePins(
  managed: Managed,
  state: WorkloadState | undefined,
  consumption: readonly Consumed[],
  readers: Readers,
): Promise<Pins | undefined> {
  const { workload, template } = managed;
  const { kinds } = pinnedKinds(managed, readers.view, readers);
  // Only a workload that has copies, or is to have some, subscribes to them.
  if (kinds.length === 0 && (readers.settings.workloads.pinning.length === 0 || readers.settings.dryRun))
    return undefined;
  if (kinds.length === 0 && findCopies(readers.peek, workload).length === 0) return undefined;

  const copies = findCopies(readers.view, workload);
  const [existing, bindings] = [new Set(copies.map(({ name }) => name)), boundCopies(copies)];
  const revision = presentRevisionId(managed);
  const places = sourcesInOrder(template, workload.metadata.namespace);
  const pinned: Record<string, PinnedSource> = {};
  const outdated = [];
  for (const consumed of consumption) {
    const { name, references } = consumed;
    const bound = revision === undefined ? undefined : bindings.get(bindingId(revision, name));
    const own = copies.filter((copy) => copy.source === name || copy.name === bound?.name);
    outdated.push(...(await findOutdated(managed, consumed, own, readers)));
    const place = places.indexOf(name);
    if (place < 0 || !references.some((reference) => isPinnable(reference, kinds))) continue;
    const keys = keysToCopy(consumed, template.references);
    const newest = newestVersion(readers.sources.key, workload.metadata.uid, consumed, keys);
    const { good, candidate } = state?.verdicts?.[name] ?? {};
    // Only a request for a rollback needs to know what that one holds.
    const before = workload.requests?.rollback && state?.delivery?.goodBefore?.[name]?.copy;
    const versions = new Map(newest ? [[newest.name, newest]] : []);
    for (const copy of [bound?.name, state?.targets?.[name], good?.copy, candidate?.copy, before]) {
      const version = copy && !versions.has(copy) && existing.has(copy) && (await readCopy(copy, consumed, readers));
      if (version) versions.set(copy, version);
    }
    pinned[name] = { consumed, keys, place, newest, bound, versions };
  }
  return { revision, sources: pinned, copies, outdated };
}

/** The keys that pods can read or need, and those that count. Undefined for all. */
export function keysToCopy({ source, selection }: Consumed, references: readonly Reference[]): string[] | undefined {
  const own = references.filter((reference) => sameSource(reference.source, source));
  if (!selection.keys || own.some(({ keys }) => !keys)) return undefined;
  const readable = own.flatMap(({ keys = [], requiredKeys = [] }) => [...keys, ...requiredKeys]);
  return [...new Set([...selection.keys, ...readable])].sort();
}

export function newestVersion(
  key: SourceReader['key'],
  workloadUid: string,
  consumed: Consumed,
  keys: readonly string[] | undefined,
): CopyVersion | undefined {
  if (consumed.missing) return undefined;
  const { digest } = entryOf(key, consumed.state, consumed.selection);
  const name = copyName(key, workloadUid, { consumed, keys }, digest);
  return { name, digest, hasEveryKey: true, hasRequiredKeys: true };
}

/** Adds to each pod which sources it reads, and from which copies. */
export async function withReads(
  pods: readonly OwnedPod[],
  consumption: readonly Consumed[],
  readers: Readers,
): Promise<Pod[]> {
  const byName = new Map(consumption.map((consumed) => [consumed.name, consumed]));
  // The pods of one revision name the same copies, which are read once for them all.
  const versions = new Map<string, CopyVersion | undefined>();
  const result = [];
  for (const pod of pods) {
    const originals = new Map([...copiesOfPod(pod.metadata)].map(([source, copy]) => [copy, source]));
    const reads: Record<string, Pod['reads'][string]> = {};
    for (const { source, container = '' } of pod.references) {
      const original = originals.get(source.name);
      const consumed = byName.get(original ?? sourceName(source, source.namespace));
      if (consumed?.source.kind !== source.kind) continue;
      const read = (reads[consumed.name] ??= { containers: [] });
      read.containers.push(container);
      if (!original) continue;
      const id = `${original} ${source.name}`;
      if (!versions.has(id)) versions.set(id, await readCopy(source.name, consumed, readers));
      read.copy = versions.get(id) ?? { name: source.name, digest: '', hasEveryKey: true, hasRequiredKeys: false };
    }
    result.push({ ...pod, reads });
  }
  return result;
}

async function readCopy(name: string, consumed: Consumed, readers: Readers): Promise<CopyVersion | undefined> {
  const { selection, references, state } = consumed;
  const copy = await digestsOfCopy(name, consumed, readers);
  if (!copy) return undefined;
  // Its pods cannot read the keys that it was made without, so those make no difference.
  const { keys, updatedAt } = copy;
  const leftOut = keys ? [...(state?.digests ?? [])].filter(([key]) => !keys.includes(key)) : [];
  const digests = leftOut.length > 0 ? new Map([...copy.digests, ...leftOut]) : copy.digests;
  const required = references.flatMap(({ optional, requiredKeys = [] }) => (optional ? [] : requiredKeys));
  return {
    name,
    digest: entryOf(readers.sources.key, { digests, immutable: false }, selection).digest,
    updatedAt,
    hasEveryKey: !keys || (selection.keys?.every((key) => keys.includes(key)) ?? false),
    hasRequiredKeys: required.every((key) => copy.digests.has(key)),
  };
}

/** A digest covers its source's name, so a copy that was made before a rename is digested again under the new one. */
async function digestsOfCopy(name: string, { source }: Consumed, readers: Readers): Promise<SourceState['copy']> {
  const { sources, view } = readers;
  const copy = (await sources.state(view, { ...source, name }))?.copy;
  if (!copy || copy.of === source.name) return copy;
  const content = await sources.content(view, { ...source, name });
  return content && { ...copy, digests: stateOfData(sources.key, source, content.data).digests };
}

/** A key that the app reloads by itself, such as a certificate, must not freeze. */
async function findOutdated(
  { policy }: Managed,
  consumed: Consumed,
  copies: Pins['copies'],
  readers: Readers,
): Promise<Pins['outdated']> {
  const { source, state, missing } = consumed;
  const named = policy.ignored.filter((each) => sameSource(each.source, source)).flatMap(({ key }) => key ?? []);
  const keys = [...named, ...(state?.ignoredKeys === 'all' ? [] : (state?.ignoredKeys ?? []))];
  const outdated = [];
  for (const copy of state && !missing && keys.length > 0 ? copies : []) {
    const held = await digestsOfCopy(copy.name, consumed, readers);
    const copied = keys.filter((key) => held?.keys?.includes(key) ?? true);
    if (held && copied.some((key) => held.digests.get(key) !== state?.digests.get(key)))
      outdated.push({ name: copy.name, consumed, ignoredKeys: keys });
  }
  return outdated;
}

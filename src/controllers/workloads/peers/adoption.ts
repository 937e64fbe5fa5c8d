import type { Client } from '../../../kube/client.ts';
import { SECOND } from '../../../kube/clock.ts';
import {
  isClass,
  sameSource,
  type SourceId,
  sourceName,
  type SourceObject,
  sourceResources,
} from '../../../sources/reference.ts';
import type { Managed } from '../managed.ts';
import type { Observed } from '../observe/observed.ts';
import { changedSinceMarkers } from './markers.ts';

/** For a workload with no record yet: a change that fell between Reloader's or Wave's last run and our first. */
export async function missedChange(
  client: Client,
  managed: Managed,
  observed: Observed,
): Promise<Observed['missedChange']> {
  const { markers } = managed.template;
  const followed = observed.consumption.filter(
    ({ source, state, selection }) => state && !isClass(source) && selection.keys?.length !== 0,
  );
  if (!markers || followed.length === 0) return undefined;

  const fetched = new Map<string, Promise<SourceObject | undefined>>();
  const read = (source: SourceId): Promise<SourceObject | undefined> => {
    const object = fetched.get(sourceName(source)) ?? client.get(sourceResources[source.kind], source);
    fetched.set(sourceName(source), object);
    return object;
  };
  // Wave's hash cannot be checked without every source that went into it.
  const checkable = observed.settings.ignoredSourceKinds.length === 0 && managed.policy.warnings.length === 0;
  const sources = await changedSinceMarkers(
    checkable ? markers : { ...markers, wave: undefined },
    followed.map(({ source }) => source),
    managed.policy.also.filter((source) => !isClass(source)),
    read,
  );
  const changed = followed.filter(({ source }) => sources.some((each) => sameSource(each, source)));
  if (changed.length === 0) return undefined;

  const { serverNow } = observed;
  const changedAt = Math.max(
    ...changed.map(({ state }) => state?.writtenAt ?? Math.floor(serverNow / SECOND) * SECOND),
  );
  return { causes: changed.map(({ name }) => ({ source: name })), changedAt };
}

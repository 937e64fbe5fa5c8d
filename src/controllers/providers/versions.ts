import compare from 'semver/functions/compare.js';
import parse from 'semver/functions/parse.js';
import * as z from 'zod';
import { Stalled } from '../../engine/not-ready.ts';
import { parseDocument } from '../../kube/manifests.ts';

export const CURRENT_CONTRACT = 'v1beta2';
const CONTRACTS = ['v1beta1', CURRENT_CONTRACT];
const LARGEST_METADATA = 256 * 1024;

export interface Series {
  major: number;
  minor: number;
}

const metadataSchema = z.object({
  kind: z.literal('Metadata').optional(),
  releaseSeries: z
    .array(z.object({ major: z.int().default(0), minor: z.int().default(0), contract: z.string() }))
    .min(1),
});

export function isVersion(text: string): boolean {
  return parse(text) !== null;
}

export function sameVersion(a: string | undefined, b: string | undefined): boolean {
  return a?.replace(/^v/, '') === b?.replace(/^v/, '');
}

export function seriesOf(version: string): Series {
  const { major = 0, minor = 0 } = parse(version) ?? {};
  return { major, minor };
}

export function compareSeries(a: Series, b: Series): number {
  return a.major - b.major || a.minor - b.minor;
}

/** Leaves out what is no version. Any stable version comes before any pre-release. */
export function newestFirst(tags: readonly string[]): string[] {
  const rank = (version: string): number => Math.sign(parse(version)?.prerelease.length ?? 0);
  return tags.filter(isVersion).sort((a, b) => rank(a) - rank(b) || compare(b, a));
}

/** The contract that a metadata.yaml gives to this version, if it lists its series. */
export function listedContract(metadata: string, version: string): string | undefined {
  return releaseSeriesIn(metadata).find((series) => compareSeries(series, seriesOf(version)) === 0)?.contract;
}

export function supportedContract(metadata: string, version: string): string {
  const contract = listedContract(metadata, version);
  if (contract && CONTRACTS.includes(contract)) return contract;
  throw new Stalled(
    'CAPIVersionIncompatibility',
    contract
      ? `${version} follows contract ${contract}; set spec.version to one that follows ${CONTRACTS.join(' or ')}`
      : `the metadata lists no release series for ${version}; add it there, or set another spec.version`,
  );
}

function releaseSeriesIn(metadata: string): (Series & { contract: string })[] {
  try {
    if (metadata.length <= LARGEST_METADATA) return metadataSchema.parse(parseDocument(metadata)).releaseSeries;
  } catch {
    // One message serves for bad YAML and for a bad shape.
  }
  throw new Stalled(
    'ComponentsFetchError',
    'the metadata must be YAML of at most 256 KiB, with a releaseSeries list of major, minor and contract',
  );
}

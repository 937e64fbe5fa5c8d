import { gunzipSync, gzipSync } from 'node:zlib';
import { LARGEST_FILE } from '../../bundles/download/web.ts';
import { Stalled } from '../../engine/not-ready.ts';
import type { SourceData } from '../../sources/content.ts';

export const VERSION_LABEL = 'provider.cluster.x-k8s.io/version';
export const COMPRESSED = 'provider.cluster.x-k8s.io/compressed';

const LARGEST_CONFIG_MAP = 1024 * 1024;

/** One version of a provider, with its variables still in place. */
export interface Release {
  version: string;
  metadata: string;
  components: string;
}

/** Reads upstream's ConfigMap format. Gzip is known by its first bytes, so the annotation may be forgotten. */
export function releaseIn(data: SourceData, version: string, configMapName: string): Release {
  const refuse = (problem: string): never => {
    throw new Stalled('ComponentsFetchError', `ConfigMap ${configMapName} ${problem}`);
  };
  const read = (key: string): string => {
    const bytes = data.get(key) ?? refuse(`needs the key "${key}"`);
    if (bytes[0] !== 0x1f || bytes[1] !== 0x8b) return bytes.toString();
    try {
      return gunzipSync(bytes, { maxOutputLength: LARGEST_FILE }).toString();
    } catch (error) {
      return refuse(
        `has "${key}" that ${error instanceof RangeError ? 'expand to over 32 MiB' : 'are not valid gzip'}`,
      );
    }
  };
  return { version, metadata: read('metadata'), components: read('components') };
}

/** The same format, compressed. */
export function packRelease({ metadata, components }: Release): Record<'data' | 'binaryData', Record<string, string>> {
  const compressed = gzipSync(components);
  if (compressed.length + Buffer.byteLength(metadata) > LARGEST_CONFIG_MAP) {
    throw new Stalled('ComponentsFetchError', 'even compressed, the release is over the 1 MiB that a ConfigMap holds');
  }
  return { data: { metadata }, binaryData: { components: compressed.toString('base64') } };
}

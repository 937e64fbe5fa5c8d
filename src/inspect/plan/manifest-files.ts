// From the bytes of a file, or of a program's output, to manifests.
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { isJsonObject } from '../../kube/json.ts';
import {
  type DocumentCache,
  type Located,
  ManifestError,
  manifestsIn,
  type Parsed,
  parseDocuments,
} from '../../kube/manifests.ts';

export const MANIFEST_ENDING = /\.(ya?ml|json)$/i;

export function manifestsInOutput(bytes: Buffer, cache: DocumentCache): Located[] {
  return manifestsIn(parseDocuments(decode(bytes), cache), { skipGenerated: true });
}

/** Whether a file is meant as manifests, even if it has a fault. */
export function isManifestFile(bytes: Buffer): boolean {
  try {
    return documentsIfManifests(bytes) !== undefined;
  } catch (error) {
    if (error instanceof ManifestError) return true;
    throw error;
  }
}

/** Undefined for a file that is not meant as manifests. One that is, but has a fault, is still refused. */
export function documentsIfManifests(bytes: Buffer, cache?: DocumentCache): Parsed[] | undefined {
  const text = decode(bytes);
  try {
    const documents = [...parseDocuments(text, cache)].filter(({ value }) => value !== null && value !== undefined);
    return documents.length === 0 || documents.some(({ value }) => looksLikeManifest(value)) ? documents : undefined;
  } catch (error) {
    if (error instanceof ManifestError && !(/\bapiVersion\b/.test(text) && /\bkind\b/.test(text))) return undefined;
    throw error;
  }
}

/** `Chart.yaml` has an `apiVersion`, and the config of many tools has a `kind` too, but they have no more than that. */
function looksLikeManifest(value: unknown): boolean {
  if (Array.isArray(value)) return value.some(looksLikeManifest);
  if (!isJsonObject(value)) return false;
  const typeFields = ['apiVersion', 'kind'].filter((field) => field in value).length;
  const hasBody = ['spec', 'data', 'stringData', 'items'].some((field) => field in value);
  return 'metadata' in value ? typeFields > 0 : typeFields === 2 && hasBody;
}

/** As for kubectl, text is UTF-8, or UTF-16 if its byte order mark says so. */
export function decode(bytes: Uint8Array): string {
  const text = legacyHookDecode(bytes);
  if (text.includes('\0'))
    throw new ManifestError(1, 'the text is neither UTF-8 nor UTF-16 with a byte order mark; save it as UTF-8');
  // Files that were joined with `cat` have a mark at the start of each.
  return text.replace(/\r\n?/g, '\n').replace(/^\ufeff/gm, '');
}

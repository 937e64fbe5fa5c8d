// A key with no value, as in `data: { level: }`. A client-side `kubectl apply` drops it. Server-side apply and Helm
// store an empty text.
import { isJsonObject } from '../../kube/json.ts';
import type { KubeObject, Manifest } from '../../kube/objects.ts';
import { LAST_APPLIED, lastAppliedTo } from './last-applied.ts';
import { isSource } from './objects.ts';
import type { FromFile } from './read-manifests.ts';

/** A source as its tool would send it. The live object tells the tool, if there is one. The default is kubectl. */
export function withEmptyKeysAsApplied(read: FromFile, live?: KubeObject): FromFile {
  const { manifest } = read;
  const fields = ['data', 'stringData', 'binaryData'].filter((field) => {
    const map = manifest[field];
    return isJsonObject(map) && Object.values(map).includes(null);
  });
  if (!isSource(manifest) || fields.length === 0 || keepsEmptyKeys(read, live)) return read;
  const result: Manifest = { ...manifest };
  // A key that is not valid stays, to be refused: `{password:hunter2}` is a slip, and no empty key.
  const isKept = ([key, value]: [string, unknown]): boolean => value !== null || !/^[-.\w]+$/.test(key);
  for (const field of fields)
    result[field] = Object.fromEntries(Object.entries(manifest[field] as object).filter(isKept));
  return { ...read, manifest: result };
}

function keepsEmptyKeys({ manifest, serverSide }: FromFile, live: KubeObject | undefined): boolean {
  if (live?.metadata.annotations?.[LAST_APPLIED]) return false;
  if (live && lastAppliedTo(live, manifest).fields !== undefined) return true;
  return serverSide === true || manifest.metadata.labels?.['app.kubernetes.io/managed-by'] === 'Helm';
}

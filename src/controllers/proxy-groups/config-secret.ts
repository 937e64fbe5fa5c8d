import * as z from 'zod';
import { canonicalJson, isJsonObject, type JsonObject, parseJson } from '../../kube/json.ts';
import type { KubeObject } from '../../kube/objects.ts';
import { CHANGED, type ChangeMark, formatMark, readMark, RECONFIGURED } from './change-mark.ts';
import type { ClassSpec } from './class-schema.ts';
import { idSchema } from './control/api.ts';
import type { GroupSpec } from './group-schema.ts';
import { replicaName } from './names.ts';

/** containerboot takes the newest `cap-N` that it understands, and every supported image understands this one. */
export const CONFIG_FILE = 'cap-106.hujson';
const KEY_FACTS = 'knockon.dev/auth-key';
const TAGS = 'knockon.dev/tags';

const keyFactsSchema = z.object({
  id: idSchema,
  issuedAt: z.int(),
  /** Set if the replica asked for this key: the device that it had, or empty. */
  replaces: z.string().optional(),
});

export type AuthKey = z.infer<typeof keyFactsSchema> & { value: string };

/** All that a replica's config Secret says. */
export interface ReplicaConfig {
  /** tailscaled's config without the auth key. */
  settings: JsonObject | undefined;
  key: AuthKey | undefined;
  /** The tags that its key or its device was last given. */
  tags: readonly string[] | undefined;
  changed: ChangeMark | undefined;
  reconfigured: ChangeMark | undefined;
}

/** A reload keeps the old value of a field that is left out, so every field that can change is always written. */
export function settingsOf(
  group: string,
  ordinal: number,
  spec: GroupSpec,
  proxyClass: ClassSpec,
  serverUrl: string,
): JsonObject {
  return {
    Version: 'alpha0',
    Locked: false,
    Hostname: replicaName(spec.hostnamePrefix ?? group, ordinal),
    acceptDNS: false,
    acceptRoutes: proxyClass.tailscale?.acceptRoutes ?? false,
    ...(spec.controlServer.type === 'headscale' && { ServerURL: serverUrl }),
  };
}

export function readConfig(secret: (KubeObject & { data?: Record<string, string> }) | undefined): ReplicaConfig {
  const file = parseJson(Buffer.from(secret?.data?.[CONFIG_FILE] ?? '', 'base64').toString());
  const { AuthKey: value, ...settings } = isJsonObject(file) ? file : {};
  const facts = keyFactsSchema.safeParse(parseJson(secret?.metadata.annotations?.[KEY_FACTS] ?? '')).data;
  return {
    settings: isJsonObject(file) ? settings : undefined,
    key: facts && typeof value === 'string' ? { ...facts, value } : undefined,
    tags: secret?.metadata.annotations?.[TAGS]?.split(','),
    changed: readMark(secret, CHANGED),
    reconfigured: readMark(secret, RECONFIGURED),
  };
}

export function formatConfig({ settings, key, tags, changed, reconfigured }: ReplicaConfig): {
  annotations: Record<string, string | undefined>;
  data: Record<string, string>;
} {
  return {
    annotations: {
      [KEY_FACTS]: key && canonicalJson({ ...key, value: undefined }),
      [TAGS]: tags?.join(),
      [CHANGED]: formatMark(changed),
      [RECONFIGURED]: formatMark(reconfigured),
    },
    data: { [CONFIG_FILE]: Buffer.from(canonicalJson({ ...settings, AuthKey: key?.value })).toString('base64') },
  };
}

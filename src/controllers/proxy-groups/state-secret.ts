import { createPrivateKey, createPublicKey } from 'node:crypto';
import { isIP } from 'node:net';
import * as z from 'zod';
import { parseJson } from '../../kube/json.ts';
import { isDnsLabel } from '../../kube/objects.ts';
import { dataOf } from '../../sources/content.ts';
import { idSchema } from './control/api.ts';
import { type EgressReport, parseEgressReport } from './egress-targets.ts';

/** What a replica has said of itself. A pod writes it, so whatever has not the right shape is absent. */
export interface ReplicaState {
  deviceId: string | undefined;
  /** The public half, as control servers spell it. */
  machineKey: string | undefined;
  hostname: string | undefined;
  addresses: string[] | undefined;
  /** It speaks only for the pod with `podUid`. */
  capabilityVersion: number | undefined;
  podUid: string | undefined;
  /** Set while the pod asks for a new key: the key that failed, or empty if it had none. */
  failedKey: string | undefined;
  egress: EgressReport | undefined;
}

const profileSchema = z.object({ Config: z.object({ NodeID: idSchema }) });
const addressesSchema = z.array(z.string().refine((text) => isIP(text) !== 0 && !text.includes('%'))).max(16);

export function readState(secret: { data?: Record<string, string> } | undefined): ReplicaState {
  const data = dataOf({ kind: 'Secret' }, secret ?? {});
  const text = (key: string): string => data.get(key)?.toString() ?? '';
  // Some releases clear `device_id` at every start. tailscaled's own profile outlasts that.
  const profile = profileSchema.safeParse(parseJson(text(text('_current-profile')))).data;
  // On a Headscale with no `base_domain`, the name has no dot.
  const [hostname = ''] = text('device_fqdn').toLowerCase().split('.');
  return {
    deviceId: profile?.Config.NodeID ?? idSchema.safeParse(text('device_id')).data,
    machineKey: publicKeyOf(text('_machinekey')),
    hostname: isDnsLabel(hostname) ? hostname : undefined,
    addresses: addressesSchema.safeParse(parseJson(text('device_ips'))).data,
    capabilityVersion: /^\d{1,6}$/.test(text('tailscale_capver')) ? Number(text('tailscale_capver')) : undefined,
    podUid: text('pod_uid').toLowerCase() || undefined,
    failedKey: data.get('reissue_authkey')?.toString(),
    egress: parseEgressReport(text('egress-services')),
  };
}

/** What comes before the 32 bytes of an X25519 key in PKCS #8. */
const PKCS8_PREFIX = '302e020100300506032b656e04220420';

function publicKeyOf(privateKey: string): string | undefined {
  const hex = /^privkey:([0-9a-f]{64})$/.exec(privateKey)?.[1];
  if (!hex) return undefined;
  const key = createPrivateKey({ key: Buffer.from(PKCS8_PREFIX + hex, 'hex'), format: 'der', type: 'pkcs8' });
  return `mkey:${createPublicKey(key).export({ format: 'der', type: 'spki' }).subarray(-32).toString('hex')}`;
}

import { createSecureContext, type SecureContext } from 'node:tls';
import { Stalled } from '../../engine/not-ready.ts';
import type { View } from '../../engine/view.ts';
import { keyOf, type ObjectName } from '../../kube/objects.ts';
import type { SourceData } from '../../sources/content.ts';
import type { SourceReader } from '../../sources/sources.ts';
import { PAIR_KEYS, parseBundle, parseKeyPair } from './certificates.ts';
import { sourceOf } from './references.ts';
import type { TargetSpec } from './schema.ts';

/** What knockon needs to reach a target's proxies. */
export interface Credentials {
  kongToken?: string | undefined;
  kongCa?: Buffer | undefined;
  /** Our client certificate, and the CAs of HAProxy's. */
  haproxyTls?: SecureContext | undefined;
  /** Keyed digests of all that these were made from. */
  digests: (string | undefined)[];
}

interface CredentialSecret {
  field: 'spec.kong.tokenSecret' | 'spec.kong.caSecret' | 'spec.haproxy.tlsSecret';
  secret: ObjectName;
  keys: [string, ...string[]];
}

export function credentialSecretsOf({ kong, haproxy }: TargetSpec): CredentialSecret[] {
  const all: (CredentialSecret | undefined)[] = [
    kong?.tokenSecret && { field: 'spec.kong.tokenSecret', secret: kong.tokenSecret, keys: [kong.tokenSecret.key] },
    kong?.caSecret && { field: 'spec.kong.caSecret', secret: kong.caSecret, keys: [kong.caSecret.key] },
    haproxy?.tlsSecret && {
      field: 'spec.haproxy.tlsSecret',
      secret: haproxy.tlsSecret,
      keys: ['ca.crt', ...PAIR_KEYS],
    },
  ];
  return all.filter((each) => each !== undefined);
}

export async function readCredentials(
  spec: TargetSpec,
  sources: SourceReader,
  view: View,
): Promise<Credentials | Stalled> {
  const credentials: Credentials = { digests: [] };
  for (const { field, secret, keys } of credentialSecretsOf(spec)) {
    const subject = `${field}: Secret ${keyOf(secret)}`;
    const content = await sources.content(view, sourceOf(secret));
    if (!content) return new Stalled('CredentialsMissing', `${subject} does not exist`);
    const missing = keys.find((key) => !content.data.get(key)?.length);
    if (missing) return new Stalled('CredentialsMissing', `${subject} has no key ${missing}`);
    credentials.digests.push(...keys.map((key) => content.state.digests.get(key)));

    const value = content.data.get(keys[0]);
    if (field === 'spec.kong.tokenSecret') credentials.kongToken = value?.toString().trim();
    else if (field === 'spec.kong.caSecret') credentials.kongCa = value;
    else {
      const context = secureContextOf(content.data);
      if (typeof context === 'string') return new Stalled('InvalidCredentials', `${subject}: ${context}`);
      credentials.haproxyTls = context;
    }
  }
  return credentials;
}

/** Or what is wrong with the Secret. */
function secureContextOf(data: SourceData): SecureContext | string {
  const [pair, bundle] = [parseKeyPair(data), parseBundle(data, 'ca.crt')];
  if (!pair.value) return pair.problem;
  if (bundle.problem !== undefined) return bundle.problem;
  try {
    return createSecureContext({ cert: pair.value.pem, key: pair.value.keyPem, ca: bundle.value });
  } catch {
    return 'its certificate or key is too weak for TLS; issue it again';
  }
}

import type { Changes } from '../changes.ts';
import type { WantedAuthority } from '../proxy.ts';
import type { RuntimeApi } from './runtime-api.ts';

/** A ca-file cannot be empty. This certificate is no CA and expired in 1970, so it admits nobody, whoever has its key. */
export const NO_AUTHORITY = {
  fingerprint: 'B936C7B3960ED59FFDE28A5C959ADE29EF7A60A4',
  pem: `-----BEGIN CERTIFICATE-----
MIIBQDCB6KADAgECAgkBWp+QIu3+SY8wCgYIKoZIzj0EAwIwHzEdMBsGA1UEAwwU
a25vY2tvbiB0cnVzdHMgbm8gQ0EwHhcNNzAwMTAxMDAwMDAwWhcNNzAwMTAxMDAw
MDAxWjAfMR0wGwYDVQQDDBRrbm9ja29uIHRydXN0cyBubyBDQTBZMBMGByqGSM49
AgEGCCqGSM49AwEHA0IABFT6kbm5xItjiUwc22Lf1LMU5QXwn+20XLG2l3chhT+P
A1nrKjYfyqTLGm6Duhqp5roAGaO21f+DT5NWdosX4WejDTALMAkGA1UdEwQCMAAw
CgYIKoZIzj0EAwIDRwAwRAIgF5n2c4IzgDVmM1zdE5PWeZ4DNJr7gm/J3+cQxw5i
T2ICICmSOvTJirGtzRMlumvGKrtRhqW+jv2cIEVL2VVTJAK4
-----END CERTIFICATE-----
`,
};

export interface CaFile {
  name: string;
  /** Where its CAs come from. */
  namespaces: readonly string[];
}

/** HAProxy can only replace a ca-file whole. */
export async function syncCaFile(
  api: RuntimeApi,
  file: CaFile,
  wanted: readonly WantedAuthority[],
  changes: Changes,
): Promise<void> {
  const held = await api.authorities(file.name);
  if (!held)
    return changes.refuse(undefined, "spec.haproxy.caFile must name a ca-file as HAProxy's configuration does");
  const authorities = wanted.length > 0 ? wanted.map(({ authority }) => authority) : [NO_AUTHORITY];
  if (held.length === authorities.length && authorities.every(({ fingerprint }) => held.includes(fingerprint))) return;
  const secrets = wanted.map(({ secret }) => secret).join(', ');
  const change = { description: `make ${file.name} trust ${secrets || 'no CA'}`, namespaces: file.namespaces };
  await changes.attempt(change, () => api.replaceAuthorities(file.name, authorities));
}

import { changeOf, type Changes } from '../changes.ts';
import type { WantedAuthorities, WantedAuthority } from '../proxy.ts';
import { entryName, parseEntryName } from './names.ts';
import type { RequestLimit } from './request-limit.ts';
import { bytesToTrust, type RuntimeApi } from './runtime-api.ts';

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

/**
 * HAProxy can only replace a ca-file whole, and does not give its text back. So that a CA whose Secret has broken
 * can be told from one that was withdrawn, also after a restart of knockon, an empty ca-file beside it records in
 * its name which Secret each CA came from.
 */
export async function syncCaFile(
  { api, limit }: { api: RuntimeApi; limit: RequestLimit },
  target: string,
  file: CaFile,
  { good: all, broken }: WantedAuthorities,
  changes: Changes,
): Promise<void> {
  const { names } = await api.caFiles();
  if (!names.includes(file.name))
    return changes.refuse(undefined, "spec.haproxy.caFile must name a ca-file as HAProxy's configuration does");

  const held = await api.authorities(file.name);
  const whyTooLarge = (some: readonly WantedAuthority[]): string | undefined =>
    limit.whyTooLarge(
      bytesToTrust(
        file.name,
        some.map(({ authority }) => authority),
      ),
    );
  // CAs that are trusted already come first and always stay, so that a newcomer cannot push one out.
  const isHeld = ({ authority }: WantedAuthority): boolean => held.includes(authority.fingerprint);
  const good: WantedAuthority[] = [];
  for (const next of [...all.filter(isHeld), ...all.filter((each) => !isHeld(each))]) {
    const tooLarge = whyTooLarge([...good, next]);
    if (tooLarge)
      changes.refuse(next.secret, `${file.name} cannot be sent with the CA of Secret ${next.secret}: ${tooLarge}`);
    if (!tooLarge || isHeld(next)) good.push(next);
  }

  // A process that has just started trusts the file on its disk, of which there are no notes.
  const noted = names.flatMap((name) => parseEntryName(target, name)?.digest ?? []);
  const isKnown = (fingerprint: string): boolean => [...noted, NO_AUTHORITY.fingerprint].includes(fingerprint);
  const refills = !held.every(isKnown) || good.some((each) => !isHeld(each) && isKnown(each.authority.fingerprint));

  const wantedNotes = new Map(
    good.map(({ secret, authority }) => [entryName(target, secret, authority.fingerprint), secret]),
  );
  for (const [name, secret] of wantedNotes) {
    if (!names.includes(name))
      await changes.attempt(changeOf(secret, `note the CA of Secret ${secret}`, { refills }), () =>
        api.createCaFile(name),
      );
  }
  const kept: string[] = [];
  for (const name of names.filter((name) => !wantedNotes.has(name))) {
    const note = parseEntryName(target, name);
    if (note && broken.includes(note.secret)) kept.push(note.digest);
    else if (note)
      await changes.attempt(changeOf(note.secret, `forget a CA of Secret ${note.secret}`), () =>
        api.removeCaFile(name),
      );
  }

  const wanted = good.map(({ authority }) => authority.fingerprint);
  const allowed = [...wanted, ...kept, NO_AUTHORITY.fingerprint];
  if (wanted.every((each) => held.includes(each)) && held.every((each) => allowed.includes(each))) return;
  const authorities = good.length > 0 ? good.map(({ authority }) => authority) : [NO_AUTHORITY];
  const secrets = good.map(({ secret }) => secret).join(', ');
  const change = { description: `make ${file.name} trust ${secrets || 'no CA'}`, namespaces: file.namespaces, refills };
  await changes.attempt(change, () => api.replaceAuthorities(file.name, authorities));
}

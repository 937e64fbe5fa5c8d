import { keyOf, type Metadata } from '../../kube/objects.ts';
import { secrets } from '../../kube/resources.ts';
import type { Authority } from './certificates.ts';
import type { Reading } from './last-good.ts';
import type { CertificateProblem, Interested } from './problems.ts';
import type { Desired, WantedAuthority } from './proxy.ts';
import { byAge } from './referrers.ts';

/** Decides which CAs a target's proxies should trust. */
export function planAuthorities(
  readings: ReadonlyMap<string, Reading<Authority>>,
  problems: CertificateProblem[],
  interested: Interested,
): Desired['authorities'] {
  const read = [...readings.values()].filter(
    (reading): reading is Reading<Authority> & { metadata: Metadata } => reading.metadata !== undefined,
  );
  const wanted: WantedAuthority[] = [];
  for (const { good, problem, metadata } of read.sort((a, b) => byAge(a.metadata, b.metadata))) {
    const secret = keyOf(metadata);
    const subject = { resource: secrets, metadata };
    const complain = (message: string): void => void problems.push({ subject, reason: 'InvalidCA', message });
    if (problem) complain(`${problem}; fix it, or remove the Secret's CA label`);
    if (!good || wanted.some(({ authority }) => authority.digest === good.digest)) continue;
    const rival = wanted.find(({ authority }) => good.id !== undefined && authority.id === good.id);
    if (rival) {
      complain(`the older Secret ${rival.secret} has the same id; give this one its own`);
      continue;
    }
    wanted.push({ secret, authority: good });
    interested.set(secret, (interested.get(secret) ?? new Set()).add(subject));
  }
  const broken = read.filter(({ good }) => !good).map(({ metadata }) => keyOf(metadata));
  return read.length === readings.size ? { good: wanted, broken } : undefined;
}

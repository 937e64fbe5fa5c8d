import type { View } from '../../engine/view.ts';
import { keyOf, nameFromKey } from '../../kube/objects.ts';
import { classNameFor, isClassInUse } from './classes.ts';
import { isNamedBy, parseHost } from './hosts.ts';
import type { Owner, Owners } from './owners.ts';
import type { ServedHost } from './proxy.ts';
import { idOf, mayUse, type Referrer, REFERRER_WATCHES, referrersOf } from './referrers.ts';
import type { TargetSpec } from './schema.ts';

interface Candidate {
  referrer: Referrer;
  secret: string | undefined;
}

/**
 * The owners for a target whose status has none, as after an upgrade or a restore: each host that its proxies serve
 * belongs to the referrer that it is served for. That may have been edited meanwhile, so any class counts, and failing
 * a referrer that names the Secret, one in the Secret's namespace that names the host.
 */
export function ownersOfServed(served: readonly ServedHost[], spec: TargetSpec, view: View): Owners {
  const referrers = new Set([...referrersOf(spec, view), ...REFERRER_WATCHES.flatMap((watch) => view.list(watch))]);
  const byHost = new Map<string | undefined, Candidate[]>();
  const hostless = new Map<string, Referrer>();
  for (const referrer of referrers) {
    for (const entry of referrer.entries) {
      const secret = entry.secret && mayUse(view, referrer, entry.secret) ? keyOf(entry.secret) : undefined;
      if (secret && entry.hosts.length === 0 && !hostless.has(secret)) hostless.set(secret, referrer);
      for (const host of entry.hosts.map(parseHost))
        byHost.set(host, [...(byHost.get(host) ?? []), { referrer, secret }]);
    }
  }

  const classesInUse = new Map(
    REFERRER_WATCHES.map(({ resource }) => {
      const className = classNameFor(spec, resource);
      return [resource, className && isClassInUse(spec, resource, view) ? className : undefined];
    }),
  );
  const owners = new Map<string, Owner>();
  for (const { host, secret, names } of served) {
    const candidates = byHost.get(host) ?? [];
    const referrer =
      candidates.find((each) => each.secret === secret)?.referrer ??
      hostless.get(secret) ??
      candidates.find((each) => each.referrer.metadata.namespace === nameFromKey(secret).namespace)?.referrer;
    if (!referrer || owners.has(host)) continue;
    owners.set(host, {
      ...idOf(referrer),
      className: classesInUse.get(referrer.resource),
      secret,
      fromCertificate: !candidates.some((each) => each.referrer === referrer) || undefined,
      notInCertificate: !isNamedBy(names, host) || undefined,
    });
  }
  return owners;
}

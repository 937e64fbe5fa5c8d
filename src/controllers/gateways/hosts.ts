import { isDnsLabel } from '../../kube/objects.ts';
import type { TargetSpec } from './schema.ts';

/** As a pattern, any host. As a claim, Kong's catch-all. */
export const ANY_HOST = '*';

/** Kong takes a UUID in a path for an id, so a host spelled like one would address someone else's SNI. */
const ADDRESS_OR_ID = /^([\d.]+|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})$/;

function normalise(text: string): string {
  return text.trim().toLowerCase().replace(/\.$/, '');
}

/** Gives a DNS name or `*.DOMAIN` in its one spelling, which is safe as a word of a command, or else undefined. */
export function parseHost(text: string): string | undefined {
  const host = normalise(text);
  const isName = host.length <= 253 && host.replace(/^\*\./, '').split('.').every(isDnsLabel);
  return isName && !ADDRESS_OR_ID.test(host) ? host : undefined;
}

/** The patterns that say what a namespace may claim. */
export function patternsFor({ allowedHosts }: Pick<TargetSpec, 'allowedHosts'>, namespace: string): string[] {
  if (!allowedHosts) return [ANY_HOST];
  return allowedHosts.filter((entry) => entry.namespace === namespace).flatMap(({ hosts }) => hosts.map(normalise));
}

/** `*.example.com` allows every name below `example.com`, wildcards included. */
export function allows(patterns: readonly string[], host: string): boolean {
  return patterns.some((pattern) => (pattern.startsWith('*') ? host.endsWith(pattern.slice(1)) : host === pattern));
}

/** The wildcard that a proxy would match the host with. As in a certificate, its star stands for one label. */
export function wildcardOver(host: string): string {
  return host.replace(/^[^.]+(?=\.)/, '*');
}

/** Whether a client accepts a certificate with these DNS names for the host. */
export function isNamedBy(names: readonly string[], host: string): boolean {
  const wildcard = wildcardOver(host);
  return names.some((name) => [host, wildcard].includes(normalise(name)));
}

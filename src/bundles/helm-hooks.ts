import type { Manifest } from '../kube/objects.ts';

const INSTALL_EVENTS = ['pre-install', 'post-install', 'pre-upgrade', 'post-upgrade', 'crd-install'];

/** `install` if Helm would run it on an install or an upgrade, and `other` if only on a delete, a rollback or a test. */
export function hookOf({ metadata }: Manifest): 'install' | 'other' | undefined {
  const events: unknown = metadata.annotations?.['helm.sh/hook'];
  if (typeof events !== 'string' || !events.trim()) return undefined;
  return events.split(',').some((event) => INSTALL_EVENTS.includes(event.trim().toLowerCase())) ? 'install' : 'other';
}

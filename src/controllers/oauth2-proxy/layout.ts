// What knockon puts where in a proxy's pod. A release that changes any of it restarts every proxy on upgrade.
import type { ObjectName } from '../../kube/objects.ts';

export const CONTROLLER = 'oauth2-proxy';
/** The engine puts it on what the controller owns. The pods have it too, so that only they are watched. */
export const PROXY_LABEL = { 'knockon.dev/controller': CONTROLLER };
export const INSTANCE_LABEL = 'app.kubernetes.io/instance';
export const CONTAINER = 'oauth2-proxy';
export const PORT = 4180;

export const CONFIG_VOLUME = 'config';
export const CONFIG_KEY = 'config.cfg';
export const ALPHA_CONFIG_KEY = 'alpha-config.yaml';

/**
 * The fields whose files the proxy reads again by itself. It only half does so for a cookie secret. Each is a volume,
 * and a file that the flag `--NAME-file` names.
 */
export const FILE_NAMES = {
  clientSecret: 'client-secret',
  authenticatedEmails: 'authenticated-emails',
  htpasswd: 'htpasswd',
};

export type HotField = keyof typeof FILE_NAMES;

export function folderOf(volume: string): string {
  return `/etc/oauth2-proxy/${volume}`;
}

export function pathOf(field: HotField): string {
  return `${folderOf(FILE_NAMES[field])}/${FILE_NAMES[field]}`;
}

/** Also the selector, which can never change. */
export function labelsOf({ name }: ObjectName): Record<string, string> {
  return { 'app.kubernetes.io/name': 'oauth2-proxy', [INSTANCE_LABEL]: name, ...PROXY_LABEL };
}

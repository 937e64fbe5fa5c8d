import { readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { type Clock, MINUTE } from './clock.ts';
import type { TlsSettings } from './connections.ts';
import { ExplainedError, messageOf } from './errors.ts';

/** Where a cluster is, and how to prove who we are to it. */
export interface Credentials {
  readonly server: URL;
  /** The namespace of the pod or context. */
  readonly namespace: string;
  readonly proxy?: Proxy | undefined;
  /** Asked before every request. `rejected` is an earlier answer that has just got a 401. */
  identity(rejected?: Identity): Identity | Promise<Identity>;
}

export interface Identity {
  headers: Record<string, string | string[]>;
  tls: TlsSettings;
}

export interface Proxy {
  /** Where it was set. Messages name only this, since the address may hold a password. */
  setting: string;
  address: URL;
}

export const SERVICE_ACCOUNT_FOLDER = '/var/run/secrets/kubernetes.io/serviceaccount';

export function kubeFolder(env: NodeJS.ProcessEnv): string {
  return join(env.HOME || homedir(), '.kube');
}

/** A pod's own credentials. The kubelet rotates the files, so they are read again each minute and after a 401. */
export function podCredentials(host: string, port: string, folder: string, clock: Clock): Credentials {
  const read = (file: string): string => {
    try {
      return readFileSync(join(folder, file), 'utf8').trim();
    } catch (error) {
      throw new ExplainedError(
        `cannot read the pod's service account (${messageOf(error)}); set automountServiceAccountToken`,
      );
    }
  };
  const readIdentity = (): Identity => ({
    headers: { authorization: `Bearer ${read('token')}` },
    tls: { ca: read('ca.crt') },
  });
  let identity = readIdentity();
  let readAt = clock.elapsed();
  return {
    server: new URL(`https://${host.includes(':') ? `[${host}]` : host}:${port}`),
    namespace: read('namespace'),
    identity(rejected) {
      if (rejected || clock.elapsed() - readAt > MINUTE) {
        readAt = clock.elapsed();
        try {
          identity = readIdentity();
        } catch {
          // The old token may well be good, and if it is not, the server says so.
        }
      }
      return identity;
    },
  };
}

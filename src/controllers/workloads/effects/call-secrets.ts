// Fetches the credential and the CA of one reload call. Neither is cached, and no message quotes them.
import type { OwnedPod } from '../../../delivery/pods.ts';
import type { Client } from '../../../kube/client.ts';
import { unlessStatus } from '../../../kube/errors.ts';
import { pods } from '../../../kube/resources.ts';
import { dataOf } from '../../../sources/content.ts';
import { podReferences } from '../../../sources/pod-references.ts';
import { givesKey, sourceName, sourceResources } from '../../../sources/reference.ts';
import { copiesOfPod } from '../observe/copies.ts';
import type { CallOptions, SourceKey } from '../policy/policy.ts';

export interface CallSecrets {
  authorization?: string | undefined;
  ca?: Buffer | undefined;
}

type Refused = { refused: string };

export async function fetchCallSecrets(
  client: Client,
  pod: OwnedPod,
  { ca, credential }: CallOptions,
): Promise<CallSecrets | Refused> {
  const certificates = ca && (await readValue(client, ca));
  if (ca && !certificates?.includes('-----BEGIN CERTIFICATE-----'))
    return { refused: `reload-ca names ${describeKey(ca)}, which is missing or holds no PEM certificate` };
  if (!credential) return { ca: certificates };

  const held = await asHeldBy(client, pod, credential);
  if (!held)
    return {
      refused: `the pod does not use ${describeKey(credential)} itself, so knockon does not send it. Mount that key, or put it in env`,
    };
  // A value that was made with `echo` ends in a line break, which apps drop too.
  const value = (await readValue(client, held))?.toString().replace(/\r?\n$/, '');
  if (!value) return { refused: `${describeKey(credential)} is missing or empty` };
  if (credential.user !== undefined)
    return {
      ca: certificates,
      authorization: `Basic ${Buffer.from(`${credential.user}:${value}`).toString('base64')}`,
    };
  return /^[ -~]+$/.test(value.trim())
    ? { ca: certificates, authorization: `Bearer ${value.trim()}` }
    : { refused: `${describeKey(credential)} is not a bearer token: it must be one line of ASCII` };
}

export function describeKey({ source, key }: SourceKey): string {
  return `the key "${key}" of ${sourceName(source, source.namespace)}`;
}

/**
 * The key as this very pod gets it, which for a pinned pod is from a copy. Undefined if its spec does not give it that.
 * knockon can read every Secret, so without this check whoever may annotate a workload could have any of them sent.
 */
async function asHeldBy(
  client: Client,
  { metadata }: OwnedPod,
  { source, key }: SourceKey,
): Promise<SourceKey | undefined> {
  const [pod] = await client.list(pods, {
    namespace: metadata.namespace,
    fieldSelector: `metadata.name=${metadata.name}`,
  });
  if (pod?.metadata.uid !== metadata.uid) return undefined;
  const references = podReferences(pod.spec, metadata.namespace ?? '');
  const copy = copiesOfPod(pod.metadata).get(sourceName(source, source.namespace));
  const given = [source, ...(copy ? [{ ...source, name: copy }] : [])].find((each) => givesKey(references, each, key));
  return given && { source: given, key };
}

async function readValue(client: Client, { source, key }: SourceKey): Promise<Buffer | undefined> {
  const object = await unlessStatus(client.get(sourceResources[source.kind], source), 403);
  return object && dataOf(source, object).get(key);
}

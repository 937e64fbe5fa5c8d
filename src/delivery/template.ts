import { createHash } from 'node:crypto';
import type { PodSpec, PodTemplateSpec } from 'kubernetes-types/core/v1.js';
import { canonicalJson } from '../kube/json.ts';
import { sourcePlaces } from '../sources/source-places.ts';
import { FINGERPRINT } from './record.ts';

/** Two templates make the same pods if both parts are equal. */
export interface TemplateIdentity {
  /** Of all but our fingerprint. */
  digest: string;
  fingerprint: string | undefined;
}

/** Gives the same for a workload's template as for its copy in a ReplicaSet or ControllerRevision. */
export function identifyTemplate(template: PodTemplateSpec | undefined): TemplateIdentity {
  const { [FINGERPRINT]: fingerprint, ...annotations } = template?.metadata?.annotations ?? {};
  const { 'pod-template-hash': addedHash, ...labels } = template?.metadata?.labels ?? {};
  return { digest: digestOf([annotations, labels, template?.spec]), fingerprint };
}

/**
 * What a verdict is about: the code that runs. The names of its sources are no part of that, so a kustomize rename is
 * a change of config, as is a checksum in the pod's annotations.
 */
export function identifySpec(spec: PodSpec | undefined): string {
  const anonymous = structuredClone(spec);
  for (const { holder, field } of sourcePlaces(anonymous)) holder[field] = '';
  return digestOf(anonymous);
}

function digestOf(value: unknown): string {
  // Kubernetes before 1.34 writes this field into an ephemeral volume's metadata, and later versions leave it out.
  const text = canonicalJson(value).replace(/"creationTimestamp":null,|,?"creationTimestamp":null/g, '');
  return createHash('sha256').update(text).digest().toString('hex', 0, 8);
}

import { createHash } from 'node:crypto';
import type { PodTemplateSpec } from 'kubernetes-types/core/v1.js';
import { canonicalJson } from '../kube/json.ts';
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
  const digest = createHash('sha256')
    .update(canonicalJson([annotations, labels, template?.spec]))
    .digest()
    .toString('hex', 0, 8);
  return { digest, fingerprint };
}

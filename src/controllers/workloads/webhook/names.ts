import type { MutatingWebhookConfiguration } from 'kubernetes-types/admissionregistration/v1.js';
import { defineResource } from '../../../kube/resources.ts';

export const CERTIFICATE_SECRET = 'knockon-webhook';

export const webhookConfigurations = defineResource<MutatingWebhookConfiguration>(
  'admissionregistration.k8s.io/v1',
  'MutatingWebhookConfiguration',
  'mutatingwebhookconfigurations',
  'Cluster',
);

/** In an RBAC rule, the chart puts knockon's namespace in place of the default. */
export function webhookNameFor(operatorNamespace = '{namespace}'): string {
  return `knockon-pinning-${operatorNamespace}`;
}

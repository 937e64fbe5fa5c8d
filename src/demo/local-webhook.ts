import { NAMESPACE_LABEL } from '../controllers/workloads/policy/pinning.ts';
import { webhookConfigurations, webhookNameFor } from '../controllers/workloads/webhook/names.ts';
import type { Client } from '../kube/client.ts';
import { namespaces } from '../kube/resources.ts';

export interface LocalWebhook {
  operatorNamespace: string;
  /** The operator's `--webhook-listen`. */
  address: string;
  /** The namespaces whose pods are pinned. */
  names: string[];
}

/** Turns pinning on for an operator that runs outside a pod: the chart's webhook, with a URL in place of the Service. */
export async function addLocalWebhook(
  client: Client,
  { operatorNamespace, address, names }: LocalWebhook,
): Promise<void> {
  const labels = { [NAMESPACE_LABEL]: 'enabled' };
  for (const name of names) await client.patch(namespaces, { name }, { metadata: { labels } });
  await client.apply(webhookConfigurations, {
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: 'MutatingWebhookConfiguration',
    metadata: { name: webhookNameFor(operatorNamespace) },
    webhooks: [
      {
        name: 'pinning.knockon.dev',
        clientConfig: { url: `https://${address}/` },
        rules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['pods'] }],
        namespaceSelector: {
          matchExpressions: [{ key: 'kubernetes.io/metadata.name', operator: 'In', values: names }],
        },
        failurePolicy: 'Ignore',
        // Longer than the chart's, since the whole cluster shares one machine.
        timeoutSeconds: 30,
        sideEffects: 'NoneOnDryRun',
        admissionReviewVersions: ['v1'],
      },
    ],
  });
}

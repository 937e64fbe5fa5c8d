// Admission control for one namespace of a test. Each function returns once the API server applies the rule, and
// gives a function that takes it away again.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { json } from 'node:stream/consumers';
import { defineResource } from '../../src/kube/resources.ts';
import { until } from './wait.ts';
import type { Playground } from './workloads.ts';

const apiVersion = 'admissionregistration.k8s.io/v1';
const rules = [
  {
    apiGroups: ['apps'],
    apiVersions: ['v1'],
    operations: ['UPDATE'],
    resources: ['deployments', 'deployments/status'],
  },
];
const PROBE = 'admission-probe';

const inNamespace = ({ namespace }) => ({ matchLabels: { 'kubernetes.io/metadata.name': namespace } });
const probe = (play: Playground, name: string) =>
  play.patch(name, { metadata: { labels: { [PROBE]: 'yes' } } }, { dryRun: true });
const remove = ({ cluster, namespace }: Playground, kind: string) =>
  cluster.client.delete(defineResource(apiVersion, kind, `${kind.toLowerCase()}s`, 'Cluster'), { name: namespace });

/** Denies those of knockon's updates to Deployments for which the CEL expression holds. */
export async function deny(play: Playground, name: string, expression: string) {
  const metadata = { name: play.namespace };
  const isProbe = `has(object.metadata.labels) && '${PROBE}' in object.metadata.labels`;
  const isDenied = `(${isProbe}) || (request.userInfo.username.endsWith(':knockon') && ${expression})`;
  await play.cluster.apply([
    {
      apiVersion,
      kind: 'ValidatingAdmissionPolicy',
      metadata,
      spec: {
        matchConstraints: { resourceRules: rules, namespaceSelector: inNamespace(play) },
        validations: [{ expression: `!(${isDenied})`, message: 'there is a change freeze' }],
      },
    },
    {
      apiVersion,
      kind: 'ValidatingAdmissionPolicyBinding',
      metadata,
      spec: { policyName: play.namespace, validationActions: ['Deny'] },
    },
  ]);
  await until(() =>
    probe(play, name).then(
      () => false,
      (error) => error.message.includes('change freeze'),
    ),
  );
  return () => remove(play, 'ValidatingAdmissionPolicyBinding');
}

/** A mutating webhook that applies to each updated Deployment the JSON patch that `patchFor` gives. */
export async function mutate(play: Playground, name: string, patchFor: (object) => object[], webhookFields = {}) {
  const { certificateFile, keyFile } = play.cluster.access;
  let isCalled = false;
  const tls = { cert: readFileSync(certificateFile), key: readFileSync(keyFile) };
  const server = createServer(tls, async (request, reply) => {
    const review = await json(request);
    isCalled = true;
    const patch = Buffer.from(JSON.stringify(patchFor(review.request.object))).toString('base64');
    const response = { uid: review.request.uid, allowed: true, patchType: 'JSONPatch', patch };
    reply
      .setHeader('content-type', 'application/json')
      .end(JSON.stringify({ ...review, request: undefined, response }));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  play.cluster.onStop(() => server.close().closeAllConnections());
  const clientConfig = { url: `https://127.0.0.1:${server.address().port}/`, caBundle: tls.cert.toString('base64') };
  const webhook = { name: 'test.example.com', clientConfig, rules, namespaceSelector: inNamespace(play) };
  await play.cluster.apply({
    apiVersion,
    kind: 'MutatingWebhookConfiguration',
    metadata: { name: play.namespace },
    webhooks: [{ ...webhook, sideEffects: 'None', admissionReviewVersions: ['v1'], ...webhookFields }],
  });
  await until(() => probe(play, name).then(() => isCalled));
  return () => remove(play, 'MutatingWebhookConfiguration');
}

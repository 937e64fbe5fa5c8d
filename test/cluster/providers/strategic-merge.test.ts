import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parsePatch, patched } from '../../../src/bundles/patches.ts';
import { controlPlanePrograms } from '../../support/programs.ts';

const object = (apiVersion, kind, rest) => ({ apiVersion, kind, metadata: { name: 'a' }, ...rest });
const named = (...names) => names.map((name) => ({ name, value: name }));
const manager = {
  name: 'manager',
  image: 'old',
  args: ['--a'],
  env: named('A', 'B', 'C'),
  ports: [{ containerPort: 1 }, { containerPort: 2 }],
  volumeMounts: [{ name: 'cert', mountPath: '/cert' }],
};
const pod = {
  containers: [{ name: 'proxy' }, manager],
  volumes: [{ name: 'cert', secret: { secretName: 'a' } }],
  tolerations: [{ key: 'a' }],
  imagePullSecrets: [{ name: 'a' }],
  securityContext: { runAsUser: 1, fsGroup: 2 },
};
const deployment = object('apps/v1', 'Deployment', { spec: { template: { spec: pod } } });
const inPod = (yaml) => [deployment, `spec: { template: { spec: { ${yaml} } } }`];
const inManager = (yaml) => inPod(`containers: [{ name: manager, ${yaml} }]`);

test.for(
  [
    inManager('image: new'),
    inManager('args: [--b], ports: [{ containerPort: 2, name: web }]'),
    inManager('env: [{ name: C, value: c }, { name: D, value: d }, { name: A, value: null }]'),
    inManager('env: [{ name: B, $patch: delete }]'),
    inManager('env: [{ name: D }, { $patch: replace }]'),
    inManager('volumeMounts: [{ name: ca, mountPath: /ca }]'),
    inPod('containers: [{ name: proxy, $patch: delete }, { name: sidecar }]'),
    inPod('tolerations: [{ key: b }], imagePullSecrets: [{ name: b }]'),
    inPod('volumes: [{ name: cert, emptyDir: {}, $retainKeys: [name, emptyDir] }]'),
    inPod('securityContext: { runAsUser: 3, $patch: replace }'),
    inPod('securityContext: { $patch: delete }'),
    [
      object('v1', 'Service', { spec: { ports: [{ port: 1, name: 'a' }] } }),
      'spec: { ports: [{ port: 1, targetPort: 2 }] }',
    ],
    [
      object('v1', 'ServiceAccount', { secrets: [{ name: 'a' }], imagePullSecrets: [{ name: 'a' }] }),
      '{ secrets: [{ name: b }], imagePullSecrets: [{ name: b }] }',
    ],
    [
      object('admissionregistration.k8s.io/v1', 'ValidatingWebhookConfiguration', {
        webhooks: [{ name: 'a', sideEffects: 'None' }],
      }),
      'webhooks: [{ name: a, failurePolicy: Ignore }]',
    ],
  ].map(([before, patch]) => [patch, before]),
)('%s gives what kubectl gives', ([text, before]) => {
  const patch = parsePatch(text);
  const args = [
    'patch',
    '--local',
    '--filename=-',
    '--type=strategic',
    `--patch=${JSON.stringify(patch)}`,
    '--output=json',
  ];
  const options = { input: JSON.stringify(before), encoding: 'utf8', env: { KUBECONFIG: '/nonexistent' } };
  expect(patched(before, patch)).toEqual(
    JSON.parse(execFileSync(join(controlPlanePrograms, 'kubectl'), args, options)),
  );
});

test("a custom resource's lists are replaced, and an item without its key is an error", () => {
  const custom = object('example.com/v1', 'Thing', { spec: { env: named('A') } });
  expect(patched(custom, { spec: { env: named('B') } }).spec.env).toEqual(named('B'));
  expect(() => patched(deployment, parsePatch(inPod('containers: [{ image: new }]')[1]))).toThrow(
    'containers needs name',
  );
});

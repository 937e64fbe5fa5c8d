import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { afterAll, describe, test } from 'vitest';
import { sameJson } from '../../../src/kube/json.ts';
import { formatYaml, parseManifests } from '../../../src/kube/manifests.ts';
import { configMaps, deployments } from '../../../src/kube/resources.ts';
import { startCluster } from '../../support/cluster.ts';
import { knockonCommand } from '../../support/command.ts';
import { outcomes } from '../../support/producers.ts';
import { controlPlanePrograms, findProgram } from '../../support/programs.ts';
import { configMap, uses, workload } from '../../support/workloads.ts';

const cluster = await startCluster();
afterAll(() => cluster.stop());
const helm = await findProgram('helm', 'kubernetes-helm');

const asYaml = (manifests) => manifests.map(formatYaml).join('---\n');
const kubectlApply =
  (...flags) =>
  (namespace, manifests) =>
    cluster.run(join(controlPlanePrograms, 'kubectl'), ['apply', '-n', namespace, '-f-', ...flags], asYaml(manifests));
const helmUpgrade =
  (...flags) =>
  (namespace, manifests) => {
    const chart = join(cluster.access.folder, namespace);
    mkdirSync(join(chart, 'templates'), { recursive: true });
    writeFileSync(join(chart, 'Chart.yaml'), 'apiVersion: v2\nname: shop\nversion: 1.0.0\n');
    writeFileSync(join(chart, 'templates/all.yaml'), asYaml(manifests));
    return cluster.run(helm, ['upgrade', '--install', 'shop', chart, '-n', namespace, ...flags]);
  };
async function plan(namespace, manifests) {
  const args = ['plan', '-f', '-', '-n', namespace, '-o', 'json'];
  return JSON.parse((await knockonCommand(cluster, args, { input: asYaml(manifests) })).stdout);
}

const variable = (name) => ({ name, value: '1' });
const fullOfDefaults = {
  container: {
    image: 'registry.test:5000/app',
    ports: [{ containerPort: 80 }],
    env: [
      { name: 'EMPTY', value: '' },
      { name: 'POD', valueFrom: { fieldRef: { fieldPath: 'metadata.name' } } },
      { name: 'CPU', valueFrom: { resourceFieldRef: { resource: 'limits.cpu' } } },
    ],
    args: [],
    livenessProbe: { httpGet: { port: 80 }, initialDelaySeconds: 0 },
    readinessProbe: { grpc: { port: 80 } },
    resources: { limits: { cpu: 0.5, 'example.test/gpu': 1 } },
    volumeMounts: [{ name: 'host', mountPath: '/host', readOnly: false }],
  },
  pod: {
    serviceAccountName: 'app',
    hostNetwork: false,
    nodeSelector: {},
    volumes: [
      { name: 'host', hostPath: { path: '/tmp' } },
      { name: 'bare' },
      { name: 'config', configMap: { name: 'app' } },
      { name: 'secret', secret: { secretName: 'none', optional: true } },
      { name: 'labels', downwardAPI: { items: [{ path: 'labels', fieldRef: { fieldPath: 'metadata.labels' } }] } },
      {
        name: 'claim',
        ephemeral: {
          volumeClaimTemplate: {
            spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
          },
        },
      },
      { name: 'token', projected: { sources: [{ serviceAccountToken: { path: 'token' } }] } },
    ],
  },
};
const scratch = { pod: { volumes: [{ name: 'scratch', emptyDir: { sizeLimit: '1024Mi' } }] } };
const sidecar = (fields) => ({ pod: { initContainers: [{ name: 'proxy', image: 'proxy:1', ...fields }] } });
const probe = (fields) => ({ container: { livenessProbe: { tcpSocket: { port: 80 }, ...fields } } });
const addVariable = { spec: { containers: [{ name: 'app', env: [variable('THEIRS')] }] } };
const restarted = { metadata: { annotations: { 'kubectl.kubernetes.io/restartedAt': 'then' } } };

/** By name: the first manifest, the second, and what someone else does to the template in between. */
const EDITS = {
  defaults: [fullOfDefaults, fullOfDefaults],
  'respelt-size': [scratch, scratch],
  'default-dropped': [{ pod: { dnsPolicy: 'ClusterFirst' } }, {}],
  'default-added': [{}, { container: { imagePullPolicy: 'IfNotPresent' } }],
  'their-variable': [{}, {}, addVariable],
  'their-variable-too': [{ container: { env: [variable('A')] } }, { container: { env: [variable('A')] } }, addVariable],
  'their-sidecar': [{}, {}, { spec: { containers: [{ name: 'sidecar', image: 'sidecar:1' }] } }],
  'their-limits': [
    { container: { resources: {} } },
    { container: { resources: {} } },
    { spec: { containers: [{ name: 'app', resources: { limits: { cpu: '1' } } }] } },
  ],
  'their-restart': [{ podAnnotations: { a: '1' } }, { podAnnotations: { a: '1' } }, restarted],
  'annotation-removed': [{ podAnnotations: { a: '1' } }, {}, restarted],
  'tolerations-removed': [{ pod: { tolerations: [{ operator: 'Exists' }] } }, {}],
  'selector-narrowed': [{ pod: { nodeSelector: { a: '1', b: '' } } }, { pod: { nodeSelector: { a: '1' } } }],
  'probe-removed': [{ container: { livenessProbe: { tcpSocket: { port: 80 } } } }, {}],
  'field-removed': [{ pod: { terminationGracePeriodSeconds: 60 } }, {}],
  'false-added': [{}, { pod: { automountServiceAccountToken: false } }],
  'variable-removed': [{ container: { env: [variable('A'), variable('B')] } }, { container: { env: [variable('A')] } }],
  'sidecar-made-init': [sidecar({ restartPolicy: 'Always' }), sidecar({})],
  'probe-grace-removed': [probe({ terminationGracePeriodSeconds: 30 }), probe({})],
  'probe-default-dropped': [probe({ periodSeconds: 10 }), probe({})],
  'empty-context-removed': [{ container: { securityContext: {} } }, {}],
  'empty-affinity-added': [{}, { pod: { affinity: {} } }],
  'empty-pod-context-removed': [{ pod: { securityContext: {} } }, {}],
  reordered: [
    { container: { env: [variable('A'), variable('B')] } },
    { container: { env: [variable('B'), variable('A')] } },
  ],
};

describe.concurrent('plan, against a cluster', () => {
  test.for([
    ['kubectl apply', kubectlApply()],
    ['kubectl apply --server-side', kubectlApply('--server-side')],
    ...(helm
      ? [
          ['helm upgrade', helmUpgrade()],
          ['helm upgrade --server-side=false', helmUpgrade('--server-side=false')],
        ]
      : []),
  ])('knows which pod templates %s changes, and leaves the rest to knockon', async ([, apply], { expect }) => {
    const namespace = await cluster.namespace();
    const manifests = (step) => [
      configMap('app', { step: String(step) }),
      ...Object.entries(EDITS).map(([name, { [step]: parts }]) =>
        workload(name, { ...parts, container: { ...uses.all('app').container, ...parts.container } }),
      ),
    ];
    await apply(namespace, manifests(0));
    for (const [name, [, , template]] of Object.entries(EDITS)) {
      const patch = JSON.stringify({ spec: { template } });
      if (template) await cluster.kubectl('patch', 'deploy', name, '-n', namespace, '-p', patch);
    }

    const before = await cluster.client.list(deployments, { namespace });
    const { deliveries, rollouts } = await plan(namespace, manifests(1));
    await apply(namespace, manifests(1));
    const after = await cluster.client.list(deployments, { namespace });

    const named = (list, fate) => list.map(({ name }) => [name, fate]);
    expect(Object.fromEntries([...named(deliveries, 'same'), ...named(rollouts, 'changed')])).toEqual(
      Object.fromEntries(
        after.map(({ metadata, spec }, index) => [
          metadata.name,
          sameJson(spec.template, before[index].spec.template) ? 'same' : 'changed',
        ]),
      ),
    );
  });

  test('takes the keys of a source as plain text, whatever they are called', async ({ expect }) => {
    const namespace = await cluster.namespace();
    await cluster.apply(
      [configMap('app', { env: '1', sizeLimit: '1Gi' }), workload('web', uses.all('app'))],
      namespace,
    );
    expect((await plan(namespace, [configMap('app', { sizeLimit: '1024Mi', path: '' })])).deliveries).toMatchObject([
      { causes: [{ keys: ['env', 'path', 'sizeLimit'] }] },
    ]);
  });

  test('keeps a key that someone else applies', async ({ expect }) => {
    const namespace = await cluster.namespace();
    const ours = [configMap('app', { ours: '1' }), workload('web', uses.key('app', 'theirs'))];
    await kubectlApply('--server-side', '--field-manager=injector')(namespace, [configMap('app', { theirs: '1' })]);
    await kubectlApply('--server-side')(namespace, ours);
    expect(await plan(namespace, ours)).toMatchObject({ breaks: [], deliveries: [], undelivered: [] });
  });
});

describe.concurrent('plan reads as kubectl does', () => {
  const head = 'apiVersion: v1\nkind: A\nmetadata: { name: a }\n';
  test.for([
    'a: [kubectl, apply, -f, -]\nb: [-, "[a, -]", x -]\nc: {d: -}\ne: |\n  [f, -]',
    `a: 1\n---# comment\n${head}a: 2`,
    'a: [0o644, 0644, -0o7, 0o8, "0o644"]',
    'x: &x { b: 1, c: 1, 80: x }\na: { b: 2, <<: *x, c: 2, 80: z }',
    'x: &x { b: 1 }\nz: &z { b: 2, c: 2 }\na: { <<: [*x, *z] }\nd: { <<: *x, <<: *z }',
    'x: &x { <<: { b: 1 } }\na: { <<: *x, "<<": 1, c: <<, d: a << b }',
  ])('%j', async (text, { expect }) => {
    const args = ['patch', '--local', '-f-', '--type=merge', '-p={}', '-ojson'];
    const theirs = await cluster.run(join(controlPlanePrograms, 'kubectl'), args, `${head}${text}\n`);
    expect(parseManifests(head + text)).toEqual(parseManifests(theirs));
  });

  test.for([
    ['kubectl apply', kubectlApply(), undefined],
    ['server-side apply', kubectlApply('--server-side'), ''],
  ])('a key with no value, after %s', async ([, apply, stored], { expect }) => {
    const namespace = await cluster.namespace();
    const manifests = (level) => [configMap('app', { level, other: '1' }), workload('web', uses.key('app', 'level'))];
    await apply(namespace, manifests('info'));
    const { breaks, deliveries } = await plan(namespace, manifests(null));
    await apply(namespace, manifests(null));
    expect((await cluster.client.get(configMaps, { namespace, name: 'app' })).data.level).toBe(stored);
    expect([breaks.length, deliveries.length]).toEqual(stored === undefined ? [1, 0] : [0, 1]);
  });
});

test.skipIf(!helm)("plan compares a chart's folder with its release", async ({ expect }) => {
  const namespace = await cluster.namespace();
  const manifests = (level) => [configMap('app', { level }), workload('web', uses.key('app', 'level'))];
  await helmUpgrade()(namespace, manifests('info'));
  const chart = join(cluster.access.folder, namespace);
  const planned = async () => {
    const args = ['plan', '-f', chart, '-n', namespace, '-o', 'json'];
    return outcomes(JSON.parse((await knockonCommand(cluster, args, { env: { PATH: dirname(helm) } })).stdout));
  };
  expect(await planned()).toEqual([]);
  writeFileSync(join(chart, 'templates/all.yaml'), asYaml(manifests('debug')));
  expect(await planned()).toEqual(['will web']);
});

import { afterAll, describe, test } from 'vitest';
import { applyPlan } from '../../../src/bundles/apply.ts';
import { describeEntry } from '../../../src/bundles/inventory.ts';
import { planBundle } from '../../../src/bundles/plan.ts';
import { removeBundle } from '../../../src/bundles/remove.ts';
import { Client } from '../../../src/kube/client.ts';
import { systemClock } from '../../../src/kube/clock.ts';
import { Discovery } from '../../../src/kube/discovery.ts';
import { parseManifests } from '../../../src/kube/manifests.ts';
import { configMaps, defineResource, deployments, namespaces, secrets } from '../../../src/kube/resources.ts';
import { startCluster } from '../../support/cluster.ts';
import { until } from '../../support/wait.ts';

const cluster = await startCluster();
afterAll(() => cluster.stop());
const { client } = cluster;

/** A bundle in a namespace of this name, with an inventory that is kept as a controller would keep it. */
function bundleIn(namespace: string, owner = `Test/${namespace}`) {
  const log: string[] = [];
  const own = new Client(client.transport, { beforeWrite: (write) => log.push(write) });
  const target = { client: own, discovery: new Discovery(own), clock: systemClock };
  let inventory;
  const plan = (...texts: string[]) => {
    const objects = parseManifests([...texts, object('Namespace', namespace)].join('\n---\n'));
    return planBundle(target, { owner, namespace, inventory, objects });
  };
  const apply = async (planned) => {
    log.length = 0;
    ({ inventory } = await applyPlan(target, planned, async (saved) => log.push(`save ${(inventory = saved).length}`)));
    return [...log];
  };
  return {
    plan,
    apply,
    install: async (...texts: string[]) => apply(await plan(...texts)),
    remove: async () => (await removeBundle(target, owner, inventory)).held.map(describeEntry),
    get: (resource, name) => client.get(resource, { namespace, name }),
  };
}

const object = (kind, name, rest = '', apiVersion = 'v1') =>
  `apiVersion: ${apiVersion}\nkind: ${kind}\nmetadata: { name: ${name} }\n${rest}`;
const web = (container = '', spec = '') =>
  object(
    'Deployment',
    'web',
    `spec:
  ${spec}
  selector: { matchLabels: { app: web } }
  template:
    metadata: { labels: { app: web } }
    spec: { containers: [{ name: web, image: web, ports: [{ containerPort: 80 }], ${container} }] }`,
    'apps/v1',
  );
const crd = (group) =>
  object(
    'CustomResourceDefinition',
    `widgets.${group}`,
    `spec:
  group: ${group}
  scope: Namespaced
  names: { kind: Widget, plural: widgets }
  versions: [{ name: v1, served: true, storage: true, schema: { openAPIV3Schema: { type: object } } }]`,
    'apiextensions.k8s.io/v1',
  );

describe.concurrent('a bundle', () => {
  test('goes on in order after its inventory is saved, and a second time writes nothing', async ({ expect }) => {
    const { install } = bundleIn('order');
    const texts = [
      web('resources: { limits: { cpu: 0.5 } }'),
      object('Widget', 'w', '', 'order.test/v1'),
      object('Secret', 's', 'stringData: { a: b }'),
      crd('order.test'),
    ];
    expect([...new Set(await install(...texts))]).toEqual([
      'save 5',
      'write Namespace order',
      'write CustomResourceDefinition widgets.order.test',
      'write Secret order/s',
      'write Deployment order/web',
      'write Widget order/w',
    ]);
    expect(await install(...texts)).toEqual([]);
  });

  test('loses the objects, keys and fields that a new version lacks', async ({ expect }) => {
    const { install, get } = bundleIn('prune');
    const secret = (data) => object('Secret', 's', `stringData: { ${data} }`);
    await install(web('args: [a]'), secret('a: a, b: b'), object('ConfigMap', 'old'));
    await install(web(), secret('a: a'));
    expect(await get(configMaps, 'old')).toBeUndefined();
    expect((await get(secrets, 's')).data).toEqual({ a: 'YQ==' });
    expect((await get(deployments, 'web')).spec.template.spec.containers[0].args).toBeUndefined();
  });

  test('is repaired after edits, additions and deletions, but keeps annotations', async ({ expect }) => {
    const { install, get } = bundleIn('repair');
    const texts = [web(), object('ConfigMap', 'gone'), object('ConfigMap', 'bare', 'data: { a: a }')];
    await install(...texts);
    const annotations = { 'knockon.dev/fingerprint': 'f' };
    const stamp = { metadata: { annotations }, spec: { template: { metadata: { annotations } } } };
    await new Client(client.transport).patch(deployments, { namespace: 'repair', name: 'web' }, stamp);
    expect(await install(...texts)).toEqual([]);

    await cluster.kubectl('-n', 'repair', 'set', 'env', 'deployment/web', 'DEBUG=1');
    await client.delete(configMaps, { namespace: 'repair', name: 'gone' });
    const wipe = { metadata: { annotations: null }, data: { a: 'edited' } };
    await client.patch(configMaps, { namespace: 'repair', name: 'bare' }, wipe);
    await install(...texts);
    const { metadata, spec } = await get(deployments, 'web');
    expect(spec.template.spec.containers[0].env).toBeUndefined();
    expect([metadata, spec.template.metadata]).toMatchObject([{ annotations }, { annotations }]);
    expect(await get(configMaps, 'gone')).toBeDefined();
    expect((await get(configMaps, 'bare')).data).toEqual({ a: 'a' });
    expect(await install(...texts)).toEqual([]);
  });

  test('leaves aggregated rules and injected CA bundles alone', async ({ expect }) => {
    const { install } = bundleIn('filled');
    const [rbac, admission] = ['rbac.authorization.k8s.io/v1', 'admissionregistration.k8s.io/v1'];
    const hook = `{ name: a.filled.test, sideEffects: None, admissionReviewVersions: [v1],
      clientConfig: { caBundle: Cg==, service: { namespace: filled, name: hook } } }`;
    const aggregation = 'aggregationRule: { clusterRoleSelectors: [{ matchLabels: { a: b } }] }\nrules: []';
    const texts = [
      object('ClusterRole', 'filled', aggregation, rbac),
      object('ValidatingWebhookConfiguration', 'filled', `webhooks: [${hook}]`, admission),
    ];
    await install(...texts);
    const fill = (apiVersion, plural, path, value) =>
      client.patch(defineResource(apiVersion, '', plural, 'Cluster'), { name: 'filled' }, [{ op: 'add', path, value }]);
    await fill(rbac, 'clusterroles', '/rules', [{ apiGroups: [''], resources: ['pods'], verbs: ['get'] }]);
    await fill(admission, 'validatingwebhookconfigurations', '/webhooks/0/clientConfig/caBundle', btoa(cluster.ca));
    expect(await install(...texts)).toEqual([]);
  });

  test("takes neither a stranger's object nor another bundle's, even in a race", async ({ expect }) => {
    const [first, second] = [bundleIn('rivals', 'Test/first'), bundleIn('rivals', 'Test/second')];
    await first.install();
    await cluster.apply(object('ConfigMap', 'theirs'), 'rivals');
    await expect(first.plan(object('ConfigMap', 'theirs'))).rejects.toMatchObject({
      reason: 'Conflict',
      message: expect.stringContaining('knockon.dev/bundle=Test/first'),
    });

    const shared = object('ConfigMap', 'shared');
    const overtaken = await second.plan(shared);
    await first.install(shared);
    await expect(second.apply(overtaken)).rejects.toMatchObject({ status: 409 });
    await expect(second.plan(shared)).rejects.toThrow('ConfigMap rivals/shared belongs to Test/first');
    await second.remove();
    expect(await first.get(configMaps, 'shared')).toBeDefined();
  });

  test.for([
    ['an invalid value', web('imagePullPolicy: hunter2'), 'spec.template.spec.containers[0].imagePullPolicy invalid'],
    ['a wrong type', web('', 'replicas: hunter2'), 'spec.replicas: expected numeric'],
    ['an unknown field', web('env: [{ name: hunter2, valu: x }]'), 'env[…].valu: field not declared'],
    ['bad base64', object('Secret', 's', 'data: { a: hunter2! }'), 'must be base64'],
    ['an unknown kind', object('Issuer', 'i', '', 'cert-manager.io/v1'), 'not serve cert-manager.io/v1 Issuer'],
    ['a missing namespace', object('Secret', 's, namespace: nowhere'), 'its namespace does not exist'],
    ['an object twice', `${web()}\n---\n${web()}`, 'is in the bundle twice'],
  ])('with %s is refused beforehand, in words that quote no value', async ([, text, expected], { expect }) => {
    const error = await bundleIn('default')
      .plan(text)
      .catch((thrown) => thrown);
    expect(error.message).toContain(expected);
    expect(error.message).not.toContain('hunter2');
    expect(error.reason).toMatch(/^(Refused|UnknownKind|InvalidBundle)$/);
  });

  test.for(['pruned', 'removed'])('leaves its data to the next bundle when it is %s', async (how, { expect }) => {
    const name = `data-${how}`;
    const storage = 'accessModes: [ReadWriteOnce]';
    const data = [
      object('PersistentVolumeClaim', 'claim', `spec: { ${storage}, resources: { requests: { storage: 1Gi } } }`),
      object('PersistentVolume', name, `spec: { ${storage}, capacity: { storage: 1Gi }, hostPath: { path: /a } }`),
      object('Secret', 'helm, annotations: { helm.sh/resource-policy: keep }'),
      object('Secret', 'ours, annotations: { knockon.dev/prune: disabled }'),
      object('Secret', 'slip, labels: { knockon.dev/prune: Disable }'),
      web('', 'persistentVolumeClaimRetentionPolicy: { whenDeleted: Delete }').replace('Deployment', 'StatefulSet'),
    ];
    const [first, next] = [bundleIn(name), bundleIn(name, 'Test/next')];
    const liveOf = async ({ plan }) =>
      (await plan(...data)).steps.map(({ live }) => [live.metadata.uid, live.metadata.deletionTimestamp]);
    await first.install(...data, object('ConfigMap', 'plain'));
    const before = await liveOf(first);
    if (how === 'pruned') await first.install();
    else expect(await first.remove()).toEqual([]);
    expect(await first.get(configMaps, 'plain')).toBeUndefined();
    await next.install(...data);
    expect((await liveOf(next)).slice(-data.length)).toEqual(before.slice(-data.length));
    expect((await next.get(secrets, 'helm')).metadata.annotations['knockon.dev/bundle']).toBe('Test/next');
  });

  test('keeps the other keys of a Secret that is handed over, through repairs and its removal', async ({ expect }) => {
    const { install, remove, get } = bundleIn('handed');
    const kubectl = (...args) => cluster.kubectl('-n', 'handed', ...args);
    const ours = (value) => object('Secret', 's', `stringData: { a: ${value} }`);
    await install();
    await kubectl('create', 'secret', 'generic', 's', '--from-literal=a=old', '--from-literal=theirs=kept');
    await kubectl('annotate', 'secret', 's', 'knockon.dev/bundle=Test/handed');
    await install(ours('first'));
    expect(await install(ours('first'))).toEqual([]);
    await install(ours('second'));
    await remove();
    expect((await get(secrets, 's')).data).toEqual({ a: btoa('second'), theirs: btoa('kept') });
  });

  test('is removed, custom objects first, and leaves its CRD and namespace to the next', async ({ expect }) => {
    const { install, remove, get } = bundleIn('removal');
    const widgets = defineResource('removal.test/v1', 'Widget', 'widgets');
    await install(crd('removal.test'), object('Widget', 'w, finalizers: [a.test/b]', '', 'removal.test/v1'), web());
    // A new kind is served a moment before discovery lists it.
    await until(() => new Discovery(client).find(widgets));
    expect(await remove()).toEqual(['Widget removal/w']);
    expect(await get(deployments, 'web')).toBeDefined();
    await client.patch(widgets, { namespace: 'removal', name: 'w' }, { metadata: { finalizers: null } });
    expect(await remove()).toEqual([]);
    expect(await get(deployments, 'web')).toBeUndefined();
    expect((await get(namespaces, 'removal')).metadata.deletionTimestamp).toBeUndefined();
    const { steps } = await bundleIn('removal', 'Test/next').plan(crd('removal.test'));
    expect(steps.map(({ live }) => live.metadata.name)).toEqual(['removal', 'widgets.removal.test']);
  });
});

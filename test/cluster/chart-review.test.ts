// The values that a security review asks for, and the files that a release makes from the chart.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { cpSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, dirname, join } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { parseManifests } from '../../src/kube/manifests.ts';
import { defineResource } from '../../src/kube/resources.ts';
import { standInCrd } from '../stand-ins/controllers.ts';
import { startCluster } from '../support/cluster.ts';
import { controlPlanePrograms, findProgram, root } from '../support/programs.ts';

const helm = await findProgram('helm', 'kubernetes-helm');
const chart = join(root, 'charts/knockon');
const folder = mkdtempSync(join(tmpdir(), 'knockon-chart-'));
afterAll(() => rmSync(folder, { recursive: true }));

const digest = `sha256:${'ab'.repeat(32)}`;
const asFile = (values) => JSON.stringify({ ...values, image: { repository: 'example/knockon', ...values.image } });
const render = (values = {}, from = chart) =>
  parseManifests(
    execFileSync(helm, ['template', 'knockon', from, '-n', 'knockon', '--kube-version=1.34.0', '-f', '-'], {
      input: asFile(values),
      encoding: 'utf8',
      stdio: 'pipe',
    }),
  );
const only = (kind, manifests) => manifests.find((manifest) => manifest.kind === kind);
const podOf = (manifests) => only('Deployment', manifests).spec.template.spec;

const EVERY_OBJECT = {
  controllers: ['workloads', 'proxy-groups'],
  replicas: 2,
  pinning: { enabled: true },
  serviceMonitor: { enabled: true },
  prometheusRule: { enabled: true },
  grafanaDashboard: { enabled: true },
};

test("a release's krew manifest names an archive that runs as a kubectl plugin", () => {
  execFileSync(join(root, 'scripts/package-plugin'), ['https://git.test/knockon', '1.2.3', folder]);
  const [{ uri, sha256, bin }] = parse(readFileSync(join(folder, 'krew.yaml'), 'utf8')).spec.platforms;
  expect(uri).toBe('https://git.test/knockon/releases/download/v1.2.3/kubectl-knockon-1.2.3.tar.gz');
  const archive = join(folder, basename(uri));
  expect(createHash('sha256').update(readFileSync(archive)).digest('hex')).toBe(sha256);

  // This is all that krew does with it.
  const store = mkdtempSync(join(folder, 'krew-'));
  execFileSync('tar', ['-xzf', archive, '-C', store]);
  symlinkSync(join(store, bin), join(store, 'kubectl-knockon'));
  const options = { env: { PATH: `${store}:${dirname(process.execPath)}` }, encoding: 'utf8' };
  const printed = execFileSync(join(controlPlanePrograms, 'kubectl'), ['knockon', 'version'], options);
  expect(printed).toBe(`${JSON.parse(readFileSync(join(root, 'package.json'), 'utf8')).version}\n`);
});

describe.skipIf(!helm)('the chart', () => {
  test.for([
    ['platform/knockon', {}, 'mirror.test/platform/knockon:1'],
    ['knockon.v2', {}, 'mirror.test/knockon.v2:1'],
    ['ghcr.io/a/knockon', {}, 'ghcr.io/a/knockon:1'],
    ['registry:5000/knockon', { digest }, `registry:5000/knockon:1@${digest}`],
    ['localhost/knockon', { tag: 20250101 }, 'localhost/knockon:20250101'],
  ])('with a global registry, names the image of %s', ([repository, rest, expected]) => {
    const values = { global: { imageRegistry: 'mirror.test/', other: 1 }, image: { repository, tag: '1', ...rest } };
    expect(podOf(render(values)).containers[0].image).toBe(expected);
  });

  test('keeps the names of its objects', () => {
    expect([...new Set(render(EVERY_OBJECT).map(({ metadata }) => metadata.name))].sort()).toEqual([
      'knockon',
      'knockon-dashboard',
      'knockon-pinning-knockon',
      'knockon-proxies',
      'knockon-webhook',
      'knockon:knockon',
      'knockon:lease-readers',
      'proxyclasses.knockon.dev',
      'proxygroups.knockon.dev',
    ]);
  });

  test('renders the same without the defaults of its newer values, as --reuse-values makes it do', () => {
    const older = join(folder, 'older');
    cpSync(chart, older, { recursive: true });
    const released = JSON.parse(readFileSync(join(root, 'test/cluster/upgrade/releases/3f8009b/surface.json'), 'utf8'));
    // That release also had values that its docs did not show.
    const unlisted = ['quietPeriod', 'podLabels', 'allowCrossNamespace'];
    const kept = ['soak', 'leaseReaders', ...unlisted, ...released.chartValues.map((field) => field.split(/\W/)[1])];
    const defaults = Object.entries(parse(readFileSync(join(chart, 'values.yaml'), 'utf8')));
    const values = Object.fromEntries(defaults.filter(([name]) => kept.includes(name) && name !== 'global'));
    delete values.image.digest;
    delete values.serviceMonitor.interval;
    writeFileSync(join(older, 'values.yaml'), JSON.stringify(values));
    expect(render(EVERY_OBJECT, older)).toEqual(render(EVERY_OBJECT));
  });

  test('puts commonLabels on every object and the pods, below their own labels and in no selector', () => {
    const rendered = render({
      ...EVERY_OBJECT,
      networkPolicy: { enabled: true },
      commonLabels: { cost: '42', team: 'platform' },
      podLabels: { team: 'pods' },
      serviceMonitor: { enabled: true, interval: '30s', labels: { team: 'metrics' } },
    });
    const { selector, template } = only('Deployment', rendered).spec;
    const monitor = only('ServiceMonitor', rendered);
    expect([...rendered, template].filter(({ metadata }) => metadata.labels?.cost !== '42')).toEqual([]);
    expect([template.metadata.labels.team, monitor.metadata.labels.team]).toEqual(['pods', 'metrics']);
    expect(Object.keys(selector.matchLabels)).toEqual(['app.kubernetes.io/name', 'app.kubernetes.io/instance']);
    expect(monitor.spec.endpoints[0].interval).toBe('30s');
  });

  test('merges security contexts over the restricted defaults', () => {
    const pod = podOf(
      render({
        podSecurityContext: { fsGroup: 0 },
        securityContext: { readOnlyRootFilesystem: false, capabilities: { add: ['NET_BIND_SERVICE'] } },
      }),
    );
    expect(pod.securityContext).toEqual({ fsGroup: 0, runAsNonRoot: true, seccompProfile: { type: 'RuntimeDefault' } });
    expect(pod.containers[0].securityContext).toEqual({
      allowPrivilegeEscalation: false,
      readOnlyRootFilesystem: false,
      capabilities: { add: ['NET_BIND_SERVICE'], drop: ['ALL'] },
    });
  });

  test('spreads its own pods, unless a constraint selects others', () => {
    const zones = { maxSkew: 1, topologyKey: 'topology.kubernetes.io/zone', whenUnsatisfiable: 'DoNotSchedule' };
    const others = { ...zones, topologyKey: 'rack', labelSelector: { matchLabels: { tier: 'operators' } } };
    const rendered = render({ replicas: 2, topologySpreadConstraints: [zones, others] });
    expect(podOf(rendered).topologySpreadConstraints).toEqual([
      { ...zones, labelSelector: only('Deployment', rendered).spec.selector },
      others,
    ]);
  });

  test.for([false, true])("has a network policy that opens exactly the pod's ports (pinning: %s)", (enabled) => {
    const rendered = render({ networkPolicy: { enabled: true }, pinning: { enabled } });
    expect(only('NetworkPolicy', rendered).spec).toEqual({
      podSelector: only('Deployment', rendered).spec.selector,
      policyTypes: ['Ingress', 'Egress'],
      ingress: podOf(rendered).containers[0].ports.map(({ containerPort }) => ({
        ports: [{ protocol: 'TCP', port: containerPort }],
      })),
      egress: [{}],
    });
  });

  test.for([
    [undefined, 10250, 3],
    [{ port: 9443, timeoutSeconds: 10 }, 9443, 10],
  ])('serves the webhook as %j says, and keeps AKS from editing it', ([webhook, port, timeoutSeconds]) => {
    const rendered = render({ webhook, networkPolicy: { enabled: true }, pinning: { enabled: true } });
    const [{ args, ports }] = podOf(rendered).containers;
    expect(args).toContain(`--webhook-listen=:${port}`);
    expect(ports).toContainEqual({ name: 'webhook', containerPort: port });
    expect(only('NetworkPolicy', rendered).spec.ingress[1].ports[0].port).toBe(port);
    expect(only('MutatingWebhookConfiguration', rendered)).toMatchObject({
      metadata: { annotations: { 'admissions.enforcer/disabled': 'true' } },
      webhooks: [{ timeoutSeconds }],
    });
  });

  test('narrows each rule of the network policy by itself', () => {
    const [metricsFrom, webhookFrom] = [[{ podSelector: {} }], [{ ipBlock: { cidr: '192.0.2.0/24' } }]];
    const networkPolicy = { enabled: true, metricsFrom, webhookFrom, egress: [{ to: webhookFrom }] };
    expect(only('NetworkPolicy', render({ networkPolicy, pinning: { enabled: true } })).spec).toMatchObject({
      ingress: [{ from: metricsFrom }, { from: webhookFrom }],
      egress: networkPolicy.egress,
    });
  });

  test.for([
    [{ image: { digest: 'abc' } }, /digest/],
    [{ image: { digest, tag: `1@${digest}` } }, /take the digest out/],
    [{ fullnameOverride: 'My.Operator' }, /fullnameOverride/],
    [{ serviceAccount: { create: false } }, /set serviceAccount.name/],
    [{ serviceAccount: { create: false, name: 'a', annotations: { a: 'b' } } }, /annotate your own/],
    [{ commonLabels: { 'app.kubernetes.io/name': 'other' } }, /take it out of commonLabels/],
    [{ serviceMonitor: { interval: '30' } }, /interval/],
    [{ webhook: { port: 8080 } }, /another webhook.port/],
    [{ webhook: { timeoutSeconds: 31 } }, /timeoutSeconds/],
    [{ extraArgs: ['--webhook-listen=:9443'] }, /set webhook.port/],
    [{ networkPolicy: { enable: true } }, /enable/],
  ])('refuses %j', ([values, message]) => {
    expect(() => render(values)).toThrow(message);
  });

  describe('on a real API server', async () => {
    if (!helm) return;
    const cluster = await startCluster();
    afterAll(() => cluster.stop());

    const run = (namespace, values, command, ...rest) =>
      cluster.run(helm, [command, 'knockon', chart, '-n', namespace, '-f', '-', ...rest], asFile(values));
    const get = async (namespace, what) => JSON.parse(await cluster.kubectl('get', what, '-n', namespace, '-o=json'));
    const mayWatchSecrets = (namespace, account) =>
      cluster
        .kubectl('auth', 'can-i', 'watch', 'secrets', '-A', `--as=system:serviceaccount:${namespace}:${account}`)
        .then(
          () => true,
          () => false,
        );

    test("upgrades to the manual's example and the longest name, and the webhook follows", async () => {
      const namespace = await cluster.namespace();
      const [, example] = /```yaml\n(global:[^]*?)```/.exec(readFileSync(join(root, 'docs/install.md'), 'utf8'));
      const fullnameOverride = 'a'.repeat(63);
      const serviceAccount = { name: 'operator', annotations: { 'example.com/role': 'reader' } };
      await run(namespace, { pinning: { enabled: true } }, 'install');
      await run(namespace, { ...parse(example), fullnameOverride, serviceAccount }, 'upgrade', '--reuse-values');

      const pod = (await get(namespace, `deployment/${fullnameOverride}`)).spec.template.spec;
      expect(pod).toMatchObject({ serviceAccountName: 'operator', securityContext: { runAsUser: 10001 } });
      expect(pod.containers[0].image).toMatch(/^registry.example.com\/platform\/knockon:.*@sha256:0123/);
      expect((await get(namespace, 'serviceaccount/operator')).metadata).toMatchObject(serviceAccount);
      await expect.poll(() => mayWatchSecrets(namespace, 'operator')).toBe(true);
      expect((await get(namespace, `networkpolicy/${fullnameOverride}`)).spec.ingress).toHaveLength(2);
      const { webhooks } = await get(namespace, `mutatingwebhookconfiguration/knockon-pinning-${namespace}`);
      const service = await get(namespace, `service/${webhooks[0].clientConfig.service.name}`);
      expect(service.spec.ports[0].targetPort).toBe('webhook');
    });

    test("hints at kube-prometheus-stack's label where that is missing", async () => {
      const monitors = defineResource('monitoring.coreos.com/v1', 'ServiceMonitor', 'servicemonitors');
      await cluster.apply(standInCrd(monitors));
      const notesWith = (labels) =>
        run('default', { serviceMonitor: { enabled: true, labels } }, 'install', '--dry-run=server', '-o=json').then(
          (release) => JSON.parse(release).info.notes,
        );
      await expect.poll(() => notesWith({})).toContain('--set serviceMonitor.labels.release=NAME');
      expect(await notesWith({ release: 'monitoring' })).not.toContain('kube-prometheus-stack');
    });

    test('leaves the ServiceAccount and the roles to someone else, who can print them', async () => {
      const namespace = await cluster.namespace();
      const values = { rbac: { create: false }, serviceAccount: { create: false, name: 'ours' } };
      await run(namespace, values, 'install');
      const made = parseManifests(await cluster.run(helm, ['get', 'manifest', 'knockon', '-n', namespace]));
      expect(made.map(({ kind }) => kind).sort()).toEqual(['Deployment', 'Service']);
      expect(podOf(made)).toMatchObject({ serviceAccountName: 'ours', automountServiceAccountToken: true });
      expect(await mayWatchSecrets(namespace, 'ours')).toBe(false);

      const files = ['rbac', 'lease-readers'].map((name) => `--show-only=templates/${name}.yaml`);
      await cluster.apply(await run(namespace, values, 'template', '--set=rbac.create=true', ...files));
      await expect.poll(() => mayWatchSecrets(namespace, 'ours')).toBe(true);
    });

    test("a release's chart needs no values, and its install.yaml applies with kubectl alone", async () => {
      execFileSync(join(root, 'scripts/package-chart'), ['registry.test/knockon', '1.2.3', digest, folder], {
        env: { ...process.env, PATH: `${dirname(helm)}:${process.env.PATH}` },
      });
      const packaged = parseManifests(await cluster.run(helm, ['template', join(folder, 'knockon-1.2.3.tgz')]));
      expect(podOf(packaged).containers[0].image).toBe('registry.test/knockon:1.2.3');

      // A pod template that breaks the namespace's restricted profile would draw a warning.
      await cluster.kubectl('apply', '--warnings-as-errors', '-f', join(folder, 'install.yaml'));
      const { metadata, spec } = await get('knockon', 'deployment/knockon');
      expect(spec.template.spec.containers[0].image).toBe(`registry.test/knockon:1.2.3@${digest}`);
      expect(Object.values(metadata.labels)).not.toContain('Helm');
      await expect.poll(() => mayWatchSecrets('knockon', 'knockon')).toBe(true);
    });
  });
});

import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe, test } from 'vitest';
import { formatYaml, parseManifests } from '../../../src/kube/manifests.ts';
import { knockonCommand } from '../../support/command.ts';
import { root, sharedData } from '../../support/programs.ts';
import { configMap, optIn, resources, secret, uses, workload } from '../../support/workloads.ts';

const folder = mkdtempSync(join(tmpdir(), 'knockon-plan-'));
afterAll(() => rmSync(folder, { recursive: true }));

const asYaml = (manifests) => manifests.map(formatYaml).join('---\n');
function plan(from, input, ...args) {
  const cwd = mkdtempSync(join(folder, 'case-'));
  mkdirSync(join(cwd, 'old/templates'), { recursive: true });
  writeFileSync(join(cwd, 'old/templates/all.yml'), asYaml(from));
  writeFileSync(join(cwd, 'old/README.md'), 'not a manifest');
  return knockonCommand(undefined, ['plan', '--from', 'old', '-f', '-', ...args], { cwd, input });
}
const json = async (...args) => JSON.parse((await plan(...args, '-o', 'json')).stdout);

const apps = [
  workload('web', uses.key('app', 'level')),
  workload('api', uses.both('app')),
  workload('plain', { ...uses.key('app', 'level'), annotations: {} }),
];
const before = [configMap('app', { level: 'info', text: 'a\nb\n' }), secret('app', { password: 'päss' }), ...apps];
const after = [configMap('app', { level: 'debug', text: 'a\nb\n' }), secret('app', { password: 'päss' }), ...apps];
const restart = (name) => ({
  kind: 'Deployment',
  namespace: 'default',
  name,
  action: 'restart',
  causes: [{ source: 'configmap/app', keys: ['level'] }],
});

describe.concurrent('plan --from', () => {
  const clean = asYaml(after);
  test.for([
    ['YAML', clean],
    ['CRLF and a BOM', `\ufeff${clean.replaceAll('\n', '\r\n')}`],
    ['UTF-16 from PowerShell', Buffer.from(`\ufeff${clean.replaceAll('\n', '\r\n')}`, 'utf16le')],
    ['UTF-16 with the high byte first', Buffer.from(`\ufeff${clean}`, 'utf16le').swap16()],
    ['Latin-1 in a comment, which kubectl takes', Buffer.from(`# für\n${clean}`, 'latin1')],
    [
      'empty documents and nulls',
      `---\n# only a comment\n---\n${clean.replace('  name: app\n', '  name: app\n  annotations:\n')}---\n`,
    ],
    ['a List in JSON', JSON.stringify({ apiVersion: 'v1', kind: 'List', items: after }, null, '\t')],
    ['JSON objects in a row', after.map((each) => JSON.stringify(each)).join('\n')],
    ['stringData and an anchor', clean.replace(/data:\n {2}password: .*/, 'x: &p päss\nstringData: { password: *p }')],
  ])('reads %s', async ([, input], { expect }) => {
    const { deliveries, rollouts, undelivered } = await json(before, input);
    expect([deliveries, rollouts, undelivered.map(({ name }) => name)]).toEqual([
      [
        { ...restart('api'), stage: 1 },
        { ...restart('web'), stage: 2 },
      ],
      [],
      ['plain'],
    ]);
  });

  test("goes by a Namespace's defaults, and names a mistake in them once", async ({ expect }) => {
    const namespace = (annotations) => ({
      apiVersion: 'v1',
      kind: 'Namespace',
      metadata: { name: 'default', annotations },
    });
    const [plain, optedIn] = [apps[2], namespace({ ...optIn, 'knockon.dev/receiver': 'shop' })];
    const mistaken = namespace({ ...optIn, 'knockon.dev/soak': '5', 'knockon.dev/windw': 'x' });
    const [kept, added, broken] = await Promise.all([
      json([optedIn, before[0], plain], asYaml([optedIn, after[0], plain])),
      json([namespace({}), before[0], plain], asYaml([optedIn, after[0], plain])),
      json([optedIn, before[0], plain], asYaml([mistaken, before[0], plain])),
    ]);
    expect(kept).toMatchObject({ deliveries: [restart('plain')], invalid: [], notes: [] });
    expect(added).toMatchObject({ deliveries: [], undelivered: [{ why: 'opting in restarts nothing' }] });
    expect(broken.invalid).toMatchObject([
      { kind: 'Namespace', message: expect.stringContaining('soak on Namespace default is "5"') },
      { kind: 'Namespace', message: expect.stringContaining('Did you mean knockon.dev/window?') },
    ]);
  });

  test('says that it cannot judge an edit to a SecretProviderClass', async ({ expect }) => {
    const type = { apiVersion: 'secrets-store.csi.x-k8s.io/v1', kind: 'SecretProviderClass' };
    const vault = (objects) => ({ ...type, metadata: { name: 'vault' }, spec: { parameters: { objects } } });
    const { unknown } = await json([vault('a')], asYaml([vault('b')]), '--operator-flags=--enable-csi-integration');
    expect(unknown).toMatchObject([{ kind: 'SecretProviderClass', name: 'vault' }]);
  });

  test('sees that a workload which has not opted in rolls by itself, as with a checksum annotation', async ({
    expect,
  }) => {
    const plain = (sum, spec = {}) =>
      workload('plain', { ...uses.key('app', 'level'), annotations: {}, podAnnotations: { sum }, spec });
    const planned = (spec?) => json([before[0], plain('a')], asYaml([after[0], plain('b', spec)]));
    expect(await planned()).toMatchObject({
      undelivered: [],
      rollouts: [{ why: expect.stringContaining('by itself') }],
    });
    expect((await planned({ paused: true })).rollouts[0].why).toContain('waits for you');
  });

  test('exits 0, or 2 with --exit-code where something would be delivered', async ({ expect }) => {
    const runs = [plan(before, clean), plan(before, clean, '--exit-code'), plan(after, clean, '--exit-code')];
    expect((await Promise.all(runs)).map(({ code }) => code)).toEqual([0, 2, 0]);
  });

  test('names what would break, and what rolls by itself, in Markdown too', async ({ expect }) => {
    const changed = [
      configMap('app', { text: 'c' }),
      before[1],
      apps[0],
      workload('api', { container: { ...uses.both('app').container, image: 'app:2' } }),
    ];
    const { stdout } = await plan(before, asYaml(changed), '-o', 'markdown');
    expect(stdout).toContain('| default | deployment/web | configmap/app has no key level |');
    expect(stdout).toContain(
      '| default | deployment/api | configmap/app (keys level, text) | its pod template changes, so it rolls by itself (spec.template.spec.containers\\[app\\].image) |',
    );
    expect(stdout).toMatch(/^knockon found 1 break and 1 rollout\.\n[^]*counted as deleted: Deployment default\/plain/);
  });

  test('takes the flags of the operator', async ({ expect }) => {
    expect((await json(before, clean, '--operator-flags', '--auto-reload-all')).deliveries).toContainEqual({
      ...restart('plain'),
      stage: 2,
    });
  });

  test('sees no change where one of our kinds only spells out a default', async ({ expect }) => {
    const proxy = (spec) => ({
      apiVersion: 'knockon.dev/v1alpha1',
      kind: 'OAuth2Proxy',
      metadata: { name: 'sso' },
      spec,
    });
    const rollouts = async (size) => (await json([proxy({})], asYaml([proxy({ size })]))).rollouts.length;
    expect([await rollouts(1), await rollouts(2)]).toEqual([0, 1]);
  });

  test('says so when --from holds nothing', async ({ expect }) => {
    expect((await json([], clean)).notes).toEqual([expect.stringContaining('--from old holds no manifests')]);
  });

  const bomb = `a0: &a0 [x, x]\n${Array.from({ length: 40 }, (_, level) => `a${level + 1}: &a${level + 1} [*a${level}, *a${level}]\n`).join('')}`;
  const head = 'apiVersion: v1\nkind: Secret\nmetadata: { name: db }\n';
  test.for([
    ['bad YAML', `${head}stringData:\n  a: "hunter2\n  b: hunter2: x\n`, /standard input: line \d+: not valid YAML/],
    [
      'a bare yes',
      `---\n${head}stringData: { a: hunter2, b: yes }`,
      /line 2: Secret db: stringData.b: it must be text; put it in quotes/,
    ],
    ['a value run into its key', `${head}stringData: {password:hunter2}`, /line 1: Secret db: a key may hold only/],
    ['bad base64', `${head}data: { a: hunter2! }`, /line 1: Secret db: data.a: it is not base64/],
    ['an object with no kind', 'password: hunter2', /line 1: not a Kubernetes object/],
    [
      'a name that the server would refuse',
      head.replace('db', 'Db.'),
      /line 1: the Secret's metadata.name may hold only lower-case/,
    ],
    ['a kind in the wrong case', head.replace('Secret', 'secret'), /must be spelt Secret/],
    [
      "a producer's kind in the wrong case",
      'apiVersion: bitnami.com/v1alpha1\nkind: sealedsecret\nmetadata: { name: db }',
      /must be spelt SealedSecret/,
    ],
    ['a Markdown fence', `\`\`\`yaml\n${head}\`\`\``, /remove the Markdown fence/],
    ['no input', '', /holds no manifests/],
    ['an alias bomb', bomb, /aliases expand more than 10,000 times/],
    ['an alias that holds itself', `${head}x: &x [*x]`, /nested more than 200 deep|alias/],
    ['deep nesting', `${head}x: ${'[ '.repeat(100_000)}`, /line 4: it is nested more than 200 deep/],
    ['too much', Buffer.alloc(65 * 2 ** 20, '#'), /larger than 64 MiB/],
    [
      'UTF-16 with no byte order mark',
      Buffer.from(`${head}stringData: { a: hunter2 }`, 'utf16le'),
      /the text is neither UTF-8 nor UTF-16/,
    ],
  ])('refuses %s, and quotes no value', async ([, input, message], { expect }) => {
    const { code, stdout, stderr } = await plan(before, input);
    expect([code, stdout, stderr]).toEqual([1, '', expect.stringMatching(message)]);
    expect(stderr).not.toContain('hunter2');
  });

  const argo = sharedData('argo/argo-cd-namespace-install.yaml');
  test.skipIf(!argo)(
    "names argocd-repo-server alone for reposerver.log.level in Argo CD's manifest",
    async ({ expect }) => {
      const manifests = parseManifests(readFileSync(argo, 'utf8'));
      for (const { kind, metadata } of manifests) if (resources[kind]) metadata.annotations = optIn;
      const changed = manifests.map((each) =>
        each.metadata.name === 'argocd-cmd-params-cm' ? { ...each, data: { 'reposerver.log.level': 'debug' } } : each,
      );
      const { deliveries, breaks } = await json(manifests, asYaml(changed));
      expect([deliveries.map(({ name, causes }) => [name, causes]), breaks]).toEqual([
        [['argocd-repo-server', [{ source: 'configmap/argocd-cmd-params-cm', keys: ['reposerver.log.level'] }]]],
        [],
      ]);
    },
  );
});

describe.concurrent('plan --from follows what is not a source', () => {
  const example = (path) => readFileSync(join(root, 'examples', path), 'utf8');
  const ingress = (host) => ({
    apiVersion: 'networking.k8s.io/v1',
    kind: 'Ingress',
    metadata: { name: 'web', namespace: 'shop' },
    spec: { ingressClassName: 'edge', tls: [{ hosts: [host], secretName: 'tls' }] },
  });
  const [groups, fleet] = [example('proxy-groups/ingress.yaml'), example('fleet/shop.yaml')];
  const target = (host) => `${example('gateways/target.yaml')}---\n${formatYaml(ingress(host))}`;

  test.for([
    ["a ProxyClass's pods", groups, groups.replace('32Mi', '64Mi'), 'restart', 'proxyclass/small'],
    [
      "a ProxyClass's config",
      groups,
      groups.replace('  statefulSet:', '  tailscale: { acceptRoutes: true }\n$&'),
      'refresh',
      'proxyclass/small',
    ],
    ["a FleetCluster's variables", fleet, fleet.replace('eu-west', 'eu-north'), 're-install', 'fleetcluster/paris'],
    ["an Ingress's hosts", target('a.example.com'), target('b.example.com'), 'push', 'ingress/shop/web'],
  ])('%s', async ([, was, is, action, source], { expect }) => {
    expect((await json(parseManifests(was), is)).deliveries).toMatchObject([{ action, causes: [{ source }] }]);
    expect((await json(parseManifests(was), was)).deliveries).toEqual([]);
  });

  const without = (text, ...kinds) =>
    parseManifests(text)
      .filter(({ kind }) => !kinds.includes(kind))
      .map(formatYaml)
      .join('---\n');
  const mistyped = fleet.replace('matchLabels: { tier: edge }', 'matchLabels: { tier: egde }');
  const providers = example('providers/cluster-api.yaml');

  test.for([
    ['a mistyped selector', fleet, mistyped, /^removes its objects from cluster paris; .* holds that/],
    ['a deleted cluster', fleet, without(fleet, 'FleetCluster'), /^removes its objects from cluster paris$/],
    ['a deleted registration', fleet, without(fleet, 'FleetRegistration'), /^removes its objects from cluster paris$/],
    ['a deleted provider', providers, without(providers, 'BootstrapProvider'), /^removes its components$/],
  ])('%s is a break, and no re-install', async ([, was, is, message], { expect }) => {
    const { breaks, deliveries } = await json(parseManifests(was), is);
    expect([breaks, deliveries]).toMatchObject([[{ message: expect.stringMatching(message) }], []]);
  });

  test('a new selector cannot be judged without the clusters', async ({ expect }) => {
    const { unknown } = await json(parseManifests(without(fleet, 'FleetCluster')), without(mistyped, 'FleetCluster'));
    expect(unknown).toMatchObject([{ name: 'shop', message: expect.stringContaining('removes') }]);
  });
});

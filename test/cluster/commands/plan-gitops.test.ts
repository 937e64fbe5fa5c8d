// plan on the layouts of Flux and Argo CD, with real kustomize, Helm and registries, and `flux build` as the oracle.
import { once } from 'node:events';
import { mkdtempSync, readFileSync, realpathSync, symlinkSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { describe, test } from 'vitest';
import { manifestsOf, readManifests } from '../../../src/inspect/plan/read-manifests.ts';
import { Workspace } from '../../../src/inspect/plan/render/workspace.ts';
import { parseManifests } from '../../../src/kube/manifests.ts';
import { claimPort } from '../../../src/local-cluster/ports.ts';
import { spawnTied, stopProcess } from '../../../src/local-cluster/processes.ts';
import { knockonCommand } from '../../support/command.ts';
import { asYaml, custom, outcomes, sopsSecret } from '../../support/producers.ts';
import { findProgram, root } from '../../support/programs.ts';
import { env, folder, git, helm, json, plan, repository, shell, write } from '../../support/repositories.ts';
import { until } from '../../support/wait.ts';
import { configMap, secret, uses, workload } from '../../support/workloads.ts';

const [flux, registry] = [await findProgram('flux', 'flux=2.8.8'), await findProgram('docker-registry')];

const inFlux = { namespace: 'flux-system' };
const sourceRef = { kind: 'GitRepository', name: 'flux-system' };
const kustomization = (name, path, spec = {}) =>
  custom(
    'kustomize.toolkit.fluxcd.io/v1',
    'Kustomization',
    name,
    { interval: '1h', prune: true, sourceRef, path, ...spec },
    inFlux,
  );
const source = (kind, name, spec) => custom('source.toolkit.fluxcd.io/v1', kind, name, spec, inFlux);
const release = (spec) => custom('helm.toolkit.fluxcd.io/v2', 'HelmRelease', 'shop', spec, inFlux);
const application = (spec, name = 'shop') =>
  custom('argoproj.io/v1alpha1', 'Application', name, { destination: { namespace: 'shop' }, ...spec });
const beside = (manifest) => ({ ...manifest, metadata: { ...manifest.metadata, ...inFlux } });

const web = workload('web', uses.key('app', 'level'));
const app = (level) => [configMap('app', { level })];
const chart = (path = 'charts/shop', more = {}) => ({
  [`${path}/Chart.yaml`]: 'apiVersion: v2\nname: shop\nversion: 1.0.0\n',
  [`${path}/values.yaml`]: 'level: info\n',
  [`${path}/templates/app.yaml`]: asYaml([...app('LEVEL'), web]).replace('LEVEL', '{{ .Values.level | quote }}'),
  ...more,
});
const planned = async (files, edits, ...args) =>
  outcomes(await json(repository(files, edits), '-f', 'clusters/prod', ...args));

describe.concurrent('plan follows a Flux Kustomization', () => {
  const apps = (spec = {}, ...more) => ({
    'clusters/prod/apps.yaml': [kustomization('apps', './apps', { targetNamespace: 'shop', ...spec }), ...more],
  });
  const layout = {
    'clusters/prod/flux-system/kustomization.yaml': 'resources: [sync.yaml]\n',
    'clusters/prod/flux-system/sync.yaml': [kustomization('flux-system', './clusters/prod')],
    ...apps(),
    'apps/app.yaml': app('info'),
    'apps/web.yaml': [web],
  };

  test("as the manual's example does, and fails the gate on a deleted ConfigMap", async ({ expect }) => {
    const cwd = repository(layout, { 'apps/app.yaml': undefined });
    const [example] = /^knockon plan .*clusters\/prod --fetch.*$/m.exec(
      readFileSync(join(root, 'docs/pull-requests.md'), 'utf8'),
    );
    const { code, stdout } = await shell(cwd, example);
    expect([code, stdout]).toEqual([2, expect.stringMatching(/found 1 break\.[^]*shop +deployment\/web/)]);
    expect(git(cwd, 'status', '--porcelain')).toBe('D apps/app.yaml');
    expect((await json(cwd, '-f', '.')).breaks).toMatchObject([{ namespace: 'shop', name: 'web' }]);
    expect(outcomes(await json(cwd, '-f', '.'))).toEqual(['breaks web']);
  });

  test('between two folders that are no checkouts', async ({ expect }) => {
    const cwd = mkdtempSync(join(folder, 'plain-'));
    write(join(cwd, 'old'), layout);
    write(join(cwd, 'new'), { ...layout, 'apps/app.yaml': app('debug') });
    const args = ['plan', '--from', 'old/clusters/prod', '-f', 'new/clusters/prod', '-o', 'json'];
    expect(outcomes(JSON.parse((await knockonCommand(undefined, args, { cwd, env })).stdout))).toEqual(['will web']);
  });

  const variables = (kind, name) => ({ postBuild: { substituteFrom: [{ kind, name }] } });
  const settings = (level) => ({
    ...apps(variables('ConfigMap', 'settings'), kustomization('settings', './settings')),
    'settings/settings.yaml': level ? [beside(configMap('settings', { LEVEL: level }))] : [],
    'apps/app.yaml': app('${LEVEL}'),
  });
  const encrypted = (LEVEL) => ({
    ...apps(variables('Secret', 'db'), beside(sopsSecret({ LEVEL }))),
    'apps/app.yaml': app('${LEVEL}'),
  });
  const elsewhere = apps(
    { sourceRef: { ...sourceRef, name: 'other' } },
    source('GitRepository', 'other', { url: 'https://git.test/other' }),
  );
  const generator = custom(
    'source.extensions.fluxcd.io/v1beta1',
    'ArtifactGenerator',
    'all',
    {
      sources: [{ alias: 'repo', ...sourceRef }],
      artifacts: [{ name: 'shop', copy: [{ from: '@repo/apps/**', to: '@artifact/here/' }] }],
    },
    inFlux,
  );
  const fromArtifact = apps({ sourceRef: { kind: 'ExternalArtifact', name: 'shop' }, path: './here' }, generator);
  const edit = { 'apps/app.yaml': app('debug') };

  test.for([
    ['to an edit', {}, edit, ['will web']],
    ['to nothing, for another interval', {}, apps({ interval: '5m' }), []],
    [
      'to nothing, for a source that nothing uses',
      {},
      { 'apps/charts.yaml': [source('HelmRepository', 'charts', {})] },
      [],
    ],
    ['through an artifact', fromArtifact, edit, ['will web']],
    ['to a variable that another Kustomization deploys', settings('info'), settings('debug'), ['will web']],
    [
      'to a source of variables that is deleted',
      settings('info'),
      settings(undefined),
      ['breaks apps', 'unknown apps', 'will web'],
    ],
    ['not to an encrypted variable', encrypted('a'), encrypted('b'), ['unknown apps']],
    ['past an encrypted variable', encrypted('a'), { 'apps/app.yaml': app('${LEVEL}!') }, ['will web']],
    ['not to a mistyped path', {}, apps({ path: './aps' }), ['unknown apps']],
    ['not out of the repository', {}, apps({ path: '../origin/apps' }), ['unknown apps']],
    ['not to another repository, though a folder of its name counts', elsewhere, edit, ['unknown apps']],
    [
      'to a file that its kustomization leaves out',
      { 'clusters/prod/flux-system/old.yaml': app('a') },
      { 'clusters/prod/flux-system/old.yaml': app('b') },
      ['unknown clusters/prod/flux-system/old.yaml'],
    ],
    [
      'to a new file that its kustomization leaves out',
      { 'apps/kustomization.yaml': 'resources: [app.yaml, web.yaml]' },
      { 'apps/new.yaml': [secret('new', {})] },
      ['unknown apps/new.yaml'],
    ],
    ['to an object that is not valid', {}, { 'apps/app.yaml': app(1) }, ['unknown app']],
  ])('%s', async ([, more, edits, expected], { expect }) => {
    expect(await planned({ ...layout, ...more }, edits)).toEqual(expected);
  });

  test("and reads no file outside the repository for a pull request's author", async ({ expect }) => {
    for (const path of ['../../outside.env', 'link.env']) {
      const cwd = repository(layout, {
        '../outside.env': 'hunter2=1\n',
        'apps/kustomization.yaml': `resources: [web.yaml]\nconfigMapGenerator: [{ name: app, Envs: [${path}] }]\n`,
      });
      if (path === 'link.env') symlinkSync(join(cwd, '../outside.env'), join(cwd, 'apps/link.env'));
      const { stdout } = await plan(cwd, '-f', 'clusters/prod');
      expect(stdout).toContain('it uses a file outside the repository');
      expect(stdout).not.toContain('hunter2');
    }
  });

  test.skipIf(!flux).for(['overlay', 'plain'])('and builds what flux builds (%s)', async (path, { expect }) => {
    const patch = asYaml([{ ...web, spec: { replicas: '${REPLICAS}' } }]);
    const object = kustomization('apps', `./${path}`, {
      targetNamespace: 'shop',
      namePrefix: 'flux-',
      components: ['../component', '../absent'],
      ignoreMissingComponents: true,
      images: [{ name: 'app', newTag: '2' }],
      patches: [{ patch, target: { kind: 'Deployment' } }],
      commonMetadata: { annotations: { team: 'a' } },
      postBuild: { substitute: { LEVEL: 'debug', REPLICAS: '3', LINES: 'a\nb' } },
    });
    const text = {
      a: '${LEVEL} ${UNSET} ${UNSET:=x} ${LEVEL^^} ${LEVEL/de/no} ${LINES}',
      b: '$LEVEL $${LEVEL} $$ a\\b',
      c: '*.${LEVEL}',
    };
    const raw = {
      ...configMap('raw', text),
      metadata: { name: 'raw', annotations: { 'kustomize.toolkit.fluxcd.io/substitute': 'disabled' } },
    };
    const cwd = realpathSync(
      repository({
        'flux.yaml': [object],
        'plain/deep/web.yaml': [web, configMap('text', text), raw],
        'plain/nested/kustomization.yaml': 'configMapGenerator: [{ name: app, files: [level=../../level.txt] }]\n',
        'level.txt': '${LEVEL}!',
        'overlay/kustomization.yaml':
          'namespace: other\nnamePrefix: own-\nimages: [{ name: app, newName: mine }]\nresources: [../plain/deep/web.yaml, ../plain/nested]\n',
        'component/kustomization.yaml':
          'apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\nconfigMapGenerator: [{ name: extra, literals: [a=1] }]\n',
      }),
    );
    const workspace = new Workspace({ env, fetchCharts: false });
    const side = { workspace, repository: { root: cwd, remotes: [] } };
    const { origins } = await readManifests([join(cwd, 'flux.yaml')], { side, namespace: 'default' });
    await workspace.close();
    const built = await shell(
      cwd,
      `'${flux}' build kustomization apps --path ${path} --kustomization-file flux.yaml --dry-run`,
    );
    // Flux labels what it owns.
    const outline = ({ metadata: { labels, ...metadata }, ...rest }) => ({ metadata, ...rest });
    expect([built.stderr, origins[1].failure, origins[1].manifests.length]).toEqual(['', undefined, 5]);
    const byName = (manifests) => Object.fromEntries(manifests.map((each) => [each.metadata.name, outline(each)]));
    expect(byName(manifestsOf(origins[1]).map(({ manifest }) => manifest))).toEqual(
      byName(parseManifests(built.stdout)),
    );
  });
});

describe.concurrent('plan on a folder', () => {
  const component = (replicas) => ({
    'part/kustomization.yaml': `kind: Component\napiVersion: kustomize.config.k8s.io/v1alpha1\nreplicas: [{ name: web, count: ${replicas} }]\n`,
  });
  const files = {
    'a/app.yaml': [...app('info'), web],
    'b/kustomization.yaml': 'resources: [b.yaml]',
    'b/b.yaml': [secret('b', {})],
    ...component(1),
  };

  test.for([
    [
      'goes on past one that cannot be rendered',
      { 'a/app.yaml': [...app('debug'), web], 'b/b.yaml': undefined },
      '.',
      ['unknown b', 'will web'],
    ],
    ['cannot judge a Component by itself', component(2), 'part', ['unknown part']],
    ['passes over a Component that does not change', { 'README.md': 'new' }, '.', []],
    ['cannot judge a changed file that is no manifest', { 'a/app.jsonnet': '{}' }, '.', ['unknown a/app.jsonnet']],
  ])('%s', async ([, edits, path, expected], { expect }) => {
    expect(outcomes(await json(repository(files, edits), '-f', path))).toEqual(expected);
  });

  test('does not say "no problem" while a changed file elsewhere was not read', async ({ expect }) => {
    const { stdout, stderr } = await plan(repository(files, { 'b/b.yaml': [] }), '-f', 'a');
    expect(stdout).toBe('These manifests would restart or reload nothing. 1 changed file was not read.\n');
    expect(stderr).toContain('b/b.yaml');
  });

  test('does not say that a workload keeps old content which a kustomization may rename', async ({ expect }) => {
    const plain = workload('web', { ...uses.key('app', 'level'), annotations: {} });
    const cwd = repository(
      { 'kustomization.yaml': 'resources: [app.yaml]', 'app.yaml': [...app('a'), plain] },
      { 'app.yaml': [...app('b'), plain] },
    );
    expect([outcomes(await json(cwd, '-f', 'app.yaml')), outcomes(await json(cwd, '-f', '.'))]).toEqual([
      ['unknown web'],
      ['undelivered web'],
    ]);
  });
});

describe.skipIf(!helm).concurrent('plan renders a HelmRelease', () => {
  const local = (spec = {}, ...more) => ({
    'clusters/prod/shop.yaml': [release({ chart: { spec: { chart: './charts/shop', sourceRef } }, ...spec }), ...more],
  });
  const from = (data, ref = {}, spec = {}) =>
    local({ valuesFrom: [{ kind: 'Secret', name: 'values', ...ref }], ...spec }, beside(secret('values', data)));
  const file = (level, spec?) => from({ 'values.yaml': `level: ${level}` }, {}, spec);
  const single = (level) => from({ level }, { valuesKey: 'level', targetPath: 'level' }, { values: { level: 'own' } });
  const random = {
    'charts/shop/templates/db.yaml': asYaml([
      { ...secret('db', {}), stringData: { password: 'RANDOM' } },
      workload('db', uses.secret('db')),
    ]).replace('RANDOM', '{{ randAlpha 20 }}'),
  };
  const umbrella = {
    ...chart('charts/inner'),
    'charts/shop/Chart.yaml':
      'apiVersion: v2\nname: outer\nversion: 1.0.0\ndependencies: [{ name: shop, version: 1.0.0, repository: "file://../inner" }]\n',
    'charts/shop/templates/app.yaml': '',
  };
  const postRenderers = [{ kustomize: { images: [{ name: 'app', newTag: '2' }] } }];

  test.for([
    ['with its values', {}, local({ values: { level: 'debug' } }), ['will web']],
    ["with its chart's values", {}, { 'charts/shop/values.yaml': 'level: debug' }, ['will web']],
    ['with values from a Secret', file('a'), file('b'), ['will web']],
    ['whose own values win', file('a', { values: { level: 'c' } }), file('b', { values: { level: 'c' } }), []],
    ['with a value at a targetPath, which wins', single('a'), single('b'), ['will web']],
    ['with a post-renderer', {}, local({ postRenderers }), ['rollouts web']],
    ['with a dependency in the repository', umbrella, { 'charts/inner/values.yaml': 'level: debug' }, ['will web']],
    ['whose random value may change', random, local({ values: { level: 'debug' } }), ['may db', 'will web']],
    ['whose random value stays while nothing changes', random, local({ interval: '1m' }), []],
    ['or says once that it cannot', {}, { 'charts/shop/templates/app.yaml': '{{ fail "hunter2" }}' }, ['unknown shop']],
  ])('%s', async ([, more, edits, expected], { expect }) => {
    const result = await json(repository({ ...chart(), ...local(), ...more }, edits), '-f', 'clusters/prod');
    expect(outcomes(result)).toEqual(expected);
    expect(JSON.stringify(result)).not.toContain('hunter2');
  });

  /** Version 2 has another default. */
  async function packagedCharts() {
    const cwd = mkdtempSync(join(folder, 'charts-'));
    write(cwd, { ...chart('1'), ...chart('2', { '2/values.yaml': 'level: debug\n' }) });
    await shell(cwd, 'helm package 1; helm package 2 --version 2.0.0; helm repo index .');
    return cwd;
  }

  test('from a Helm repository only with --fetch-charts, and then from its cache', async ({
    expect,
    onTestFinished,
  }) => {
    const charts = await packagedCharts();
    const requests = [];
    const server = createServer(
      ({ url }, response) => (requests.push(url), response.end(readFileSync(join(charts, url)))),
    );
    await once(server.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void server.close());
    const url = `http://127.0.0.1:${server.address().port}`;
    const at = (version) => ({
      'clusters/prod/shop.yaml': [
        source('HelmRepository', 'charts', { url }),
        release({ chart: { spec: { chart: 'shop', version, sourceRef: { kind: 'HelmRepository', name: 'charts' } } } }),
      ],
    });
    const cwd = repository(at('1.0.0'), at('2.0.0'));
    expect((await json(cwd, '-f', '.')).unknown).toMatchObject([
      { name: 'shop', message: expect.stringContaining('--fetch-charts') },
    ]);
    expect(requests).toEqual([]);
    expect(outcomes(await json(cwd, '-f', '.', '--fetch-charts'))).toEqual(['will web']);
    requests.length = 0;
    expect([outcomes(await json(cwd, '-f', '.', '--fetch-charts')), requests]).toEqual([['will web'], []]);
    expect(await planned(at('2.0.0'), at('>=1.0.0'), '--fetch-charts')).toEqual([]);
    expect(await planned(at('2.0.0'), at('3.0.0'), '--fetch-charts')).toEqual(['unknown shop']);

    const argo = (level) => ({
      'clusters/prod/shop.yaml': [
        application({
          sources: [
            { repoURL: url, chart: 'shop', targetRevision: '1.0.0', helm: { valueFiles: ['$own/values/shop.yaml'] } },
            { repoURL: 'https://git.test/team/origin.git', ref: 'own' },
          ],
        }),
      ],
      'values/shop.yaml': `level: ${level}`,
    });
    expect(await planned(argo('a'), argo('b'), '--fetch-charts')).toEqual(['will web']);
    expect(await planned(argo('a'), argo('b'))).toEqual(['unknown shop']);
  });

  test.skipIf(!registry)('from an OCI registry', async ({ expect, onTestFinished }) => {
    const [charts, address] = [await packagedCharts(), `127.0.0.1:${await claimPort()}`];
    write(charts, { 'registry.yaml': `version: 0.1\nstorage: { inmemory: {} }\nhttp: { addr: "${address}" }\n` });
    const server = spawnTied(registry, ['serve', join(charts, 'registry.yaml')]);
    for (const stream of [server.stdout, server.stderr]) stream.resume();
    onTestFinished(() => stopProcess(server));
    await until(async () => (await fetch(`http://${address}/v2/`)).ok);
    await shell(charts, `for chart in *.tgz; do helm push --plain-http $chart oci://${address}/charts; done`);
    const at = (tag) => ({
      'clusters/prod/shop.yaml': [
        source('OCIRepository', 'shop', { url: `oci://${address}/charts/shop`, ref: { tag } }),
        release({ chartRef: { kind: 'OCIRepository', name: 'shop' } }),
      ],
    });
    expect(await planned(at('1.0.0'), at('2.0.0'), '--fetch-charts')).toEqual(['will web']);
    expect(await planned(at('1.0.0'), at('2.0.0'))).toEqual(['unknown shop']);
  });
});

describe.skipIf(!helm).concurrent('plan renders an Argo CD Application', () => {
  const at = (source) => ({
    'clusters/prod/shop.yaml': [application({ source: { repoURL: 'git@git.test:team/origin.git', ...source } })],
  });
  const withHelm = (helm) => at({ path: 'charts/shop', helm });
  const files = {
    ...chart('charts/shop', { 'charts/shop/values-prod.yaml': 'level: warn' }),
    'plain/web.yaml': [web],
    'plain/deep/app.yaml': app('info'),
    'kustomized/kustomization.yaml': 'resources: [../plain/web.yaml]',
  };
  const prodValues = { 'charts/shop/values-prod.yaml': 'level: debug' };
  const edit = { 'plain/deep/app.yaml': app('debug') };
  const applicationSet = { 'clusters/prod/shop.yaml': [custom('argoproj.io/v1alpha1', 'ApplicationSet', 'all', {})] };

  test.for([
    ['with a file of values', withHelm({ valueFiles: ['values-prod.yaml'] }), prodValues, ['will web']],
    [
      'without a file of values that it does not name',
      withHelm({}),
      prodValues,
      ['unknown charts/shop/values-prod.yaml'],
    ],
    [
      'whose parameters win',
      withHelm({ parameters: [{ name: 'level', value: 'a,b' }] }),
      withHelm({ valuesObject: { level: 'c' }, parameters: [{ name: 'level', value: 'a,b' }] }),
      [],
    ],
    ['with values as text', withHelm({}), withHelm({ values: 'level: debug' }), ['will web']],
    ['with a directory', at({ path: 'plain', directory: { recurse: true } }), edit, ['will web']],
    [
      'that excludes a file',
      at({ path: 'plain', directory: { recurse: true } }),
      at({ path: 'plain', directory: { recurse: true, exclude: '{deep/*,other}' } }),
      ['breaks web'],
    ],
    [
      'with an image for kustomize',
      at({ path: 'kustomized' }),
      at({ path: 'kustomized', kustomize: { images: ['app=registry.test:5000/app:2'] } }),
      ['rollouts web'],
    ],
    ['but not with a plugin', at({ path: 'plain', plugin: {} }), edit, ['unknown shop']],
    [
      'but not at another branch',
      at({ path: 'plain' }),
      at({ path: 'plain', targetRevision: 'next' }),
      ['unknown shop'],
    ],
    ['but not an ApplicationSet, which may deploy any file', applicationSet, edit, ['unknown plain/deep/app.yaml']],
  ])('%s', async ([, more, edits, expected], { expect }) => {
    expect(await planned({ ...files, ...more }, edits)).toEqual(expected);
  });
});

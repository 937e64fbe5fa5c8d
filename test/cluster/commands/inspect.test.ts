import { execFile } from 'node:child_process';
import { mkdtempSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import fc from 'fast-check';
import { afterAll, describe, test } from 'vitest';
import { crdOf } from '../../../src/engine/crd.ts';
import { CONTROLLER_NAMES } from '../../../src/controllers/names.ts';
import { loadController } from '../../../src/controllers/registry.ts';
import { formatYaml, parseManifests } from '../../../src/kube/manifests.ts';
import { configMaps } from '../../../src/kube/resources.ts';
import { kubeconfigFor } from '../../../src/local-cluster/control-plane.ts';
import { spawnTied, stopProcess } from '../../../src/local-cluster/processes.ts';
import { launchChromium } from '../../support/chromium.ts';
import { startCluster } from '../../support/cluster.ts';
import { knockonCommand } from '../../support/command.ts';
import { leaksIn, newMarker } from '../../support/leaks.ts';
import { startOperator } from '../../support/operator.ts';
import { controlPlanePrograms, findProgram, knockon } from '../../support/programs.ts';
import { until } from '../../support/wait.ts';
import { configMap, optIn, Playground, secret, uses, workload } from '../../support/workloads.ts';

const cluster = await startCluster();
afterAll(() => cluster.stop());
const browserProgram = await findProgram('chromium');

/** Every answer is checked for the marker, which is the value of every Secret here. */
const marker = newMarker();
async function open({ withOperator = true } = {}) {
  const play = await Playground.open(cluster);
  const operator = withOperator
    ? await startOperator(cluster, { namespaces: [play.namespace], args: ['--quiet-period=300ms'] })
    : undefined;
  const scope = ['-n', play.namespace, '--operator-namespace', operator?.namespace ?? 'default'];
  const run = async (args, options = {}) => {
    const result = await knockonCommand(cluster, [...args, ...scope], options);
    if (leaksIn(result.stdout + result.stderr, [marker]).length > 0)
      throw new Error(`a Secret's value shows in: ${args}`);
    return result;
  };
  const json = async (args, options = {}) => {
    const { stdout, stderr } = await run([...args, '-o', 'json'], options);
    if (!stdout) throw new Error(stderr);
    return JSON.parse(stdout);
  };
  return { play, operator, run, json, scope };
}
const asYaml = (...manifests) => manifests.map(formatYaml).join('---\n');
const states = ({ dependents }) =>
  Object.fromEntries(dependents.map(({ name, state, reason }) => [name, `${state} ${reason ?? ''}`.trim()]));

describe.concurrent('status', () => {
  test('gives each state with its reason, and calls nothing current once a source has moved without an operator', async ({
    expect,
  }) => {
    const { play, operator, run, json } = await open();
    const annotated = (name, annotations) =>
      workload(name, { ...uses.all('app'), annotations: { ...optIn, ...annotations } });
    await play.adopt(
      configMap('app', { a: '1' }),
      secret('db', { password: marker }),
      workload('current', uses.secret('db')),
      workload('blocked', uses.all('absent')),
    );
    await play.adopt(
      annotated('delivering', {}),
      annotated('waiting', { 'knockon.dev/quiet-period': '1h' }),
      annotated('stale', { 'knockon.dev/on-change': 'notify' }),
    );
    await play.setKeys('app', { a: '2' });
    await expect
      .poll(async () => states(await json(['status'])))
      .toEqual({
        blocked: 'Blocked MissingSource',
        current: 'Current',
        delivering: 'Delivering UnderWay',
        stale: 'Stale Notify',
        waiting: 'Waiting QuietPeriod',
      });
    const { stdout } = await run(['status']);
    expect(stdout).toMatch(/deployment\/blocked +Blocked +MissingSource +\d+[sm] +configmap\/absent does not exist/);
    expect(stdout).not.toContain('\x1b');
    expect((await run(['status', '-o', 'yaml'])).stdout).toContain('state: Blocked');

    await operator.stop();
    await play.setSecret('db', { password: `${marker}2` });
    const stopped = await json(['status', 'deploy/current']);
    expect([stopped.operator, states(stopped)]).toEqual(['stopped', { current: 'Stale NoOperator' }]);
  });

  test('calls nothing current whose source has gone, or that a new source matches, while no operator ran', async ({
    expect,
  }) => {
    const { play, operator, json } = await open();
    await play.adopt(
      configMap('needed'),
      workload('bereft', uses.all('needed')),
      workload('matching', { annotations: { 'configmap.reloader.stakater.com/reload': 'new-.*' } }),
    );
    await operator.stop();
    await cluster.client.delete(configMaps, { namespace: play.namespace, name: 'needed' });
    await play.apply(configMap('new-one', { a: '1' }));
    expect(states(await json(['status']))).toEqual({ bereft: 'Stale NoOperator', matching: 'Stale NoOperator' });
  });

  test('--wait blocks until all are current or fails at the timeout, and --watch follows', async ({
    expect,
    onTestFinished,
  }) => {
    const { play, run, scope } = await open();
    await play.adopt(configMap('app', { a: '1' }), workload('web', uses.all('app')));
    const watching = spawnTied(process.execPath, [knockon, 'status', '--watch', ...scope], {
      env: { KUBECONFIG: cluster.access.kubeconfig },
    });
    onTestFinished(() => stopProcess(watching));
    let followed = '';
    watching.stdout.on('data', (text) => (followed += text));
    await until(() => followed.includes('Current'));

    await play.setKeys('app', { a: '2' });
    expect(await run(['status', '--wait', '--timeout=1s'])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('gave up after 1s: 1 not current'),
    });
    const waited = run(['status', '--wait']);
    await until(() => followed.includes('Delivering'));
    await play.setRollout('web', 'done');
    expect((await waited).code).toBe(0);
    await expect.poll(() => followed).toMatch(/Current[^]*Delivering[^]*Current/);
  });

  test('--wait does not pass over what its operator does not watch', async ({ expect }) => {
    const [{ operator }] = await Promise.all([open(), open()]);
    const wait = (...args) => knockonCommand(cluster, ['status', '--wait', '--timeout=0s', ...args]);
    expect(
      await Promise.all([wait('-n', 'default', '--operator-namespace', operator.namespace), wait('-A')]),
    ).toMatchObject([
      { code: 1, stderr: expect.stringContaining('since knockon does not watch namespace default') },
      { code: 1, stderr: expect.stringContaining('since several knockons run') },
    ]);
  });

  test('before knockon is installed, shows what would be managed and what is not supported', async ({ expect }) => {
    const { play, run } = await open({ withOperator: false });
    await play.apply(
      workload('web', {
        annotations: { 'reloader.stakater.com/auto': 'true', 'secretproviderclass.reloader.stakater.com/auto': 'true' },
      }),
      workload('other', { annotations: {} }),
    );
    const { stdout, stderr } = await run(['status']);
    expect(stdout).toMatch(
      /deployment\/web +Unknown +NotInstalled +knockon would look after it, with on-change: restart/,
    );
    expect(stdout).not.toContain('other');
    expect(stderr).toMatch(/secretproviderclass.*--enable-csi-integration[^]*not installed/);
  });

  test('takes "deploy web", -n=NAME and -o=json, as kubectl does', async ({ expect }) => {
    const { play } = await open({ withOperator: false });
    await play.apply(workload('web'), workload('api'), workload('other'));
    const args = ['status', 'deploy', 'web', 'api', `-n=${play.namespace}`, '-o=json', '--operator-namespace=default'];
    expect(Object.keys(states(JSON.parse((await knockonCommand(cluster, args)).stdout)))).toEqual(['web', 'api']);
  });

  test('takes flags first, a kind, and -l, and does not wait for a selection that is empty', async ({ expect }) => {
    const { play, run, json, scope } = await open();
    await play.adopt(configMap('app', { a: '1' }), workload('web', uses.all('app')), workload('api', uses.all('app')));
    await play.patch('web', { metadata: { labels: { team: 'pay' } } });
    const names = ({ dependents }) => dependents.map(({ name }) => name);
    const { stdout } = await knockonCommand(cluster, [...scope, '-o', 'json', 'status', 'deploy']);
    expect(names(JSON.parse(stdout))).toEqual(['api', 'web']);
    for (const args of [['status'], ['status', 'deploy,sts'], ['status', 'cm/app'], ['who', 'cm/app'], ['graph']])
      expect(names(await json([...args, '-l', 'team in (pay)'])), args.join(' ')).toEqual(['web']);
    expect(await json(['status', 'sts'])).toMatchObject({ dependents: [], notes: [expect.stringContaining('no sts')] });

    for (const [args, message] of [
      ['status -l team=paye --wait', /nothing to wait for/],
      ['status cm/app -l team=paye --wait', /nothing to wait for/],
      ['status deploy/web -l team=pay', /names or -l/],
      ['status deploymnt/web', /; did you mean deployment\?$/m],
      ['status web', /The kinds are deployment, statefulset, daemonset, rollout, cronjob, job$/m],
    ])
      expect(await run(args.split(' ')), args).toMatchObject({ code: 1, stderr: expect.stringMatching(message) });
  });

  test('with few rights, gives a partial answer that names what was left out', async ({ expect }) => {
    const { play, run, json } = await open();
    await play.adopt(secret('db', { password: marker }), workload('web', uses.secret('db')));
    const rbac = { apiVersion: 'rbac.authorization.k8s.io/v1', metadata: { name: 'viewer' } };
    await play.apply(
      { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'viewer' } },
      { ...rbac, kind: 'Role', rules: [{ apiGroups: ['apps'], resources: ['deployments'], verbs: ['list'] }] },
      {
        ...rbac,
        kind: 'RoleBinding',
        roleRef: { kind: 'Role', name: 'viewer' },
        subjects: [{ kind: 'ServiceAccount', name: 'viewer' }],
      },
    );
    const path = `/api/v1/namespaces/${play.namespace}/serviceaccounts/viewer/token`;
    const { status } = await cluster.client.transport.json({ method: 'POST', path, body: { spec: {} } });
    const env = { KUBECONFIG: join(cluster.access.folder, play.namespace) };
    writeFileSync(env.KUBECONFIG, kubeconfigFor(cluster.access.server, cluster.ca, status.token));

    const seen = await json(['status'], { env });
    expect([states(seen), seen.partial]).toEqual([{ web: 'Unknown Unchecked' }, true]);
    expect(await run(['status', '--wait'], { env })).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/cannot tell whether all are current, .*statefulsets\.apps/),
    });
    expect((await run(['status', 'deploy'], { env })).stderr).not.toMatch(/statefulsets|knockon\.dev/);
    expect((await run(['why', 'deploy/wbe'], { env })).stderr).toMatch(/^knockon: found no deployment\/wbe [^(]*$/);
    expect((await run(['why', 'sts/db'], { env })).stderr).toMatch(
      /you may not list statefulsets\.apps in namespace \S+\n$/,
    );
    const { code, stdout, stderr } = await run(['who', 'secret/db'], { env });
    expect([code, stdout]).toEqual([0, expect.stringContaining('deployment/web')]);
    expect(stderr).toMatch(/may not list them: .*statefulsets\.apps[^]*beyond namespace .*deployments\.apps/);
    expect((await run(['plan', '-f', '-'], { env, input: asYaml(secret('db', { password: 'x' })) })).stderr).toContain(
      'may not read all their sources: deployment/web',
    );
  });
});

describe.concurrent('why and who', () => {
  test('why gives each route, whether it can hot reload, and the last delivery with its cause', async ({ expect }) => {
    const { play, run, json } = await open();
    const { container, pod } = uses.volume({ configMap: { name: 'app' } });
    const parts = {
      pod,
      container: { ...container, ...uses.secret('db').container },
      annotations: { 'knockon.dev/on-change': 'refresh' },
    };
    await play.adopt(configMap('app', { a: '1' }), secret('db', { password: marker }), workload('web', parts));
    await play.setSecret('db', { password: `${marker}2` });
    await until(() => play.rollouts('web') === 1);
    expect(await json(['why', 'Deploy/web'])).toMatchObject({
      state: 'Delivering',
      lastDelivery: { action: 'restart', causes: [{ source: 'secret/db', keys: ['password'] }] },
      consumes: [
        { source: 'secret/db', canHotReload: false, action: 'restart' },
        { source: 'configmap/app', canHotReload: true, action: 'refresh' },
      ],
    });
    expect((await run(['why', 'deployment', 'web'])).stdout).toMatch(
      /Last delivery: +restart at .* because secret\/db \(key password\) changed/,
    );
    expect(await run(['why', 'deploy/absent'])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('found no deployment/absent'),
    });
    expect((await run(['why', 'configmap/app'])).stderr).toContain('is a source; "knockon who configmap/app"');
    await play.patch('web', { metadata: { annotations: { 'knockon.dev/also': 'secret/mistyped' } } });
    expect((await json(['why', 'deploy/web'])).notes).toEqual(['secret/mistyped does not exist']);
  });

  test('a pod stands for its workload, and a pinned copy for its source', async ({ expect }) => {
    const { play, run, json } = await open({ withOperator: false });
    const web = workload('web', uses.all('app'));
    const marks = { labels: { 'knockon.dev/copy-for': 'uid' }, annotations: { 'knockon.dev/copy-of': 'app' } };
    await play.apply(configMap('app'), configMap('app-copy', {}, marks), web);
    const ownedBy = (kind, name) => ({
      ownerReferences: [{ apiVersion: 'apps/v1', kind, name, uid: name, controller: true }],
    });
    const pod = (metadata) => ({ apiVersion: 'v1', kind: 'Pod', metadata, spec: web.spec.template.spec });
    const { selector, template } = web.spec;
    await cluster.apply(
      [
        {
          ...web,
          kind: 'ReplicaSet',
          metadata: { name: 'web-1', ...ownedBy('Deployment', 'web') },
          spec: { selector, template },
        },
        pod({ name: 'web-1-a', ...ownedBy('ReplicaSet', 'web-1') }),
        pod({ name: 'bare' }),
      ].map((each) => ({ ...each, metadata: { ...each.metadata, namespace: play.namespace } })),
    );
    expect(await json(['why', 'pod/web-1-a'])).toMatchObject({ kind: 'Deployment', name: 'web' });
    expect((await run(['status', 'po', 'web-1-a'])).stdout).toContain('deployment/web');
    expect((await run(['why', 'pod/bare'])).stderr).toContain('belongs to no workload');
    expect(await json(['who', 'cm/app-copy'])).toMatchObject({
      source: { name: 'app' },
      dependents: [{ name: 'web' }],
    });
    expect((await run(['status', 'cm/app-copy'])).stderr).toContain('ask about its source, configmap/app');
  });

  test('bash and kubectl complete the names in a cluster', async ({ expect }) => {
    const { play } = await open({ withOperator: false });
    await play.apply(workload('web'), workload('worker'), workload('api'));
    const bin = mkdtempSync(join(cluster.access.folder, 'bin-'));
    for (const name of ['knockon', 'kubectl-knockon']) symlinkSync(knockon, join(bin, name));
    const env = { KUBECONFIG: cluster.access.kubeconfig, PATH: `${bin}:${controlPlanePrograms}:${process.env.PATH}` };
    const bash = async (script) => (await promisify(execFile)('bash', ['-c', script], { env, cwd: bin })).stdout;
    const words = `why -n ${play.namespace} deploy/w`;
    const tab = `COMP_LINE='knockon ${words}' COMP_POINT=999 _knockon knockon deploy/w; echo "\${COMPREPLY[*]}"`;
    // On a loaded machine, completion gives up rather than keep the user waiting.
    await expect.poll(() => bash(`source <(knockon completion bash); ${tab}`)).toBe('deploy/web deploy/worker\n');
    await bash('knockon completion kubectl > kubectl_complete-knockon; chmod +x kubectl_complete-knockon');
    await expect.poll(() => bash(`kubectl __complete knockon ${words}`)).toContain('deploy/web\ndeploy/worker\n:4\n');
  });

  test("why, who and graph all heed a source's ignore-keys", async ({ expect }) => {
    const { play, json } = await open({ withOperator: false });
    const annotations = { 'knockon.dev/ignore-keys': 'a' };
    await play.apply(configMap('app', { a: '1' }, { annotations }), workload('web', uses.key('app', 'a')));
    expect(await Promise.all([json(['why', 'deploy/web']), json(['who', 'cm/app']), json(['graph'])])).toMatchObject([
      { consumes: [{ action: 'none' }] },
      { dependents: [{ action: 'none' }] },
      { edges: [] },
    ]);
  });

  test('who names every user of a key, opted in or not, of a source that does not exist, with no operator', async ({
    expect,
  }) => {
    const { play, json } = await open({ withOperator: false });
    const ignoring = { ...optIn, 'knockon.dev/ignore': 'configmap/app:a' };
    await play.apply(
      workload('key-a', uses.key('app', 'a')),
      workload('key-b', uses.key('app', 'b')),
      workload('ignoring', { ...uses.key('app', 'a'), annotations: ignoring }),
      workload('plain', { ...uses.all('app'), annotations: {} }),
      workload('pattern', { annotations: { 'configmap.reloader.stakater.com/reload': 'a.*' } }),
    );
    const { exists, dependents } = await json(['who', 'cm/app', '--key', 'a']);
    expect([exists, dependents.map(({ name, action, why }) => [name, action, why])]).toEqual([
      false,
      [
        ['ignoring', 'none', 'it is ignored'],
        ['key-a', 'restart', undefined],
        ['pattern', 'restart', undefined],
        ['plain', 'none', 'it has not opted in'],
      ],
    ]);
  });

  test('who, plan and status answer for the kinds of every controller', async ({ expect }) => {
    const { play, json } = await open({ withOperator: false });
    const { namespace } = play;
    for (const name of CONTROLLER_NAMES) await cluster.apply((await loadController(name)).kinds.map(crdOf));
    await play.apply(
      secret('shared', { 'tls.crt': marker, api_key: marker }),
      workload('web', uses.secret('shared')),
      ...parseManifests(
        `
        - { kind: OAuth2Proxy, spec: { config: '', envFromExistingSecret: { secretRef: { name: shared } } } }
        - { kind: ProxyGroup, spec: { type: ingress, controlServer: { type: headscale, url: 'https://headscale.test', credentialsSecret: shared } } }
        - { kind: AddonProvider, spec: { configSecret: { name: shared } } }
        - { kind: FleetRegistration, spec: { copy: [{ kind: Secret, name: shared, toNamespace: there }] } }
        - { kind: CertificateTarget, spec: { type: haproxy, ingressClassName: ${namespace}, addresses: ['127.0.0.1:1'], haproxy: { crtList: /list } } }
      `.replace(/^ +- \{/gm, `---\n{ apiVersion: knockon.dev/v1alpha1, metadata: { name: ${namespace} },`),
      ),
      {
        apiVersion: 'networking.k8s.io/v1',
        kind: 'Ingress',
        metadata: { name: 'web' },
        spec: {
          ingressClassName: namespace,
          tls: [{ hosts: ['a.test'], secretName: 'shared' }],
          rules: [{ host: 'a.test' }],
        },
      },
    );
    const args = JSON.stringify([`--controllers=${CONTROLLER_NAMES}`, `--provider-namespaces=${namespace}`]);
    await play.apply({
      apiVersion: 'coordination.k8s.io/v1',
      kind: 'Lease',
      metadata: { name: 'knockon', annotations: { 'knockon.dev/arguments': args } },
    });
    const ask = async (args, input?) =>
      JSON.parse(
        (
          await knockonCommand(cluster, [...args, '-n', namespace, '--operator-namespace', namespace, '-o', 'json'], {
            input,
          })
        ).stdout,
      );
    const actions = (list) => Object.fromEntries(list.map(({ kind, action }) => [kind, action]));
    const delivered = {
      Deployment: 'restart',
      OAuth2Proxy: 'restart',
      AddonProvider: 're-install',
      FleetRegistration: 're-install',
      CertificateTarget: 'push',
    };

    expect(actions((await ask(['who', 'secret/shared'])).dependents)).toEqual({
      ...delivered,
      ProxyGroup: 'none',
      Ingress: 'none',
    });
    expect(
      actions(
        (await ask(['plan', '-f', '-'], asYaml(secret('shared', { 'tls.crt': 'new', api_key: 'new' })))).deliveries,
      ),
    ).toEqual(delivered);
    expect((await json(['status'])).dependents.map(({ kind, state }) => `${kind} ${state}`)).toEqual([
      'AddonProvider Unknown',
      'Deployment Unknown',
      'OAuth2Proxy Unknown',
    ]);
  });
});

describe.concurrent('plan, against a cluster', () => {
  const KEYS = ['a', 'b', 'c'];
  const name = fc.constantFrom('one', 'two');
  const key = fc.constantFrom(...KEYS);
  const use = fc.oneof(
    name.map((name) => uses.all(name)),
    name.map((name) => uses.secret(name)),
    fc.tuple(name, key).map(([name, key]) => uses.key(name, key)),
    fc
      .tuple(name, key)
      .map(([name, key]) => uses.volume({ secret: { secretName: name, items: [{ key, path: 'file' }] } })),
    fc.tuple(name, key).map(([name, subPath]) => uses.volume({ configMap: { name } }, { subPath })),
    name.map((name) => uses.volume({ configMap: { name } })),
  );
  const annotations = fc.constantFrom(
    optIn,
    optIn,
    {},
    { 'reloader.stakater.com/auto': 'true' },
    { 'knockon.dev/on-change': 'refresh' },
    { ...optIn, 'knockon.dev/ignore': 'cm/one:a, secret/two' },
    { ...optIn, 'knockon.dev/also': 'secret/one' },
  );
  const world = fc.record({
    workloads: fc.array(
      fc.record({
        use,
        annotations,
        kind: fc.constantFrom('Deployment', 'StatefulSet'),
        newImage: fc.constantFrom(false, false, false, true),
      }),
      { minLength: 12, maxLength: 12 },
    ),
    edits: fc.array(
      fc.array(fc.constantFrom('same', 'same', 'same', 'changed', 'changed', 'removed'), {
        minLength: 3,
        maxLength: 3,
      }),
      { minLength: 4, maxLength: 4 },
    ),
  });

  test.for(fc.sample(world, { seed: 10, numRuns: 5 }).map((each, index) => [index, each]))(
    'predicts exactly what the operator then does, in world %i',
    async ([, { workloads, edits }], { expect }) => {
      const play = await Playground.open(cluster);
      const operator = await startOperator(cluster, { namespaces: [play.namespace] });
      const manifests = (edited) => [
        ...[configMap, secret].flatMap((make, kind) =>
          ['one', 'two'].map((name, index) => {
            const fates = KEYS.map((key, position) => [key, edited ? edits[kind * 2 + index][position] : 'same']);
            return make(name, Object.fromEntries(fates.filter(([, fate]) => fate !== 'removed')));
          }),
        ),
        ...workloads.map(({ use, newImage, ...parts }, index) => {
          const container = {
            ...use.container,
            image: edited && newImage ? 'app:2' : 'app:1',
            resources: { limits: { cpu: 0.5, memory: '1024Mi' } },
          };
          return workload(`w${index}`, { ...parts, pod: use.pod, container });
        }),
      ];
      await play.apply(...manifests(false));
      await until(() =>
        workloads.every(({ annotations }, index) => Object.keys(annotations).length === 0 || play.record(`w${index}`)),
      );

      const args = [
        'plan',
        '-f',
        '-',
        '-o',
        'json',
        '--exit-code',
        '-n',
        play.namespace,
        '--operator-namespace',
        operator.namespace,
      ];
      const { code, stdout } = await knockonCommand(cluster, args, { input: asYaml(...manifests(true)) });
      const { deliveries, breaks } = JSON.parse(stdout);
      // Held, so that the operator finds all the edits at once, however slowly they are applied.
      await operator.stop();
      await play.apply(...manifests(true));
      await operator.start();
      await play.settle();

      const records = workloads
        .map((_, index) => ({ name: `w${index}`, ...play.record(`w${index}`) }))
        .sort((a, b) => (a.name < b.name ? -1 : 1));
      const done = records
        .filter(({ delivery }) => delivery && delivery.action !== 'rollout')
        .map(({ name, delivery: { action, causes } }) => ({ name, action, causes }));
      expect(
        deliveries
          .map(({ name, action, causes }) => ({ name, action, causes }))
          .sort((a, b) => (a.name < b.name ? -1 : 1)),
      ).toEqual(done);
      expect(
        breaks
          .map(({ name }) => name)
          .filter((name) => play.record(name))
          .sort(),
      ).toEqual(records.filter(({ blocked }) => blocked?.reason === 'MissingSource').map(({ name }) => name));
      expect(code).toBe(done.length > 0 ? 2 : 0);
    },
  );

  test('warns that what is held back may get a delivery too', async ({ expect }) => {
    const { play, json } = await open();
    await play.adopt(configMap('app', { a: '1' }), workload('web', uses.key('app', 'a')));
    await play.setKeys('app', { a: null });
    await until(() => play.condition('web'));
    const { notes } = await json(['plan', '-f', '-'], { input: asYaml(configMap('app', { a: '2' })) });
    expect(notes).toEqual([expect.stringContaining('deployment/web is Blocked (MissingSource), and may also get')]);
  });

  test('keeps the keys that an apply would leave, and sees those that it would remove', async ({ expect }) => {
    const { play, json } = await open({ withOperator: false });
    await play.apply(
      configMap('app', { applied: '1' }),
      workload('applied', uses.key('app', 'applied')),
      workload('patched', uses.key('app', 'patched')),
    );
    await play.setKeys('app', { patched: '1' });
    const { breaks } = await json(['plan', '-f', '-'], { input: asYaml(configMap('app')) });
    expect(breaks).toEqual([
      { kind: 'Deployment', namespace: play.namespace, name: 'applied', message: 'configmap/app has no key applied' },
    ]);
  });
});

describe('graph', async () => {
  const { play, run, json } = await open({ withOperator: false });
  const elsewhere = await Playground.open(cluster);
  await play.apply(
    secret('db', { password: marker }),
    workload('web', uses.secret('db')),
    workload('api', uses.secret('db')),
    workload('cron', { ...uses.key('absent', 'a'), annotations: {} }),
  );
  await elsewhere.apply(
    workload('far', { annotations: { 'knockon.dev/on-change': '</script><img src=x onerror="document.title=1">' } }),
  );

  test('comes as json, mermaid and dot', async ({ expect }) => {
    const { sources, edges } = await json(['graph']);
    expect(sources.map(({ name, missing }) => [name, missing])).toEqual([
      ['db', false],
      ['absent', true],
    ]);
    expect(edges).toContainEqual({
      from: `configmap/${play.namespace}/absent`,
      to: `deployment/${play.namespace}/cron`,
      keys: ['a'],
    });
    expect((await run(['graph'])).stdout).toMatch(/^flowchart LR\n[^]*n1 -->\|"a"\| n3/);
    expect((await run(['graph', '-o', 'dot'])).stdout).toContain(
      `"secret/${play.namespace}/db" -> "deployment/${play.namespace}/web"`,
    );
  });

  test.skipIf(!browserProgram)(
    'comes as a page that needs no network, and can be searched, filtered and clicked',
    async ({ expect, onTestFinished }) => {
      const file = join(cluster.access.folder, 'graph.html');
      writeFileSync(file, (await run(['graph', '-A', '-o', 'html'])).stdout);
      const browser = await launchChromium(browserProgram);
      onTestFinished(() => browser.close());
      const page = await browser.newPage({ offline: true });
      const [requests, errors] = [[], []];
      page.on('request', (request) => requests.push(request.url())).on('pageerror', (error) => errors.push(error));
      await page.goto(pathToFileURL(file).href);
      const names = (selector) => page.locator(`${selector} b`).allTextContents();

      await page.selectOption('#namespace', play.namespace);
      expect(await names('.node')).toEqual(['api', 'db', 'cron', 'absent', 'web']);
      await page.getByTitle(`secret/${play.namespace}/db`).click();
      expect(await names('.node.lit')).toEqual(['api', 'db', 'web']);
      await page.fill('#search', 'ABSENT');
      expect(await names('.node')).toEqual(['cron', 'absent']);

      await page.fill('#search', '');
      await page.selectOption('#namespace', elsewhere.namespace);
      await page.locator('.node').click();
      expect(await page.textContent('#detail')).toContain('</script><img');
      expect([requests, errors, await page.locator('img').count()]).toEqual([[pathToFileURL(file).href], [], 0]);
    },
  );
});

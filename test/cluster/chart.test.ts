import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { generatedChartFiles } from '../../scripts/chart-files.ts';
import { operatorRunWith } from '../../src/controllers/flags.ts';
import { CONTROLLER_NAMES } from '../../src/controllers/names.ts';
import { engineRules, loadController } from '../../src/controllers/registry.ts';
import { withDescribedKinds } from '../../src/controllers/workloads/kinds/with-described.ts';
import { PRESET_RESOURCES } from '../../src/controllers/workloads/settings.ts';
import { receiversFrom } from '../../src/delivery/notifications/receivers.ts';
import { parseManifests } from '../../src/kube/manifests.ts';
import { startCluster } from '../support/cluster.ts';
import { knockonCommand } from '../support/command.ts';
import { rolesFor } from '../../src/engine/rbac.ts';
import { findProgram, root } from '../support/programs.ts';

const helm = await findProgram('helm', 'kubernetes-helm');
const actionlint = await findProgram('actionlint', 'actionlint');
const chart = join(root, 'charts/knockon');
const setting = (values) => ['image.repository=example/knockon', ...values].flatMap((value) => ['--set', value]);
const render = (...values) =>
  parseManifests(
    execFileSync(helm, ['template', 'knockon', chart, '-n', 'knockon', '--kube-version=1.34.0', ...setting(values)], {
      encoding: 'utf8',
      stdio: 'pipe',
      maxBuffer: 2 ** 26,
    }),
  );
const grants = (manifests) =>
  [
    ...new Set(
      manifests.flatMap(({ metadata, rules = [] }) =>
        rules.flatMap(({ verbs, apiGroups, resources, resourceNames = '' }) =>
          verbs.map((verb) => `${metadata.namespace ?? '*'} ${verb} ${resources}.${apiGroups} ${resourceNames}`),
        ),
      ),
    ),
  ].sort();

test('the chart holds the rules and CRDs that the source declares (if not: npm run generate)', async () => {
  for (const [path, text] of await generatedChartFiles())
    expect(readFileSync(join(root, path), 'utf8'), path).toBe(text);
});

test.skipIf(!actionlint)('the workflows pass actionlint', () => {
  const workflows = readdirSync(join(root, '.github/workflows')).map((file) => `.github/workflows/${file}`);
  expect(execFileSync(actionlint, workflows, { cwd: root, encoding: 'utf8' })).toBe('');
});

describe.skipIf(!helm)('the chart', () => {
  test.for([
    [['controllers={workloads}', 'image.tag=1.0'], ':1.0'],
    [['controllers={fleet}', 'image.tag=1.0'], ':1.0-helm'],
    [['controllers={fleet}', 'image.tag=1.0-helm'], ':1.0-helm'],
    [['controllers={fleet}', 'image.tag=1.0', 'image.helmSuffix='], ':1.0'],
  ])('with %j runs the image %s', ([values, tag]) => {
    const { spec } = render(...values).find(({ kind }) => kind === 'Deployment');
    expect(/:[^:]*$/.exec(spec.template.spec.containers[0].image)[0]).toBe(tag);
  });

  test.for(CONTROLLER_NAMES)('grants exactly what %s declares', async (name) => {
    const rendered = render(
      `controllers={${name}}`,
      'providerNamespaces={capi}',
      'allowSignals=true',
      'namespaceSelector=a',
      'receivers[0].name=ops,receivers[0].type=slack',
      ...(name === 'workloads'
        ? [
            'pinning.enabled=true',
            'pinning.secrets=true',
            'enableCSIIntegration=true',
            `workloadKinds={${Object.keys(PRESET_RESOURCES)}}`,
          ]
        : []),
    );
    const scopes = { proxies: ['knockon-proxies'] };
    expect(grants(rendered).map((grant) => grant.replace('pinning-knockon', 'pinning-{namespace}'))).toEqual(
      grants(
        rolesFor([...engineRules, ...(await loadController(name)).rules], {
          serviceAccount: { name: 'knockon', namespace: 'knockon' },
          roleName: 'knockon',
          scopes,
        }),
      ),
    );
  });

  test('grants exec only on request, and nothing for a kind that is switched off', () => {
    expect(grants(render()).join()).not.toMatch(
      /pods\/exec|webhook|secrets-store|kruise|knative|openshift|leaderworker|cnpg|\* (create|patch) (configmaps|secrets)/,
    );
    expect(
      grants(render('ignoredWorkloadTypes={jobs,cronjobs,rollouts}', 'resourcesToIgnore={secrets}')).filter((grant) =>
        /^\*.*(jobs|rollouts|secrets)/.test(grant),
      ),
    ).toEqual([]);
  });

  test('with onFailure=rollback has the webhook for all but two namespaces, and two replicas with a budget', () => {
    const prometheus = 'prometheus.url=https://prometheus:9090,prometheus.tokenSecret=token,prometheus.caSecret=ca';
    const rendered = render('onFailure=rollback', 'stages=false', prometheus);
    const ofKind = (kind) => rendered.find((each) => each.kind === kind);
    const { replicas, template } = ofKind('Deployment').spec;
    expect([replicas, ofKind('PodDisruptionBudget').spec.maxUnavailable]).toEqual([2, 1]);
    expect(ofKind('MutatingWebhookConfiguration').webhooks[0].namespaceSelector).toEqual({
      matchExpressions: [{ key: 'kubernetes.io/metadata.name', operator: 'NotIn', values: ['kube-system', 'knockon'] }],
    });
    const [{ args, volumeMounts }] = template.spec.containers;
    const { workloads } = operatorRunWith([...args.slice(1), '--operator-namespace=knockon']).settings;
    expect(workloads).toMatchObject({
      stages: false,
      pinning: ['ConfigMap'],
      rollbackExcept: ['kube-system', 'knockon'],
    });
    const { caFile, tokenFile } = workloads.prometheus;
    expect([caFile, tokenFile].map(dirname)).toEqual(volumeMounts.map(({ mountPath }) => mountPath));
  });

  test('lets a cluster-wide install read Namespaces', () => {
    expect(grants(render()).filter((grant) => grant.includes('namespaces'))).toEqual([
      '* list namespaces. ',
      '* watch namespaces. ',
    ]);
  });

  test('turns the workloadKinds of docs/kinds.md into flags and rules', async () => {
    const [, input] = /```yaml\n([^]*?)```/.exec(readFileSync(join(root, 'docs/kinds.md'), 'utf8'));
    const own = parse(readFileSync(join(root, 'examples/kinds/worker-pool.yaml'), 'utf8'));
    const kinds = `workloadKinds=${JSON.stringify([...parse(input).workloadKinds, own])}`;
    const flags = ['--kube-version=1.34.0', '--set-json', kinds, ...setting(['enableCSIIntegration=true'])];
    const rendered = parseManifests(execFileSync(helm, ['template', chart, ...flags], { encoding: 'utf8' }));
    const { args } = rendered.find(({ kind }) => kind === 'Deployment').spec.template.spec.containers[0];
    const { workloads } = (await withDescribedKinds(operatorRunWith(args.slice(1)).settings)).settings;
    const resources = workloads.describedKinds.map(({ resource: { plural, group } }) => `${plural}.${group}`);
    expect([workloads.csi, resources.length]).toEqual([true, 4]);
    expect(grants(rendered)).toEqual(expect.arrayContaining(resources.map((resource) => `* patch ${resource} `)));
  });

  test('makes only Roles for a list of namespaces', () => {
    const roles = render('namespaces={a,b}').filter(({ kind }) => /Role/.test(kind));
    expect(new Set(roles.map(({ kind, metadata }) => `${kind} ${metadata.namespace}`))).toEqual(
      new Set(['a', 'b', 'knockon'].flatMap((name) => [`Role ${name}`, `RoleBinding ${name}`])),
    );
  });

  test('adds a budget, a ServiceMonitor and alerts on request', () => {
    const extras = ['PodDisruptionBudget', 'ServiceMonitor', 'PrometheusRule'];
    expect(render().filter(({ kind }) => extras.includes(kind))).toEqual([]);
    const rendered = render(
      'replicas=2',
      'serviceMonitor.enabled=true',
      'serviceMonitor.labels.release=prometheus',
      'prometheusRule.enabled=true',
    );
    const [budget, monitor, rule] = extras.map((extra) => rendered.find(({ kind }) => kind === extra));
    expect([budget.spec.maxUnavailable, monitor.metadata.labels.release]).toEqual([1, 'prometheus']);
    expect(rule.spec.groups[0].rules.map(({ alert }) => alert)).toEqual(
      expect.arrayContaining(['KnockonDependentsStale', 'KnockonHasNoLeader', 'KnockonPaused']),
    );
  });

  test('defines receivers that knockon takes, and adds the dashboard on request', () => {
    const rendered = render(
      'receivers[0].name=ops,receivers[0].type=slack,receivers[0].default=true',
      'env[0].name=A,env[0].value=b',
      'grafanaDashboard.enabled=true',
    );
    const { env } = rendered.find(({ kind }) => kind === 'Deployment').spec.template.spec.containers[0];
    const variables = Object.fromEntries(env.map(({ name, value }) => [name, value]));
    expect([variables.A, receiversFrom(variables)]).toMatchObject([
      'b',
      [{ name: 'ops', type: 'slack', default: true }],
    ]);
    const { data } = rendered.find(({ metadata }) => metadata.labels?.grafana_dashboard === '1');
    expect(data['knockon.json'].trim()).toBe(readFileSync(join(chart, 'dashboard.json'), 'utf8').trim());
  });

  test('lets nobody else get the Lease if leaseReaders is empty', () => {
    const template = (...args) =>
      execFileSync(helm, ['template', chart, '--kube-version=1.34.0', ...setting([]), ...args], { encoding: 'utf8' });
    expect(template()).toContain('lease-readers');
    expect(template('--set-json', 'leaseReaders=[]')).not.toContain('lease-readers');
    expect(template('--set', 'leaseReaders=null')).not.toContain('lease-readers');
  });

  test('passes its values as flags that knockon takes', () => {
    const { args } = render(
      'quietPeriod=5s',
      'compat={none}',
      'maxConcurrentRollouts=3',
      'allowCrossNamespace=true',
      'dryRun=true',
      'namespaceSelector=team in (a)',
      'extraArgs={--auto-reload-all}',
    ).find(({ kind }) => kind === 'Deployment').spec.template.spec.containers[0];
    expect(operatorRunWith(args.slice(1)).settings).toMatchObject({
      quietPeriod: 5000,
      dryRun: true,
      workloads: {
        peers: [],
        maxConcurrentRollouts: 3,
        allowCrossNamespace: true,
        autoReloadAll: true,
        namespaceSelector: { matchExpressions: [{ key: 'team' }] },
      },
    });
  });

  test.for([
    ['image.repository=', /set image.repository/],
    ['controllers={everything}', /controllers/],
    ['workloadKinds={kruize}', /workloadKinds/],
    ['quietPerod=2s', /quietPerod/],
    ['controllers={providers}', /needs providerNamespaces/],
  ])('refuses %s', ([value, message]) => {
    expect(() => render(value)).toThrow(message);
  });

  describe('on a real API server', async () => {
    if (!helm) return;
    const cluster = await startCluster();
    afterAll(() => cluster.stop());

    test('installs and upgrades the CRDs that "knockon crds" prints, and leaves them when it is uninstalled', async () => {
      const install = (controllers) =>
        cluster.run(helm, [
          'upgrade',
          '--install',
          'knockon',
          chart,
          '-n',
          'knockon',
          '--create-namespace',
          ...setting([`controllers={${controllers}}`, 'providerNamespaces={default}']),
        ]);
      const installed = async () =>
        (await cluster.kubectl('get', 'crds', '-o', 'name'))
          .trim()
          .split('\n')
          .map((name) => name.split('/')[1])
          .sort();
      await install('oauth2-proxy');
      expect(await installed()).toEqual(['oauth2proxies.knockon.dev']);
      const mayAnyone = (...request) =>
        cluster.kubectl('auth', 'can-i', ...request, '-n', 'knockon', '--as=anyone').then(
          () => true,
          () => false,
        );
      await expect.poll(() => mayAnyone('get', 'leases/knockon')).toBe(true);
      expect([await mayAnyone('list', 'leases'), await mayAnyone('get', 'secrets/knockon-key')]).toEqual([
        false,
        false,
      ]);
      await install(CONTROLLER_NAMES);
      await cluster.run(helm, ['uninstall', 'knockon', '-n', 'knockon']);
      const printed = parseManifests((await knockonCommand(undefined, ['crds'])).stdout);
      expect(await installed()).toEqual(printed.map(({ metadata }) => metadata.name).sort());
      await expect(install(CONTROLLER_NAMES)).resolves.toContain('deployed');
    });
  });
});

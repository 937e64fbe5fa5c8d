import { describe, expect, it } from 'vitest';
import { render } from '../../bundles/render.ts';
import { customise } from './components.ts';
import { providerOf } from './provider.ts';
import { coreKind } from './schema.ts';

function deployment(name: string) {
  const manager = {
    name: 'manager',
    args: ['--leader-elect', '--v', '3', '--feature-gates=B=true,C=true'],
    env: [
      { name: 'KEPT', value: '1' },
      { name: 'SET', value: 'old' },
    ],
    livenessProbe: { httpGet: { path: '/healthz' } },
  };
  const spec = { replicas: 1, template: { spec: { containers: [{ name: 'proxy' }, manager] } } };
  return {
    manifest: { apiVersion: 'apps/v1', kind: 'Deployment', metadata: { name }, spec },
    resource: { namespaced: true },
  };
}

function customised(spec: object, names = ['only']) {
  const object = { metadata: { name: 'cluster-api', namespace: 'capi' }, spec };
  return customise(providerOf(coreKind, object, coreKind.parseSpec(object).spec), names.map(deployment));
}

const managerOf = (spec: object) => customised(spec)[0].spec.template.spec.containers[1];
const replicasOf = (spec: object, names: string[]) => customised(spec, names).map((each) => each.spec.replicas);

describe('overrides', () => {
  it('replace the fields of the pod and of a container', () => {
    const pod = {
      nodeSelector: { a: 'b' },
      tolerations: [],
      affinity: {},
      serviceAccountName: 's',
      imagePullSecrets: [{ name: 'p' }],
    };
    const container = { name: 'manager', command: ['/run'], resources: { limits: { cpu: 1 } } };
    const containers = [
      { ...container, imageUrl: 'image', env: [{ name: 'SET', value: 'new' }], args: { '--new': '' } },
    ];
    const [{ spec }] = customised({ deployment: { replicas: 0, ...pod, containers } });
    expect(spec).toMatchObject({ replicas: 0, template: { spec: pod } });
    expect(spec.template.spec.containers[1]).toMatchObject({
      ...container,
      image: 'image',
      env: [{ name: 'KEPT' }, { name: 'SET', value: 'new' }],
      args: ['--leader-elect', '--v', '3', '--feature-gates=B=true,C=true', '--new='],
    });
  });

  it("turn each of the manager's fields into its flag, once", () => {
    const durations = { leaseDuration: '1m', renewDeadline: '40s', retryPeriod: '5s' };
    const { args, livenessProbe } = managerOf({
      deployment: { containers: [{ name: 'manager', args: { '--sync-period': 'loses' } }] },
      manager: {
        maxConcurrentReconciles: 5,
        cacheNamespace: 'n',
        syncPeriod: '10m',
        profilerAddress: ':1',
        verbosity: 0,
        controller: { groupKindConcurrency: { MachineSet: 7 } },
        health: { healthProbeBindAddress: ':2', livenessEndpointName: 'live' },
        metrics: { bindAddress: ':3', diagnosticsAddress: ':4', insecureDiagnostics: true },
        webhook: { host: 'h', port: 5, certDir: '/c' },
        leaderElection: {
          leaderElect: true,
          ...durations,
          resourceNamespace: 'a',
          resourceName: 'b',
          resourceLock: 'leases',
        },
        featureGates: { C: false, A: true },
        additionalArgs: { '--more': 'yes' },
      },
    });
    const expected = `--leader-elect=true --v=0 --feature-gates=A=true,B=true,C=false --sync-period=600s
      --machineset-concurrency=7 --max-concurrent-reconciles=5 --namespace=n --health-addr=:2 --leader-election-id=a/b
      --leader-elect-lease-duration=60s --leader-elect-renew-deadline=40s --leader-elect-retry-period=5s
      --metrics-bind-addr=:3 --diagnostics-address=:4 --insecure-diagnostics=true --webhook-host=h --webhook-port=5
      --webhook-cert-dir=/c --profiler-address=:1 --more=yes`;
    expect(args).toEqual(expected.split(/\s+/));
    expect(livenessProbe.httpGet.path).toBe('/live');
  });

  it('change nothing for values that are the default', () => {
    const manager = { verbosity: 1, metrics: { insecureDiagnostics: false }, featureGates: {}, cacheNamespace: '' };
    expect(managerOf({ manager })).toEqual(managerOf({}));
  });

  it('keep a fraction of a second', () => {
    const leaderElection = { leaderElect: true, retryPeriod: '200ms' };
    expect(managerOf({ manager: { leaderElection } }).args).toContain('--leader-elect-retry-period=0.2s');
  });

  it('reach, of several Deployments, the manager and those named', () => {
    const spec = { deployment: { replicas: 2 }, additionalDeployments: { aso: { deployment: { replicas: 3 } } } };
    expect(replicasOf(spec, ['capz-controller-manager', 'aso', 'other'])).toEqual([2, 3, 1]);
  });

  it.each([
    ['spec.manager.additionalArgs', { manager: { additionalArgs: { '--feature-gates': 'A=true' } } }],
    ['spec.manager.health.readinessEndpointName', { manager: { health: { readinessEndpointName: 'r' } } }],
    ['spec.additionalDeployments.absent', { additionalDeployments: { absent: {} } }],
    ['spec.manifestPatches[0]', { manifestPatches: ['spec: {}'] }],
    ['spec.patches[0]', { patches: [{ patch: '{}', target: { labelSelector: 'a b c' } }] }],
  ])('are refused for %s', (field, spec) => {
    expect(() => customised(spec)).toThrow(`${field}: `);
  });

  it('are refused if they would reach no Deployment', () => {
    expect(() => customised({ manager: { verbosity: 2 } }, ['a', 'b'])).toThrow(/use spec.additionalDeployments/);
  });
});

describe('patches', () => {
  it('of the older form match by kind, and by name and apiVersion if they have them', () => {
    const manifestPatches = [
      'kind: Deployment\nspec: { replicas: 2 }',
      'apiVersion: apps/v1\nkind: Deployment\nmetadata: { name: b }\nspec: { replicas: 3 }',
      'apiVersion: other/v1\nkind: Deployment\nspec: { replicas: 4 }',
    ];
    expect(replicasOf({ manifestPatches }, ['a', 'b'])).toEqual([2, 3]);
  });

  it('are read as Kubernetes reads YAML', () => {
    const patch = 'spec: { mode: 0400, paused: yes, quoted: "no", date: 2024-01-02, time: 1:30 }';
    const [{ spec }] = customised({ patches: [{ patch }] });
    expect(spec).toMatchObject({ mode: 0o400, paused: true, quoted: 'no', date: '2024-01-02', time: '1:30' });
  });

  it('change only the use of a YAML anchor that they name', () => {
    const text = '{ apiVersion: v1, kind: A, metadata: { name: a }, selector: &same { a: b }, template: *same }';
    const shipped = render(text, new Map()).map((manifest) => ({ manifest, resource: { namespaced: true } }));
    const spec = { patches: [{ patch: '[{ op: add, path: /template/c, value: d }]' }] };
    const [{ selector, template }] = customise(providerOf(coreKind, { metadata: { name: 'a' } }, spec), shipped);
    expect([selector, template]).toEqual([{ a: 'b' }, { a: 'b', c: 'd' }]);
  });

  it('select by label among objects whose labels were set to null', () => {
    const patches = [
      { patch: '[{ op: replace, path: /metadata/labels, value: null }]' },
      { patch: 'spec: { replicas: 2 }', target: { labelSelector: '!a' } },
    ];
    expect(replicasOf({ patches }, ['a'])).toEqual([2]);
  });

  it('may not grow an object without limit', () => {
    const doublings = Array.from({ length: 16 }, (_, n) => ({ op: 'copy', from: '/spec', path: `/spec/${n}` }));
    expect(() => customised({ patches: [{ patch: JSON.stringify(doublings) }] })).toThrow(/larger than 3 MiB/);
  });

  it('see the objects moved, labelled and overridden', () => {
    const target = { namespace: 'capi', labelSelector: 'cluster.x-k8s.io/provider=cluster-api' };
    const patch = '[{ op: test, path: /spec/replicas, value: 2 }, { op: replace, path: /spec/replicas, value: 5 }]';
    expect(replicasOf({ deployment: { replicas: 2 }, patches: [{ patch, target }] }, ['a'])).toEqual([5]);
  });
});

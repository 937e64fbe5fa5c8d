import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { substitute } from '../../../src/bundles/substitute.ts';
import { parseManifests } from '../../../src/kube/manifests.ts';
import { deployments, secrets } from '../../../src/kube/resources.ts';
import { startCluster } from '../../support/cluster.ts';
import { startOperator } from '../../support/operator.ts';
import { sharedData } from '../../support/programs.ts';
import { until } from '../../support/wait.ts';
import { conditionOf, provider, resourceOf, rollOut } from './small-provider.ts';

const folder = sharedData('providers');
const read = (name: string) => parseManifests(readFileSync(join(folder, `${name}.yaml`), 'utf8'));

const SUMS_OF_CLUSTERCTL = {
  'core-cluster-api-v1.11.0': '048558a2103f99304cf8c81be82d6f042e4fde3f01105400ff1c9a3b6fddc056',
  'bootstrap-kubeadm-v1.11.0': '93ec76bf382cde1712060c484c95dd003412dc5ecf7d0b6a9707b691ebba6656',
  'bootstrap-kubeadm-v1.12.0': '56a267b113893a889ca6299b9fb10bd18cbcbb43ef8c24f8314423887389fca7',
};
const core = { kind: 'CoreProvider', name: 'cluster-api', namespace: 'capi-system' };
const bootstrap = { kind: 'BootstrapProvider', name: 'kubeadm', namespace: 'capi-kubeadm-bootstrap-system' };

describe.skipIf(!folder)('real releases of Cluster API', () => {
  let cluster, operator;
  const get = (which) => cluster.client.get(resourceOf(which.kind), which);
  const reaches = (which, reason: string) =>
    until(async () => {
      const object = await get(which);
      return conditionOf(object)?.reason === reason && object;
    });
  const becomesReady = (which) =>
    until(async () => {
      await rollOut(cluster, which.namespace);
      const object = await get(which);
      return conditionOf(object)?.status === 'True' && object;
    });
  const declare = ({ kind, name, namespace }, version: string) => {
    const fetchConfig = { selector: { matchLabels: { 'provider.cluster.x-k8s.io/name': name } } };
    const configSecret = { name: 'variables', namespace: core.namespace };
    return cluster.apply(provider(kind, name, { version, fetchConfig, configSecret }), namespace);
  };
  const setMachinePool = (value: string) =>
    cluster.apply(
      { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'variables' }, stringData: { EXP_MACHINE_POOL: value } },
      core.namespace,
    );
  const managerOf = async ({ namespace }) =>
    (await cluster.client.list(deployments, { namespace }))[0].spec.template.spec.containers[0];

  beforeAll(async () => {
    cluster = await startCluster();
    operator = await startOperator(cluster, {
      controllers: ['providers'],
      providerNamespaces: [core.namespace, bootstrap.namespace],
    });
  });
  afterAll(() => cluster?.stop());

  it.each(Object.entries(SUMS_OF_CLUSTERCTL))('substitutes %s exactly as clusterctl does', async (name, sum) => {
    const [configMap] = await cluster.apply(read(name));
    expect(createHash('sha256').update(substitute(configMap.data.components, new Map())).digest('hex')).toBe(sum);
  });

  it('makes bootstrap wait for core, and core for cert-manager', async () => {
    await setMachinePool('true');
    await declare(bootstrap, 'v1.11.0');
    expect((await reaches(bootstrap, 'WaitingForCoreProviderReady')).status.observedGeneration).toBe(-1);
    await declare(core, 'v1.11.0');
    const { status } = await reaches(core, 'CertManagerMissing');
    expect(status.inventory).toBeUndefined();
  });

  it('installs the 25 objects of core, of which its Namespace is there already, and then bootstrap', async () => {
    await cluster.apply(read('cert-manager.crds'));
    const { status } = await reaches(core, 'WaitingForComponents');
    expect(status).toMatchObject({ installedVersion: 'v1.11.0', contract: 'v1beta2', observedGeneration: 1 });
    expect(status.inventory.filter(({ uid }) => uid)).toHaveLength(24);
    expect(conditionOf(await get(bootstrap)).reason).toBe('WaitingForCoreProviderReady');

    await becomesReady(core);
    expect((await becomesReady(bootstrap)).status.inventory).toHaveLength(13);
  });

  it('upgrades bootstrap, once its old pods have stopped', async () => {
    await declare(bootstrap, 'v1.12.0');
    await reaches(bootstrap, 'StoppingOldVersion');
    expect((await managerOf(bootstrap)).image).toMatch(/:v1\.11\.0$/);
    const upgraded = await becomesReady(bootstrap);
    expect(upgraded.status.installedVersion).toBe('v1.12.0');
    expect(conditionOf(upgraded, 'ProviderUpgraded').status).toBe('True');
    expect((await managerOf(bootstrap)).image).toMatch(/:v1\.12\.0$/);
  });

  it('changes only the Deployments when a variable changes', async () => {
    await operator.idle();
    const from = operator.writes.length;
    await setMachinePool('false');
    for (const which of [core, bootstrap]) {
      await until(async () => (await managerOf(which)).args.join().includes('MachinePool=false'));
      await becomesReady(which);
    }
    await operator.idle();
    const written = operator.writes.slice(from).filter(({ path }) => !/\/(status|events)$/.test(path));
    expect(written.map(({ path }) => path).sort()).toEqual([
      `/apis/apps/v1/namespaces/${bootstrap.namespace}/deployments/capi-kubeadm-bootstrap-controller-manager`,
      `/apis/apps/v1/namespaces/${core.namespace}/deployments/capi-controller-manager`,
    ]);
  });

  it('writes nothing after a restart', async () => {
    const from = operator.writes.length;
    await operator.restart();
    await until(async () => (await operator.metric('knockon_dependents', { state: 'Current' })) === 2);
    await operator.idle();
    expect(operator.writes.slice(from)).toEqual([]);
  });

  it('keeps core while bootstrap needs it, and in the end leaves only CRDs and namespaces', async () => {
    const installed = [...(await get(core)).status.inventory, ...(await get(bootstrap)).status.inventory];
    await cluster.client.delete(secrets, { namespace: core.namespace, name: 'variables' });
    await cluster.client.delete(resourceOf(core.kind), core);
    expect(conditionOf(await reaches(core, 'CoreProviderInUse')).message).toContain('BootstrapProvider');
    expect(await managerOf(core)).toBeDefined();

    await cluster.client.delete(resourceOf(bootstrap.kind), bootstrap);
    await until(async () => !(await get(core)) && !(await get(bootstrap)));
    const kinds = [...new Set(installed.map(({ kind }) => kind))].join();
    const left = await cluster.kubectl('get', kinds, '-A', '-l', 'cluster.x-k8s.io/provider', '-o', 'name');
    expect(
      left
        .trim()
        .split('\n')
        .map((name) => name.split('.')[0]),
    ).toEqual(Array(14).fill('customresourcedefinition'));
    await cluster.kubectl('get', 'namespace', core.namespace, bootstrap.namespace);
  });
});

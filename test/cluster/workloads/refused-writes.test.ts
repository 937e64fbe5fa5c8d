// Writes that are refused, altered or undone, and records that belong to another object or installation.
import { afterAll, describe, test } from 'vitest';
import { FINGERPRINT, RECORD } from '../../../src/delivery/record.ts';
import { deployments, secrets } from '../../../src/kube/resources.ts';
import { Kubelet } from '../../stand-ins/kubelet.ts';
import { deny, mutate } from '../../support/admission.ts';
import { startCluster } from '../../support/cluster.ts';
import { knockonCommand } from '../../support/command.ts';
import { startOperator } from '../../support/operator.ts';
import { holding, nextSecond, openPlayground, reaches, standInApp } from '../../support/stand-in-app.ts';
import { until } from '../../support/wait.ts';
import { configMap, secret } from '../../support/workloads.ts';

const cluster = await startCluster({ controllerManager: true });
const kubelet = new Kubelet(cluster);
afterAll(() => cluster.stop());

async function open(options?) {
  const opened = await openPlayground(cluster, kubelet, options);
  await opened.start(configMap('web', { value: 'old' }), standInApp('web', 'restart'));
  /** Waits until the command and the metric both say so, and returns the message. */
  const isBlocked = async (reason) => {
    await until(async () => (await opened.operator.metric('knockon_dependents', { state: 'Blocked', reason })) === 1);
    await opened.play.event('web', reason);
    const status = await until(async () => {
      const found = await opened.statusOf('deploy/web');
      return found.state === 'Blocked' && found.reason === reason && found;
    });
    return status.message;
  };
  return { ...opened, isBlocked };
}

const wipe = (play) => play.patch('web', { metadata: { annotations: { [RECORD]: null } } });

describe.concurrent('a write', () => {
  test.for([
    ['of the template', 'object.spec.template != oldObject.spec.template'],
    ['of any kind', 'true'],
  ])('%s that a policy denies is Blocked, and is made when the policy has gone', async ([, denied], { expect }) => {
    const { play, isBlocked } = await open();
    const allow = await deny(play, 'web', denied);
    await play.setKeys('web', { value: 'new' });
    expect(await isBlocked('RequestRefused')).toContain('there is a change freeze');
    await allow();
    await holding(play, 'web', 'new');
    await reaches(play, 'web', 'Current');
    expect(play.restarts('web')).toBe(1);
  });

  test('whose fingerprint a webhook drops is Blocked, and is made when the webhook has gone', async ({ expect }) => {
    const { play, isBlocked } = await open();
    const remove = await mutate(play, 'web', ({ spec }) =>
      spec.template.metadata.annotations?.[FINGERPRINT]
        ? [{ op: 'remove', path: '/spec/template/metadata/annotations' }]
        : [],
    );
    await play.setKeys('web', { value: 'new' });
    expect(await isBlocked('WriteAltered')).toContain(FINGERPRINT);
    await remove();
    await holding(play, 'web', 'new');
    await reaches(play, 'web', 'Current');
  });

  test('that is refused does not use up the restores of a wiped record', async () => {
    const { play, operator } = await open();
    const allow = await deny(play, 'web', 'true');
    await wipe(play);
    await until(() => operator.writes.filter(({ status }) => status === 422 || status === 403).length > 3);
    await allow();
    await until(() => play.record('web'));
    await operator.stop();
    await play.setKeys('web', { value: 'new' });
    await operator.start();
    await holding(play, 'web', 'new');
  });

  test('that an owner keeps wiping is Blocked, and changes are still delivered', async () => {
    const { play, isBlocked } = await open();
    const wipeIfRestored = async () => {
      const { metadata } = await cluster.client.get(deployments, play.get('web').metadata);
      if (metadata.annotations[RECORD]) await wipe(play);
    };
    // A record that has something new to say is written in any case, so the number of wipes that it takes may vary.
    let isWiping = true;
    const owner = until(() => wipeIfRestored().then(() => !isWiping));
    await Promise.all([owner, isBlocked('RecordWiped').finally(() => (isWiping = false))]);
    await play.setKeys('web', { value: 'new' });
    await holding(play, 'web', 'new');
  });
});

describe.concurrent('a record', () => {
  test('that is restored from a backup taken in mid-rollout finishes, and frees its place', async ({ expect }) => {
    const { play, start } = await open({ args: ['--max-concurrent-rollouts=1'] });
    await start(configMap('next', { value: 'old' }), standInApp('next', 'restart'));
    const { uid } = play.get('web').metadata;
    let isFrozen = true;
    kubelet.holdsBack = ({ metadata }) => isFrozen && metadata.namespace === play.namespace;
    await play.setKeys('web', { value: 'new' });
    await reaches(play, 'web', 'UnderWay');
    const { apiVersion, kind, metadata, spec } = await cluster.client.get(deployments, play.get('web').metadata);
    await cluster.client.delete(deployments, metadata);
    await cluster.client.create(deployments, {
      apiVersion,
      kind,
      metadata: { name: 'web', namespace: play.namespace, annotations: metadata.annotations },
      spec,
    });
    isFrozen = false;
    await until(() => play.record('web').uid !== uid);
    await reaches(play, 'web', 'Current');
    await play.setKeys('next', { value: 'new' });
    await holding(play, 'next', 'new');
    expect(play.rollouts('web')).toBe(0);
  });

  test('is left to the first of two installations, until it is handed over as the message says', async ({ expect }) => {
    const { play, operator: first, statusOf } = await open();
    const second = await startOperator(cluster, { namespaces: [play.namespace], args: ['--quiet-period=100ms'] });
    await until(async () => (await statusOf('deploy/web')).warnings?.[0].includes(second.namespace));
    const flags = ['-n', play.namespace, '--operator-namespace', second.namespace];
    expect((await knockonCommand(cluster, ['status', ...flags])).stdout).toMatch(/Blocked +InstallationsOverlap/);

    await play.setKeys('web', { value: 'new' });
    await holding(play, 'web', 'new');
    await reaches(play, 'web', 'Current');
    const toWorkload = second.writes.filter(({ path, status }) => path.includes('deployments') && status === 200);
    expect([play.restarts('web'), toWorkload.length]).toEqual([1, 1]);

    await first.stop();
    await wipe(play);
    await until(() => play.record('web')?.operator === second.namespace);
    await play.setKeys('web', { value: 'newer' });
    await holding(play, 'web', 'newer');
    expect([play.restarts('web'), play.get('web').metadata.annotations['knockon.dev/contested-by']]).toEqual([
      2,
      undefined,
    ]);
  });
});

describe.concurrent('opting in', () => {
  const unmanaged = (rest = {}) => ({ ...standInApp('web', 'restart', rest), metadata: { name: 'web' } });
  const optIn = (play) => play.patch('web', { metadata: { annotations: { 'knockon.dev/on-change': 'restart' } } });

  test('keeps the doubt about a pod that is older than its config, until that pod goes', async ({ expect }) => {
    const { play, statusOf, kubectl } = await openPlayground(cluster, kubelet);
    await play.apply(configMap('web', { value: 'old' }), unmanaged());
    await until(() => play.get('web')?.status.readyReplicas === 1);
    await nextSecond();
    await play.setKeys('web', { value: 'new' });
    await optIn(play);
    await until(() => play.record('web')?.rolledOut);
    expect(await statusOf('deploy/web')).toMatchObject({
      state: 'Current',
      message: expect.stringContaining('1 pod is older than a write to configmap/web'),
    });
    await kubectl('delete', 'pods', '--all');
    await holding(play, 'web', 'new');
    expect([(await statusOf('deploy/web')).message, play.rollouts('web')]).toEqual([undefined, 0]);
    expect((await play.events('web')).filter(({ type }) => type === 'Warning')).toEqual([]);
  });

  test('shows in "who" a Secret that only its pods name', async ({ expect }) => {
    const { play, knockon } = await openPlayground(cluster, kubelet);
    const inject = ({ spec }) =>
      spec.containers
        ? [{ op: 'add', path: '/spec/containers/0/envFrom', value: [{ secretRef: { name: 'mesh' } }] }]
        : [];
    const rules = [
      { apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['pods'] },
      { apiGroups: ['apps'], apiVersions: ['v1'], operations: ['UPDATE'], resources: ['deployments'] },
    ];
    await play.adopt(
      configMap('web', { value: 'old' }),
      secret('mesh', { value: 's1' }),
      standInApp('web', 'restart', { spec: { replicas: 0 } }),
    );
    await mutate(play, 'web', inject, { rules });
    await play.patch('web', { spec: { replicas: 1 } });
    await until(() => play.hasRecorded('web', 'secret/mesh'));
    expect((await knockon('who', 'secret/mesh')).stdout).toMatch(/deployment\/web .*injected envFrom/);
    await nextSecond();
    await play.setSecret('mesh', { value: 's2' });
    await holding(play, 'web', 's2 old');
  });
});

describe.concurrent('the key', () => {
  const keyOf = ({ namespace }) => ({ namespace, name: 'knockon-key' });

  test('is put back when it is deleted, so a change during the next restart is delivered', async ({ expect }) => {
    const { play, operator } = await open();
    const { data } = await cluster.client.get(secrets, keyOf(operator));
    await cluster.client.delete(secrets, keyOf(operator));
    expect((await until(() => cluster.client.get(secrets, keyOf(operator)))).data).toEqual(data);
    await operator.stop();
    await play.setKeys('web', { value: 'new' });
    await operator.start();
    await holding(play, 'web', 'new');
  });

  test('that is replaced ends the process, and the next one restarts nothing', async ({ expect }) => {
    const { play, operator } = await open();
    const { key } = play.record('web');
    await cluster.client.patch(secrets, keyOf(operator), { data: { key: Buffer.alloc(32, 7).toString('base64') } });
    await until(() => !operator.running);
    expect(operator.log).toContain('holds another key now');
    await operator.start();
    await until(() => play.record('web').key !== key);
    await play.settle();
    expect(play.restarts('web')).toBe(0);
  });
});

test.concurrent('a mistyped opt-in gets a Warning, and status and why show it', async ({ expect }) => {
  const { play, knockon } = await open();
  const typo = standInApp('typo', 'restart', { source: 'web' });
  await play.apply({ ...typo, metadata: { name: 'typo', annotations: { 'knockon.dev/onchange': 'restart' } } });
  const advice = 'Did you mean knockon.dev/on-change?';
  expect((await play.event('typo', 'AnnotationSkipped')).note).toContain(advice);
  expect((await knockon('status')).stderr).toContain(advice);
  expect((await knockon('why', 'deploy/typo')).stdout).toContain(advice);
});

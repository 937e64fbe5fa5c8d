import { once } from 'node:events';
import { connect } from 'node:tls';
import { afterAll, describe, test } from 'vitest';
import { jobs, namespaces, pods } from '../../src/kube/resources.ts';
import { knockonCommand } from '../support/command.ts';
import { loadKnockonImage } from '../support/knockon-image.ts';
import { connectToNode } from '../support/node.ts';
import { copyReadBy } from '../support/pinning.ts';
import { startPrometheus } from '../support/prometheus.ts';
import { app, ask, helm, installChart, loadAppImage, loadNginxImage, serving } from '../support/real-pods.ts';
import { podsOf, reaches, reasonOf } from '../support/stand-in-app.ts';
import { until } from '../support/wait.ts';
import { configMap, Playground, secret } from '../support/workloads.ts';
import { issue } from '../support/x509.ts';

/** The node's own address, which its pods can reach. */
const NODE = '10.244.0.1';

const cluster = connectToNode();
loadKnockonImage();
loadAppImage();
await loadNginxImage();
const { ca, scrape } = await startPrometheus(cluster, NODE, [
  { alert: 'HighErrorRate', expr: 'sum by (namespace) (rate(failed_orders_total[15s])) > 0', for: '2s' },
]);
await cluster.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'knockon' } });
// Prometheus itself ignores the token, but knockon asks nothing unless it can read it.
await cluster.apply(secret('prometheus', { 'ca.crt': ca, token: 'any' }), 'knockon');
await installChart(
  cluster,
  'knockon',
  'onFailure=rollback',
  'allowSignals=true',
  `prometheus.url=https://${NODE}:9090`,
  'prometheus.caSecret=prometheus,prometheus.tokenSecret=prometheus',
  'extraArgs={--kubelet-refresh-period=6s}',
);
afterAll(async () => {
  await helm(cluster, 'uninstall', 'knockon', '-n', 'knockon', '--wait');
  await cluster.stop();
});

async function open({ onTestFinished }) {
  const play = await Playground.open(cluster);
  onTestFinished(() => cluster.client.delete(namespaces, { name: play.namespace }));
  return play;
}

const settings = (all) => Object.fromEntries(Object.entries(all).map(([key, value]) => [`knockon.dev/${key}`, value]));

/** What a workload has on a default install: no pinning and no rollback. */
const DEFAULTS = settings({ 'on-change': 'restart', 'on-failure': 'hold' });

/** Starts in a moment, unlike Node. It runs `first`, and then serves the value that it started with. */
function smallApp(name, first, { flags = '-p 8080', container = {}, ...parts } = {}) {
  const script = `value=$(cat /config/value); ${first}
    echo "{\\"value\\":\\"$value\\"}" >/tmp/index.html; exec httpd -f -h /tmp ${flags}`;
  return app(name, 'restart', {
    annotations: DEFAULTS,
    ...parts,
    container: { image: 'local/busybox:1', command: ['sh', '-c', script], ...container },
  });
}

/** When all these tests start at once, the webhook may run out of time, and then it lets a pod in unpinned. */
function servingPinned(play, name, value, count) {
  return until(async () => {
    const served = await serving(play, name, value, count);
    const unpinned = (await podsOf(play, name)).filter((pod) => !copyReadBy(pod));
    for (const { metadata } of unpinned) await cluster.client.delete(pods, metadata);
    return unpinned.length === 0 && served;
  });
}

const identities = (all) => all.map(({ uid, restarts }) => [uid, restarts]).sort();

describe.concurrent('stages', { timeout: 400_000 }, () => {
  test('of six workloads, a bad value reaches one and costs no ready pod, and a good one reaches all', async (context) => {
    const play = await open(context);
    // By name alone, those that would lose pods would go first.
    const shapes = {
      admin: { spec: { replicas: 2, strategy: { type: 'Recreate' } } },
      agent: { kind: 'DaemonSet' },
      cache: { kind: 'StatefulSet' },
      shop: { spec: { replicas: 2 } },
      web: {},
      worker: {},
    };
    const names = Object.keys(shapes);
    const allServe = (value) =>
      Promise.all(names.map((name) => serving(play, name, value, shapes[name].spec?.replicas)));
    const each = (read) => Object.fromEntries(names.map((name) => [name, read(name)]));
    await play.adopt(
      configMap('shared', { value: 'old' }),
      ...names.map((name) => smallApp(name, '[ "$value" != crash ] || exit 3;', { source: 'shared', ...shapes[name] })),
    );
    const before = (await allServe('old')).flat();
    const readyPods = () => names.map((name) => play.get(name).status).map((it) => it.readyReplicas ?? it.numberReady);
    await context.expect.poll(readyPods).toEqual([2, 1, 1, 2, 1, 1]);

    await play.setKeys('shared', { value: 'crash' });
    await reaches(play, 'shop', 'RolloutFailed');
    await context.expect
      .poll(() => each((name) => reasonOf(play, name)))
      .toEqual({ ...each(() => 'OtherRolloutFailed'), shop: 'RolloutFailed' });
    context.expect(play.condition('admin').message).toMatch(/deployment\/shop failed.*not pinned/);
    context.expect(each((name) => play.rollouts(name))).toEqual({ ...each(() => 0), shop: 1 });
    const ready = (await Promise.all(names.map((name) => ask(play, name)))).flat().filter((pod) => pod.ready);
    context.expect(identities(ready)).toEqual(identities(before));

    await play.setKeys('shared', { value: 'new' });
    context.expect(await reaches(play, 'cache', 'Stage')).toContain('deployment/shop');
    await allServe('new');
    for (const name of names) await reaches(play, name, 'Current');
    context.expect(each((name) => play.rollouts(name))).toEqual({ ...each(() => 1), shop: 2 });
    // Each stage begins at least 10 s after the one before.
    const starts = names.map((name) => play.record(name).delivery.startedAt).sort((a, b) => a - b);
    context.expect(Math.min(starts[1] - starts[0], starts[5] - starts[1])).toBeGreaterThanOrEqual(9000);
  });

  test('a rotation reaches a server and its clients, which are not ready until it has the password too', async (context) => {
    const play = await open(context);
    const volumes = [{ name: 'config', secret: { secretName: 'db' } }];
    const logIn = (password) =>
      fetch(`http://${NODE}:8081/`, { headers: { authorization: `Basic ${btoa(`app:${password}`)}` } });
    // There is no cluster DNS here, so the server listens on the node's address.
    const server = smallApp('server', 'echo "/:app:$value" >/tmp/httpd.conf;', {
      flags: `-p ${NODE}:8081 -c /tmp/httpd.conf`,
      spec: { strategy: { type: 'Recreate' } },
      pod: { volumes, hostNetwork: true },
      container: { ports: [], readinessProbe: { tcpSocket: { port: 8081 }, periodSeconds: 1 } },
    });
    const clients = ['client-a', 'client-b'];
    const waitForLogIn = `until wget -q -O /dev/null "http://app:$value@${NODE}:8081/"; do sleep 1; done;`;
    await play.adopt(
      secret('db', { value: 'old' }),
      server,
      ...clients.map((name) => smallApp(name, waitForLogIn, { pod: { volumes } })),
    );
    for (const name of clients) await serving(play, name, 'old');

    await play.setSecret('db', { value: 'new' });
    const { code, stdout } = await knockonCommand(cluster, ['status', 'secret/db', '--wait', '-n', play.namespace]);
    context.expect([code, stdout]).toEqual([0, context.expect.stringContaining(': 3 delivered.')]);
    for (const name of clients) await serving(play, name, 'new');
    context.expect([(await logIn('old')).status, (await logIn('new')).status]).toEqual([401, 200]);
    for (const name of ['server', ...clients]) {
      await reaches(play, name, 'Current');
      context.expect([play.rollouts(name), play.record(name).delivery.stages]).toEqual([1, undefined]);
    }
  });
});

describe.concurrent('a check of real nginx', { timeout: 400_000 }, () => {
  const folders = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((name) => `${name}_temp_path /tmp;`);
  const config = (value, gzip = 'gzip') => ({
    'nginx.conf': `daemon off; pid /tmp/pid; error_log stderr notice; events {}
      http { access_log off; ${gzip} on; ${folders.join(' ')}
        server { listen 8080; listen 8443 ssl; ssl_certificate /tls/tls.crt; ssl_certificate_key /tls/tls.key;
          return 200 '{"value":"${value}"}'; } }`,
  });
  const keyPair = ({ cert, key }) => ({ 'tls.crt': cert, 'tls.key': key });

  async function startNginx(context, check, replicas = 1) {
    const play = await open(context);
    const mounts = { config: '/etc/nginx', tls: '/tls', tmp: '/tmp' };
    const nginx = app('nginx', 'signal:SIGHUP', {
      annotations: settings({ 'on-change': 'signal:SIGHUP', check }),
      spec: { replicas },
      container: {
        image: 'local/nginx:1',
        command: ['nginx'],
        volumeMounts: Object.entries(mounts).map(([name, mountPath]) => ({ name, mountPath })),
      },
    });
    nginx.spec.template.spec.volumes.push(
      { name: 'tls', secret: { secretName: 'tls' } },
      { name: 'tmp', emptyDir: {} },
    );
    await play.adopt(configMap('nginx', config('old')), secret('tls', keyPair(issue())), nginx);
    return { play, before: await servingPinned(play, 'nginx', 'old', replicas) };
  }

  async function certificateAt({ address }) {
    const socket = connect({ host: address, port: 8443, rejectUnauthorized: false });
    await once(socket, 'secureConnect');
    const { fingerprint256 } = socket.getPeerCertificate();
    socket.destroy();
    return fingerprint256;
  }

  const runCommandIn = (message) => cluster.kubectl(.../"kubectl ([^"]+)"/.exec(message)[1].split(' '));

  test('no pod is told of a typo, a replaced pod starts, and a renewed certificate still arrives', async (context) => {
    const { play, before } = await startNginx(context, 'nginx -t', 2);
    const logs = () => cluster.kubectl('logs', '-n', play.namespace, '-l', 'app=nginx', '--tail=-1');
    await play.setKeys('nginx', config('typo', 'gzipp'));
    const message = await reaches(play, 'nginx', 'CheckFailed');
    context.expect(play.status('nginx').state).toBe('Stale');
    context.expect(await runCommandIn(message)).toContain('unknown directive "gzipp"');
    context.expect(await logs()).not.toContain('SIGHUP');
    context.expect(identities(await serving(play, 'nginx', 'old', 2))).toEqual(identities(before));

    await cluster.client.delete(pods, (await podsOf(play, 'nginx'))[0].metadata);
    const replaced = await serving(play, 'nginx', 'old', 2);
    context.expect(identities(replaced)).not.toEqual(identities(before));

    const renewed = issue();
    await play.setSecret('tls', keyPair(renewed));
    await context.expect
      .poll(() => Promise.all(replaced.map(certificateAt)), { timeout: 150_000, interval: 500 })
      .toEqual([renewed.fingerprint, renewed.fingerprint]);
    await serving(play, 'nginx', 'old', 2);
    await reaches(play, 'nginx', 'CheckFailed');

    await play.setKeys('nginx', config('new'));
    context.expect(identities(await serving(play, 'nginx', 'new', 2))).toEqual(identities(replaced));
    await reaches(play, 'nginx', 'Current');
    context.expect(await logs()).toContain('SIGHUP');
    context.expect(await logs()).not.toContain('gzipp');
    // Only the Job that failed stays.
    await context.expect
      .poll(async () =>
        (await cluster.client.list(jobs, { namespace: play.namespace })).map(({ status }) => status.failed),
      )
      .toSatisfy((failed) => failed.length > 0 && failed.every(Boolean));
  });

  test('a check that cannot run blames no config, and the change goes on once it is put right', async (context) => {
    const { play } = await startNginx(context, 'ngnix -t');
    const setCheck = (check) => play.patch('nginx', { metadata: { annotations: settings({ check }) } });
    await play.setKeys('nginx', config('new'));
    const message = await reaches(play, 'nginx', 'CheckCannotRun');
    context
      .expect([play.status('nginx').state, message])
      .toEqual(['Blocked', context.expect.stringContaining('could not start')]);
    context.expect(await runCommandIn(message)).toMatch(/"ngnix": executable file not found/);

    await play.patch('nginx', { metadata: { annotations: settings({ 'check-container': 'ap' }) } });
    await context.expect.poll(() => play.condition('nginx').message).toContain('no container named ap');
    await play.patch('nginx', { metadata: { annotations: settings({ 'check-container': 'app' }) } });

    await setCheck('nginx -t -c /data/nginx.conf');
    await context.expect.poll(() => play.condition('nginx').message).toContain('fails without the change');
    context.expect(play.status('nginx')).toMatchObject({ state: 'Blocked', reason: 'CheckCannotRun' });
    context.expect(await runCommandIn(play.condition('nginx').message)).toContain('No such file');
    await serving(play, 'nginx', 'old');

    await setCheck('nginx -t');
    await serving(play, 'nginx', 'new');
    await reaches(play, 'nginx', 'Current');
  });
});

describe.concurrent('an alert of real Prometheus', { timeout: 400_000 }, () => {
  test('rolls back an app that stays ready and serves errors, and lets the fix through', async (context) => {
    const play = await open(context);
    const annotations = settings({ 'on-change': 'restart', 'fail-on-alerts': 'HighErrorRate' });
    await play.adopt(configMap('app', { value: 'old' }), app('app', 'restart', { annotations }));
    await servingPinned(play, 'app', 'old', 1);

    await play.setKeys('app', { value: 'errors' });
    const [{ address }] = await serving(play, 'app', 'errors');
    scrape(play.namespace, [`${address}:8080`]);
    const customers = setInterval(() => fetch(`http://${address}:8080/order`).catch(() => undefined), 500);
    const message = await reaches(play, 'app', 'RolledBack').finally(() => clearInterval(customers));
    context.expect(message).toContain('HighErrorRate');
    const [restored] = await serving(play, 'app', 'old');
    context.expect((await fetch(`http://${restored.address}:8080/order`)).status).toBe(200);

    await play.patch('app', { metadata: { annotations: settings({ soak: '5s', 'fail-on-alerts': 'HighErorRate' }) } });
    await play.setKeys('app', { value: 'new' });
    await serving(play, 'app', 'new');
    context.expect(await reaches(play, 'app', 'AlertsUnknown')).toContain('no alert named HighErorRate');
    await play.patch('app', { metadata: { annotations } });
    await reaches(play, 'app', 'Current');
    const { stdout } = await knockonCommand(cluster, ['history', 'deploy/app', '-n', play.namespace]);
    context.expect(stdout).toMatch(/RolledBack[^]*Delivered/);
  });
});

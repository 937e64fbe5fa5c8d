import { randomBytes } from 'node:crypto';
import { mkdtempSync, openSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { RECORD } from '../src/delivery/record.ts';
import { systemClock } from '../src/kube/clock.ts';
import { configMaps, deployments, namespaces, secrets } from '../src/kube/resources.ts';
import { listAndWatch } from '../src/kube/watch.ts';
import { kubeconfigFor } from '../src/local-cluster/control-plane.ts';
import { claimPort } from '../src/local-cluster/ports.ts';
import { hasEnded, spawnTied, stopProcess } from '../src/local-cluster/processes.ts';
import { KEY_SECRET } from '../src/sources/key.ts';
import { startCluster } from '../test/support/cluster.ts';
import { installOperator } from '../test/support/operator.ts';
import { knockon } from '../test/support/programs.ts';
import { until } from '../test/support/wait.ts';
import { configMap, secret, uses, workload } from '../test/support/workloads.ts';
import { playRollout } from './played-controllers.ts';
import { usageOf } from './usage.ts';

const NAMESPACES = 100;
const OPT_INS = {
  'knockon.dev/on-change': 'restart',
  'reloader.stakater.com/auto': 'true',
  'wave.pusher.com/update-on-config-change': 'true',
};
const AUDIT_POLICY = {
  apiVersion: 'audit.k8s.io/v1',
  kind: 'Policy',
  omitStages: ['RequestReceived'],
  rules: [{ level: 'Metadata', users: ['system:serviceaccount:knockon:knockon'] }, { level: 'None' }],
};

export const range = (count: number, from = 0) => Array.from({ length: count }, (_, index) => from + index);
export const nameOf = (index: number) => ({ namespace: `team-${index % NAMESPACES}`, name: `app-${index}` });

export async function inParallel<T>(items: T[], width: number, work: (item: T) => Promise<unknown>) {
  const queue = items.values();
  await Promise.all(
    range(width).map(async () => {
      for (const item of queue) await work(item);
    }),
  );
}

/** An API server and etcd, a driver that changes things and sees templates change, and the operator being measured. */
export async function startRig() {
  const folder = mkdtempSync(join(tmpdir(), 'knockon-bench-'));
  writeFileSync(join(folder, 'policy.json'), JSON.stringify(AUDIT_POLICY));
  const auditLog = join(folder, 'audit.log');
  const cluster = await startCluster({
    apiServerFlags: [
      `--audit-policy-file=${folder}/policy.json`,
      `--audit-log-path=${auditLog}`,
      '--audit-log-maxsize=4000',
    ],
  });
  const { client } = cluster;
  const stopping = new AbortController();
  const templates = new Map<string, string>();
  const waiting = new Map<string, () => void>();
  const records = new Map<string, string>();
  const podsByIndex = new Map<number, object>();
  let operator;
  let port;
  // Each read of the open file goes on where the last one ended.
  const audit = openSync(auditLog, 'r');
  const entries = [];
  let unread = '';

  const rig = {
    cluster,
    rollouts: 0,

    async addWorkloads(indexes: number[], podParts = (name) => uses.both(name)) {
      if (indexes[0] === 0)
        await cluster.apply(
          range(NAMESPACES).flatMap((index) => [
            { apiVersion: 'v1', kind: namespaces.kind, metadata: { name: `team-${index}` } },
            { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'default', namespace: `team-${index}` } },
          ]),
        );
      await inParallel(indexes, 8, async (index) => {
        const { name, namespace } = nameOf(index);
        const deployment = workload(name, { annotations: OPT_INS, ...podParts(name) });
        await client.create(
          configMaps,
          configMap(name, { value: '0', filler: randomBytes(1024).toString('hex') }, { namespace }),
        );
        await client.create(secrets, secret(name, { password: randomBytes(16).toString('hex') }, { namespace }));
        await client.create(
          deployments,
          { ...deployment, metadata: { ...deployment.metadata, namespace } },
          { metadataOnly: true },
        );
      });
    },

    addUnreferencedSecrets: (count: number, bytes: number) =>
      inParallel(range(count), 8, (index) => {
        const metadata = { namespace: nameOf(index).namespace, name: `unused-${index}` };
        return client.create(
          secrets,
          { apiVersion: 'v1', kind: 'Secret', metadata, data: { blob: randomBytes(bytes).toString('base64') } },
          { metadataOnly: true },
        );
      }),

    /** To the next operator, these are then workloads that it sees for the first time. */
    removeRecords: (indexes: number[]) =>
      inParallel(indexes, 8, (index) =>
        client.patch(
          deployments,
          nameOf(index),
          { metadata: { annotations: { [RECORD]: null } } },
          { metadataOnly: true },
        ),
      ),

    watchTemplates: () =>
      new Promise((listed) => {
        const see = ({ metadata: { name, annotations }, spec }) => {
          records.set(name, annotations[RECORD]);
          const template = JSON.stringify(spec.template);
          if (templates.has(name) && templates.get(name) !== template) {
            rig.rollouts++;
            waiting.get(name)?.();
          }
          templates.set(name, template);
        };
        void (async () => {
          for await (const event of listAndWatch(client, deployments, {
            clock: systemClock,
            signal: stopping.signal,
            connectionLife: 3_600_000,
            pageSize: 500,
          })) {
            if (event.type === 'page') event.objects.forEach(see);
            if (event.type === 'changed') see(event.object);
            if (event.type === 'listed') listed(undefined);
          }
        })();
      }),

    rolled: (index: number) => new Promise<void>((resolve) => waiting.set(nameOf(index).name, resolve)),

    /** Changes a workload's ConfigMap. `direct` also patches the template itself, which is the least that any operator must do. */
    async change(index: number, direct: boolean) {
      const value = randomBytes(8).toString('hex');
      await client.patch(configMaps, nameOf(index), { data: { value } });
      if (direct)
        await client.patch(deployments, nameOf(index), {
          spec: { template: { metadata: { annotations: { direct: value } } } },
        });
    },

    /** For each, the milliseconds from sending the source's patch to seeing the template change. */
    async timeSingles(indexes: number[], direct: boolean) {
      const times = [];
      for (const index of indexes) {
        const startedAt = performance.now();
        const seenAt = rig.rolled(index).then(() => performance.now());
        await rig.change(index, direct);
        times.push((await rig.inTime(seenAt)) - startedAt);
        await delay(50);
      }
      return times;
    },

    async timeBurst(indexes: number[], direct: boolean) {
      const startedAt = performance.now();
      const all = Promise.all(indexes.map(rig.rolled));
      await inParallel(indexes, 8, (index) => rig.change(index, direct));
      await rig.inTime(all);
      return performance.now() - startedAt;
    },

    async playRollout(index: number) {
      podsByIndex.set(index, await playRollout(client, nameOf(index), podsByIndex.get(index)));
    },

    /** Changes the sources of workloads that have had a `playRollout`, and follows each until knockon calls it Current. */
    deliverWhole: (indexes: number[]) =>
      inParallel(indexes, 8, async (index) => {
        const rolled = rig.rolled(index);
        await rig.change(index, false);
        await rig.inTime(rolled);
        await rig.playRollout(index);
        await until(() => JSON.parse(records.get(nameOf(index).name)).delivery.finishedAt);
      }),

    inTime: <T>(work: Promise<T>) =>
      Promise.race([
        work,
        delay(600_000, 0, { ref: false }).then(() =>
          Promise.reject(new Error('the operator delivered nothing for 10 minutes')),
        ),
      ]),

    /** knockon gets a pod's credentials and its own rules. Another operator gets a KUBECONFIG too, and every right. */
    async startOperator({ command = undefined, binary = knockon, args = [], nodeFlags = [] } = {}) {
      const everything = [{ scope: 'cluster', apiGroups: ['*'], resources: ['*'], verbs: ['*'] }];
      const installed = await installOperator(cluster, {
        namespace: 'knockon',
        args,
        rules: (declared) => (command ? everything : declared),
      });
      const { server } = cluster.access;
      const kubeconfig = join(folder, 'kubeconfig');
      writeFileSync(
        kubeconfig,
        kubeconfigFor(server, cluster.ca, readFileSync(join(installed.credentialsFolder, 'token'), 'utf8'), 'knockon'),
      );
      const pod = {
        KUBERNETES_SERVICE_HOST: server.hostname,
        KUBERNETES_SERVICE_PORT: server.port,
        KNOCKON_SERVICE_ACCOUNT_DIR: installed.credentialsFolder,
      };
      const stdio = ['ignore', 'ignore', 'inherit'];
      port = await claimPort();
      const earlier = rig.requests().length;
      operator = command
        ? spawnTied('/bin/sh', ['-c', command], { env: { ...process.env, KUBECONFIG: kubeconfig }, stdio })
        : spawnTied(
            process.execPath,
            [
              ...nodeFlags,
              binary,
              'run',
              '--quiet-period=0s',
              '--log-format=json',
              `--listen=127.0.0.1:${port}`,
              ...args,
            ],
            { env: pod, stdio },
          );
      await until(() => hasEnded(operator) || rig.requests().length > earlier, { interval: 500 });
    },

    /**
     * What the operator has asked of the API server, but for its standing watches and what it does by the clock: the
     * Lease, and looking for a CRD or its key. A watch on pods is opened for a delivery, so it counts.
     */
    requests({ leases = false } = {}) {
      const text = unread + readFileSync(audit, 'utf8');
      const lines = text.split('\n');
      unread = lines.pop();
      for (const { verb, objectRef, responseStatus, stage, stageTimestamp } of lines.map((line) => JSON.parse(line))) {
        if (verb !== 'watch' || (objectRef.resource === 'pods' && stage === 'ResponseStarted'))
          entries.push({ verb, objectRef, responseStatus, stageTimestamp });
      }
      const isProbe = ({ verb, responseStatus }) => verb === 'list' && responseStatus?.code === 404;
      const isKeyCheck = ({ verb, objectRef }) => verb === 'get' && objectRef?.name === KEY_SECRET;
      return entries
        .filter((entry) => !isProbe(entry) && !isKeyCheck(entry))
        .filter((entry) => (entry.objectRef?.resource === 'leases') === leases);
    },

    /** Resolves when the operator has asked nothing for a second and a half. */
    async calm() {
      let count = 0;
      await until(
        () => {
          const [before, now] = [count, (count = rig.requests().length)];
          return hasEnded(operator) || now === before;
        },
        { interval: 1500, timeout: 900_000 },
      );
      if (hasEnded(operator)) throw new Error('the operator has ended');
    },

    async metric(series: string) {
      const lines = (await (await fetch(`http://127.0.0.1:${port}/metrics`)).text()).split('\n');
      return Number(lines.find((line) => line.startsWith(`${series} `))?.slice(series.length) ?? 0);
    },

    untilLeading: () => until(async () => (await rig.metric('knockon_leader')) === 1, { timeout: 600_000 }),

    stopOperator: () => stopProcess(operator, 'SIGTERM'),

    usage: () => usageOf(operator.pid),

    async stop() {
      stopping.abort();
      if (operator) await stopProcess(operator);
      await cluster.stop();
      rmSync(folder, { recursive: true });
    },
  };
  return rig;
}

import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { expect } from 'vitest';
import { defineResource, roleBindings } from '../../src/kube/resources.ts';
import { hasEnded, stopProcess } from '../../src/local-cluster/processes.ts';
import type { SeenRequest } from '../support/fault-proxy.ts';
import type { TestOperator } from '../support/operator.ts';
import { until } from '../support/wait.ts';
import type { Run } from './under-faults.ts';

/** One thing that goes wrong during one run of a scenario. */
export interface Disturbance {
  name: string;
  /** Flags that the operator needs for it. */
  args?: string[];
  /** It disturbs every run on the cluster, or takes long. */
  heavy?: boolean;
  /** Called before the operator starts. */
  arm?(operator: TestOperator): void;
  /** Wraps the act of the chosen step. Whatever it returns is called once that step has settled. */
  around?(act: () => Promise<unknown>, operator: TestOperator, run: Run): Promise<void | (() => Promise<void>)>;
}

const clusterRoleBindings = defineResource(
  'rbac.authorization.k8s.io/v1',
  'ClusterRoleBinding',
  'clusterrolebindings',
  'Cluster',
);
const isWork = ({ isWrite, path }: SeenRequest) => isWrite && !path.includes('/leases') && !path.endsWith('/events');

/** The writes that change something, as opposed to telling of it. */
export function workOf(operator: TestOperator): SeenRequest[] {
  return operator.proxy.requests.filter(isWork);
}

function atWrite(number: number, name: string, beforeReply: (operator: TestOperator) => unknown): Disturbance {
  return {
    name: `${name} ${number}`,
    arm(operator) {
      let count = 0;
      operator.proxy.intercept = (request) =>
        isWork(request) && ++count === number ? { beforeReply: () => beforeReply(operator) } : undefined;
    },
  };
}

export const dieAfterWrite = (number: number) =>
  atWrite(number, 'dies after write', (operator) => stopProcess(operator.process));
export const loseReplyToWrite = (number: number) => atWrite(number, 'loses the reply to write', () => 'lose');

function storm(status: number): Disturbance {
  return {
    name: `a storm of ${status}s`,
    async around(act, { proxy }) {
      let count = 0;
      const headers = status === 429 ? { 'retry-after': '1' } : {};
      proxy.intercept = () =>
        count++ % 4 < 3 ? { respond: { status, headers, body: 'Try again later.' } } : undefined;
      proxy.breakWatches();
      await act();
      await delay(2000);
      proxy.intercept = () => undefined;
    },
  };
}

export const disturbances: Disturbance[] = [
  {
    name: 'watches lag',
    arm({ proxy }) {
      let count = 0;
      proxy.intercept = ({ isWatch }) => {
        const lag = [20, 250, 90][count++ % 3];
        return isWatch ? { editLine: (line) => delay(lag, [line]) } : undefined;
      };
    },
  },
  {
    name: 'watches skip passing states',
    arm({ proxy, cluster }) {
      const unlessOvertaken = async (collection: string, line: string) => {
        const { type, object } = JSON.parse(line);
        if (type !== 'MODIFIED') return [line];
        await delay(100);
        const { name, namespace, resourceVersion } = object.metadata;
        const path =
          namespace && !collection.includes('/namespaces/')
            ? collection.replace(/[^/]+$/, `namespaces/${namespace}/$&`)
            : collection;
        const live = await cluster.client.transport
          .json({ method: 'GET', path: `${path}/${name}` })
          .catch(() => undefined);
        return live?.metadata.resourceVersion === resourceVersion ? [line] : [];
      };
      proxy.intercept = ({ isWatch, path }) =>
        isWatch ? { editLine: (line) => unlessOvertaken(path, line) } : undefined;
    },
  },
  {
    name: 'watches get 410',
    async around(act, { proxy }) {
      const acted = act();
      const refused = new Set();
      const status = { kind: 'Status', code: 410, reason: 'Expired', message: 'too old resource version' };
      proxy.intercept = async ({ isWatch, path, query }) => {
        const watch = `${path} ${query.get('labelSelector')} ${query.get('fieldSelector')}`;
        if (!isWatch || refused.has(watch)) return undefined;
        const asEvent = refused.add(watch).size % 2 === 0;
        await acted;
        return {
          respond: asEvent
            ? { status: 200, body: `${JSON.stringify({ type: 'ERROR', object: status })}\n` }
            : { status: 410, body: JSON.stringify(status) },
        };
      };
      proxy.breakWatches();
      await acted;
    },
  },
  {
    name: 'watches go silent without closing',
    args: ['--watch-timeout=2s'],
    heavy: true,
    async around(act, { proxy }) {
      let silenced = 0;
      proxy.intercept = ({ isWatch }) => (isWatch && ++silenced ? { editLine: () => [], neverClose: true } : undefined);
      await until(() => silenced > 0);
      await delay(2500);
      proxy.intercept = () => undefined;
      await act();
    },
  },
  {
    name: 'sources are deleted and re-created under the same name',
    async around(act, { cluster }, { recreatable }) {
      for (const { resource, ...name } of recreatable) {
        const object = await cluster.client.get(resource, name);
        if (!object) continue;
        const { labels, annotations } = object.metadata;
        await cluster.client.delete(resource, name);
        await cluster.apply({ ...object, metadata: { ...name, labels, annotations } });
      }
      await act();
    },
  },
  storm(429),
  storm(500),
  {
    name: 'the API server restarts',
    heavy: true,
    async around(act, { cluster }) {
      await act();
      await cluster.plane.stopApiServer();
      await cluster.plane.startApiServer();
    },
  },
  {
    name: 'the token rotates',
    async around(act, operator) {
      const old = readFileSync(join(operator.credentialsFolder, 'token'), 'utf8');
      await operator.issueToken();
      operator.proxy.intercept = ({ authorization }) =>
        authorization.endsWith(old) ? { respond: { status: 401 } } : undefined;
      operator.proxy.breakWatches();
      await act();
    },
  },
  {
    name: 'permissions are withdrawn and given back',
    async around(act, { cluster, namespace, proxy }) {
      const query = { fieldSelector: `metadata.name=${namespace}` };
      const withdrawn = [];
      for (const resource of [clusterRoleBindings, roleBindings]) {
        for (const { metadata, roleRef, subjects } of await cluster.client.list(resource, query)) {
          await cluster.client.delete(resource, metadata);
          withdrawn.push({
            apiVersion: resource.apiVersion,
            kind: resource.kind,
            metadata: { name: metadata.name, namespace: metadata.namespace },
            roleRef,
            subjects,
          });
        }
      }
      await act();
      await until(() => proxy.requests.some(({ status }) => status === 403));
      await cluster.apply(withdrawn);
    },
  },
  {
    name: 'the leader is frozen past its Lease and wakes beside a new one',
    heavy: true,
    async around(act, operator) {
      const old = operator.process;
      old.kill('SIGSTOP');
      await act();
      await operator.start();
      // The old leader wakes to the events of a change that it has not acted on, and may not.
      old.kill('SIGCONT');
      return async () => {
        await until(() => hasEnded(old));
        expect(old.exitCode).toBe(1);
      };
    },
  },
];

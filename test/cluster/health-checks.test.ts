// The health checks for Argo CD and Flux, on objects as a real API server and a real operator leave them.
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { evaluate } from '@marcbachmann/cel-js';
import { afterAll, describe, test } from 'vitest';
import { parse } from 'yaml';
import { readiness } from '../../src/engine/conditions.ts';
import { daemonSets } from '../../src/kube/resources.ts';
import { Kubelet } from '../stand-ins/kubelet.ts';
import { startCluster } from '../support/cluster.ts';
import { findProgram, root } from '../support/programs.ts';
import { holding, openPlayground, reaches, standInApp } from '../support/stand-in-app.ts';
import { until } from '../support/wait.ts';
import { configMap } from '../support/workloads.ts';

const lua = await findProgram('lua5.1');
const cluster = await startCluster({ controllerManager: true });
const kubelet = new Kubelet(cluster);
afterAll(() => cluster.stop());

const example = (name) => parse(readFileSync(join(root, 'examples/gitops', name), 'utf8'));
const [{ data: scripts }, { spec: flux }] = [example('argocd-cm.yaml'), example('flux-kustomization.yaml')];

function asLua(value): string {
  if (Array.isArray(value)) return `{${value.map(asLua)}}`;
  if (typeof value === 'string') return `[====[${value}]====]`;
  if (value === null || typeof value !== 'object') return String(value ?? 'nil');
  return `{${Object.entries(value).map(([key, each]) => `[ ${asLua(key)} ]=${asLua(each)}`)}}`;
}

/** As in Argo CD, the script has no string library. */
function runLua(script: string, object): string {
  const input = `obj=${asLua(object)} getmetatable("").__index=nil string=nil io.write((function()\n${script}\nend)().status)`;
  return execFileSync(lua, ['-'], { input, encoding: 'utf8' });
}

/** Like `Healthy true`: what Argo CD says, and whether Flux finds it current. */
function healthOf(kind: string, object): string {
  const withIntegers = JSON.parse(JSON.stringify(object), (_, value) =>
    Number.isInteger(value) ? BigInt(value) : value,
  );
  const { current } = flux.healthCheckExprs.find((each) => each.kind === kind);
  return `${runLua(scripts[`resource.customizations.health.apps_${kind}`], { ...object, kind })} ${evaluate(current, withIntegers)}`;
}

describe.skipIf(!lua).concurrent('the health checks', () => {
  test.for(['Deployment', 'StatefulSet'])(
    'follow a %s through a wait, a soak, a failure and a rollout',
    async (kind, { expect }) => {
      const { play, start, kubectl } = await openPlayground(cluster, kubelet);
      const get = async () => JSON.parse(await kubectl('get', kind, 'web', '-o', 'json'));
      const set = (name, value) => play.patch('web', { metadata: { annotations: { [`knockon.dev/${name}`]: value } } });
      const becomes = (state, health) =>
        expect
          .poll(
            async () => {
              const object = await get();
              return [object.metadata.annotations?.['knockon.dev/state'], healthOf(kind, object)];
            },
            { interval: 500 },
          )
          .toEqual([state, health]);
      await start(
        configMap('web', { value: 'old' }),
        standInApp('web', 'restart', { kind, settings: { window: '0 0 29 2 * 1m', soak: '1h' } }),
      );
      await becomes(undefined, 'Healthy true');
      await play.setKeys('web', { value: 'new' });
      await becomes('Waiting/Window', 'Healthy true');
      await set('window', null);
      await becomes('Delivering/Soaking', 'Progressing false');
      await set('soak', null);
      await becomes(undefined, 'Healthy true');
      await set('on-change', 'notify');
      await play.setKeys('web', { value: 'newer' });
      await becomes('Stale/Notify', 'Healthy true');
      await set('on-change', 'restrat');
      await becomes('Blocked/InvalidAnnotation', 'Degraded false');
      await set('on-change', 'restart');
      await holding(play, 'web', 'newer');
      await reaches(play, 'web', 'Current');
      await play.setKeys('web', { value: 'bad' });
      await becomes('Stale/RolloutFailed', 'Degraded false');
      await set('on-change', null);
      await becomes(undefined, 'Progressing false');
    },
  );

  test("judge a DaemonSet's rollout", async ({ expect }) => {
    const { play } = await openPlayground(cluster, kubelet);
    await play.apply(standInApp('agent', 'never', { kind: 'DaemonSet' }));
    const agent = await until(async () => {
      const found = await cluster.client.get(daemonSets, { namespace: play.namespace, name: 'agent' });
      return found.status.observedGeneration && found;
    });
    const counting = (updatedNumberScheduled, numberAvailable) =>
      healthOf('DaemonSet', {
        ...agent,
        status: { ...agent.status, desiredNumberScheduled: 2, updatedNumberScheduled, numberAvailable },
      });
    expect([counting(2, 2), counting(1, 2), counting(2, undefined)]).toEqual([
      'Healthy true',
      'Progressing false',
      'Progressing false',
    ]);
  });

  test("read the conditions of knockon's own kinds", ({ expect }) => {
    const script = parse(scripts['resource.customizations'])['knockon.dev/*']['health.lua'];
    const health = (state, observedGeneration = 2) => {
      const conditions = readiness(state, 'Why', 'why').map((each) => ({ ...each, observedGeneration }));
      return runLua(script, { metadata: { generation: 2 }, status: { conditions } });
    };
    expect([health('ready'), health('ready', 1), health('reconciling'), health('stalled')]).toEqual([
      'Healthy',
      'Progressing',
      'Progressing',
      'Degraded',
    ]);
    expect(runLua(script, { metadata: { generation: 1 } })).toBe('Progressing');
  });
});

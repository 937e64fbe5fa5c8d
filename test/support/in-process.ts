import { setMaxListeners } from 'node:events';
import { Registry } from 'prom-client';
import { Cache } from '../../src/engine/cache.ts';
import { EventRecorder } from '../../src/engine/events.ts';
import { Loop, type Reconciler } from '../../src/engine/loop.ts';
import { EngineMetrics } from '../../src/engine/metrics.ts';
import { Client } from '../../src/kube/client.ts';
import { systemClock as clock } from '../../src/kube/clock.ts';
import { Transport } from '../../src/kube/transport.ts';
import type { TestCluster } from './cluster.ts';
import { FaultProxy } from './fault-proxy.ts';

/** The engine's parts in this process, on one new namespace, behind a fault proxy. */
export async function engineOn(cluster: TestCluster, { connectionLife = 60_000 } = {}) {
  const namespace = await cluster.namespace();
  const proxy = await FaultProxy.start(cluster.access);
  const logged: string[] = [];
  const note = (_fields, message) => void logged.push(message);
  const log = { debug: note, info: note, warn: note, error: note };
  const client = new Client(new Transport({ ...cluster.client.transport.credentials, server: proxy.url }, { clock }));
  const cache = new Cache({ client, clock, log, connectionLife }, [namespace]);
  const events = new EventRecorder({ client, clock, log, instance: 'test' });
  const metrics = new EngineMetrics(new Registry());
  const loops = [];
  const stopping = new AbortController();
  setMaxListeners(0, stopping.signal);
  cluster.onStop(async () => {
    stopping.abort();
    await Promise.all(loops.map((loop) => loop.stop()));
    client.transport.close();
    proxy.stop();
  });
  return {
    namespace,
    proxy,
    logged,
    client,
    cache,
    addLoop: (reconciler: Reconciler<never>) =>
      loops.push(new Loop(reconciler, { cache, client, clock, log, events, metrics })),
    async start() {
      await cache.start(stopping.signal);
      for (const loop of loops) loop.start();
    },
  };
}

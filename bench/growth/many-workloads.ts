// Cases with many workloads, keys or sources. Each sets a site up, and gives a function that makes one run.
import { join } from 'node:path';
import { until } from '../../test/support/wait.ts';
import { configMap, optIn, uses, workload } from '../../test/support/workloads.ts';
import { inParallel, range } from '../rig.ts';
import { openSite, PATIENCE } from './site.ts';

/** With no pods to wait for, a rollout is done as soon as the driver says so. */
const app = (name: string, parts: object) => workload(name, { ...parts, spec: { replicas: 0 } });

export async function largeSource(cluster, binary: string, keys: number, dependents: number) {
  const data = Object.fromEntries(range(keys).map((n) => [`KEY_${n}`, `value-${n}`]));
  const manifests = [configMap('large', data), ...range(dependents).map((n) => app(`app-${n}`, uses.all('large')))];
  const env = { NODE_OPTIONS: `--import ${join(import.meta.dirname, '../stall-meter.js')}` };
  const { play, operator, names, cpu, change } = await openSite(cluster, binary, manifests, { env });
  return async () => {
    // After an exit, the new process first delivers what the old one left.
    while (!operator.running) await operator.start().then(() => operator.idle().catch(() => operator.kill()));
    const before = { log: operator.log.length, cpu: cpu(), fingerprints: names.map((name) => play.fingerprint(name)) };
    let latestCpu = before.cpu;
    await change('large');
    const isDelivered = () => names.every((name, n) => play.fingerprint(name) !== before.fingerprints[n]);
    await until(() => {
      latestCpu = Math.max(latestCpu, cpu());
      return isDelivered() || !operator.running;
    }, PATIENCE);
    await operator.idle().catch(() => undefined);
    const stalls = [...operator.log.slice(before.log).matchAll(/^stall (.*)/gm)].map(([, seconds]) => Number(seconds));
    const figures = {
      stall: Math.max(0.02, ...stalls),
      cpu: (Math.max(latestCpu, cpu()) - before.cpu) / 1000,
      exits: Number(!operator.running),
    };
    await operator.kill();
    return figures;
  };
}

/** Each run lets 100 rollouts through a cap of 5, and then puts those workloads back in the line. */
export async function capped(cluster, binary: string, waiting: number) {
  const manifests = range(waiting).flatMap((n) => [configMap(`app-${n}`), app(`app-${n}`, uses.all(`app-${n}`))]);
  const site = await openSite(cluster, binary, manifests, { args: ['--max-concurrent-rollouts=5'] });
  const { play, operator, names, cpu, change } = site;
  let finished = names;
  return async () => {
    await inParallel(finished, 8, change);
    const isHeld = (name) => play.get(name).metadata.annotations['knockon.dev/record'].includes('RolloutCap');
    await until(() => names.filter(isHeld).length === waiting - 5, PATIENCE);
    await operator.idle();
    const before = cpu();
    finished = await finishRollouts(site, 100);
    await operator.idle();
    return { cpu: (cpu() - before) / finished.length };
  };
}

export async function afterChain(cluster, binary: string, length: number) {
  const link = (n: number) => ({ ...optIn, ...(n > 0 && { 'knockon.dev/after': `deploy/app-${n - 1}` }) });
  const chain = range(length).map((n) => app(`app-${n}`, { ...uses.all('shared'), annotations: link(n) }));
  return timeRollouts(await openSite(cluster, binary, [configMap('shared'), ...chain]), 'shared');
}

/** One ConfigMap goes to all its dependents in stages. With no pod to see, a trial passes on the controller's word. */
export async function inStages(cluster, binary: string, dependents: number) {
  const apps = range(dependents).map((n) => workload(`app-${n}`, uses.all('shared')));
  const { play, operator, names, cpu, change } = await openSite(cluster, binary, [configMap('shared'), ...apps]);
  await inParallel(names, 8, (name) => play.setRollout(name, 'done'));
  await operator.idle();
  return async () => {
    const before = { cpu: cpu(), requests: operator.proxy.requests.length };
    const waiting = new Map(names.map((name) => [name, play.fingerprint(name)]));
    await change('shared');
    while (waiting.size > 0) {
      const hasBegun = (name) => play.fingerprint(name) !== waiting.get(name);
      await until(() => [...waiting.keys()].some(hasBegun), PATIENCE);
      const begun = [...waiting.keys()].filter(hasBegun);
      for (const name of begun) waiting.delete(name);
      await inParallel(begun, 8, (name) => play.setRollout(name, 'done'));
    }
    await until(() => names.every((name) => play.record(name).delivery.finishedAt), PATIENCE);
    await operator.idle();
    const isByTheClock = ({ path }) => /leases|knockon-key|rollouts/.test(path);
    const requests = operator.proxy.requests.slice(before.requests).filter((request) => !isByTheClock(request));
    return { cpu: (cpu() - before.cpu) / dependents, requests: requests.length / dependents };
  };
}

/** Ten workloads that each take all the sources, of five keys each, by `envFrom`. */
export async function manySources(cluster, binary: string, count: number) {
  const sources = range(count).map((n) =>
    configMap(`source-${n}`, Object.fromEntries(range(5).map((key) => [`K${n}_${key}`, 'v']))),
  );
  const container = { envFrom: sources.map(({ metadata: { name } }) => ({ configMapRef: { name } })) };
  const apps = range(10).map((n) => app(`app-${n}`, { container }));
  return timeRollouts(await openSite(cluster, binary, [...sources, ...apps]), 'source-0');
}

function timeRollouts(site, source: string) {
  return async () => {
    const before = site.cpu();
    await site.change(source);
    await finishRollouts(site, site.names.length);
    await site.operator.idle();
    return { cpu: (site.cpu() - before) / site.names.length };
  };
}

/** Plays the Deployment controller until this many deliveries have finished, and returns the names of their workloads. */
async function finishRollouts({ play, names }, count: number): Promise<string[]> {
  const finished = new Set<string>();
  const isOpen = (name) =>
    !finished.has(name) &&
    play.get(name).metadata.annotations['knockon.dev/record'].match(/^(?!.*"finishedAt").*"delivery"/);
  while (finished.size < count) {
    const next = await until(() => names.find(isOpen), { ...PATIENCE, interval: 10 });
    await play.setRollout(next, 'done');
    finished.add(next);
  }
  await until(() => [...finished].every((name) => play.record(name).delivery.finishedAt), PATIENCE);
  return [...finished];
}

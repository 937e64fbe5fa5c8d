// The public API in the hands of someone who makes mistakes. Each operator runs under its own generated rules.
import { setMaxListeners } from 'node:events';
import { afterAll, describe, test } from 'vitest';
import {
  configMaps,
  createOperator,
  defineKind,
  deployments,
  roles,
  secrets,
  Stalled,
  Waiting,
  z,
} from '../../../src/engine/index.ts';
import { crdOf } from '../../../src/engine/crd.ts';
import { leases, events } from '../../../src/kube/resources.ts';
import { claimPort } from '../../../src/local-cluster/ports.ts';
import { startCluster } from '../../../src/testing.ts';
import { until } from '../../support/wait.ts';

const cluster = await startCluster();
const stop = new AbortController();
setMaxListeners(0, stop.signal);
const running = [];
afterAll(async () => {
  stop.abort();
  await Promise.allSettled(running);
  await cluster.stop();
});

let count = 0;
const widgetKind = (spec = z.object({ mode: z.string().default('') })) =>
  defineKind({
    group: `test-${++count}.example.com`,
    version: 'v1',
    kind: 'Widget',
    plural: 'widgets',
    scope: 'Namespaced',
    spec,
    status: z.object({ seen: z.int() }),
  });

/** An operator of its own, in a namespace of its own. All keep their Leases in the namespace `default`. */
async function start(controller, { spec = undefined, signal = stop.signal, Widget = widgetKind(spec) } = {}) {
  const name = `op-${/\d+/.exec(Widget.group)}`;
  const logged = [];
  const note = (_fields, message) => void logged.push(message);
  const operator = createOperator({
    name,
    namespaces: [name],
    log: { debug: note, info: note, warn: note, error: note },
  });
  operator.controller({ for: Widget, ...controller });
  await cluster.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } }, ...operator.manifests());
  const port = await claimPort();
  const kubeconfig = await cluster.kubeconfigFor({ namespace: 'default', name });
  const run = operator.run(signal, { kubeconfig, listen: { host: '127.0.0.1', port } });
  running.push(run);
  const get = (widget) => cluster.get(Widget, { namespace: name, name: widget });
  const put = (kind, object, fields) =>
    cluster.apply({
      apiVersion: kind.apiVersion,
      kind: kind.kind,
      metadata: { namespace: name, name: object },
      ...fields,
    });
  return {
    ...{ name, Widget, logged, port, run, get, put },
    add: (widget, spec = {}) => put(Widget, widget, { spec }),
    reaches: (widget, reason) =>
      until(async () =>
        (await get(widget)).status.conditions?.find((each) => each.type === 'Ready' && each.reason === reason),
      ),
  };
}

const holds = (type) => ({ type, status: 'True', reason: 'Fine', message: '' });

describe.concurrent('a controller', () => {
  test('that throws, in reconcile or in a filter, fails that object alone', async ({ expect }) => {
    const { add, put, reaches, logged, get } = await start({
      reads: [configMaps],
      reconcile({ spec }, ctx) {
        if (spec.mode === 'throw') throw 'the password is hunter2';
        const where = ({ data }) => spec.mode !== 'filter' || data.absent.length > 0;
        return { status: { seen: ctx.list(configMaps, { where }).length } };
      },
    });
    for (const mode of ['throw', 'filter', 'fine']) await add(mode, { mode });
    await reaches('filter', 'Reconciled');
    await put(configMaps, 'a', { data: { a: '1' } });
    await reaches('filter', 'ReconcileError');
    expect((await reaches('throw', 'ReconcileError')).message).not.toContain('hunter2');
    await expect.poll(() => logged).toContain('the password is hunter2');
    await expect.poll(async () => (await get('fine')).status.seen).toBe(1);
  });

  test('is told what it did not declare, or cannot see', async ({ expect }) => {
    const mistakes = {
      undeclared: [(ctx) => ctx.get(secrets, { name: 'a' }), 'uses secrets without declaring it; add it to "reads"'],
      unwatched: [(ctx) => ctx.get(configMaps, { namespace: 'other', name: 'a' }), 'which the operator does not watch'],
      deleting: [(ctx) => ctx.delete(configMaps, { name: 'a' }), 'add it to "deletes"'],
      status: [() => ({ status: { seen: 1, typo: 1 } }), 'does not fit its schema'],
      requeue: [() => ({ requeueAfter: 5 }), 'result: unknown key "requeueAfter"; the keys are'],
      nan: [() => ({ requeueAfterMs: NaN }), 'result.requeueAfterMs: must be a number'],
      returned: [() => new Stalled('Bad', 'bad'), 'throw it'],
      reason: [() => Promise.reject(new Stalled('not camel', 'bad')), 'Stalled.reason: must be one word in CamelCase'],
      option: [() => Promise.reject(new Waiting('Later', '', { requeueAfter: 1 })), 'unknown option "requeueAfter"'],
      event: [(ctx) => ctx.event('Normal', 'two words', ''), 'event.reason'],
      labels: [(ctx) => ctx.list(configMaps, { labels: { app: 'x' } }), 'the keys are namespace, selector, where'],
      selector: [(ctx) => ctx.list(configMaps, { selector: { app: 'x' } }), 'the keys are matchLabels'],
      owned: [(ctx) => ctx.get(deployments, { name: 'a' }), /ctx\.getOwned.*ctx\.source/],
      slash: [(ctx) => ctx.patch(deployments, { name: 'a/status' }, {}), 'object.name'],
      absent: [(ctx) => ctx.patch(deployments, { name: 'a' }, {}), 'it does not exist'],
      unawaited: [(ctx) => void ctx.patch(deployments, { name: 'a' }, {}), 'it does not exist'],
      contradiction: [() => ({ conditions: [holds('Ready')], notReady: new Waiting('Later', '') }), 'contradicts'],
    };
    const { add, reaches } = await start({
      reads: [configMaps],
      owns: [deployments],
      reconcile: ({ spec }, ctx) => mistakes[spec.mode][0](ctx),
    });
    for (const [mode, [, message]] of Object.entries(mistakes)) {
      await add(mode, { mode });
      expect((await reaches(mode, 'ReconcileError')).message).toMatch(message);
    }
  });

  test('says why it is not ready, and is woken by a source that appears', async ({ expect }) => {
    const { add, put, reaches, get, name } = await start({
      sources: [secrets],
      async reconcile(_widget, ctx) {
        const secret = await ctx.source(secrets, { name: 'db' });
        if (!secret) throw new Stalled('SecretMissing', 'create it');
        return { status: { seen: 1 }, notReady: secret.data ? undefined : new Waiting('Empty', 'it has no data yet') };
      },
    });
    const types = async () => (await get('w')).status.conditions.map(({ type, status }) => `${type}=${status}`).join();
    await add('w');
    await reaches('w', 'SecretMissing');
    expect(await types()).toBe('Ready=False,Stalled=True');
    const [event] = await until(async () =>
      ((found) => found.length > 0 && found)(await cluster.list(events, { namespace: name })),
    );
    expect(event).toMatchObject({ type: 'Warning', reason: 'SecretMissing', reportingController: name });
    await put(secrets, 'db', {});
    await reaches('w', 'Empty');
    expect(await types()).toBe('Ready=False,Reconciling=True');
    await put(secrets, 'db', { stringData: { a: '1' } });
    await reaches('w', 'Reconciled');
  });

  test("puts no digest of a Secret's stringData in an annotation, and uses its own names", async ({ expect }) => {
    const { add, reaches, name, port, Widget } = await start({
      owns: [secrets],
      async reconcile({ spec }, ctx) {
        await ctx.apply(secrets, { metadata: { name: 'made' }, stringData: { password: spec.mode } });
      },
    });
    const madeWith = async (mode) => {
      await add('w', { mode });
      const holds = (secret) => secret?.data.password === Buffer.from(mode).toString('base64') && secret;
      return (await until(async () => holds(await cluster.get(secrets, { namespace: name, name: 'made' })))).metadata;
    };
    const [first, second] = [await madeWith('one'), await madeWith('two')];
    expect(second.annotations).toEqual(first.annotations);
    await reaches('w', 'Reconciled');
    expect([second.labels, second.managedFields[0].manager]).toEqual([
      { [`${Widget.group}/controller`]: 'widgets' },
      name,
    ]);
    const metrics = await (await fetch(`http://127.0.0.1:${port}/metrics`)).text();
    expect(metrics).toContain(`${name.replace('-', '_')}_leader 1`);
    expect(metrics).toContain(`${name.replace('-', '_')}_reconciles_total{`);
    expect(JSON.stringify([metrics, second])).not.toContain('knockon');
  });

  test('keeps a deleted object until finalize has succeeded', async () => {
    let mayGo = false;
    const { add, reaches, get, name, Widget } = await start({
      reconcile: () => undefined,
      finalize() {
        if (!mayGo) throw new Waiting('CleaningUp', 'not yet', { requeueAfterMs: 50 });
      },
    });
    await add('w');
    await reaches('w', 'Reconciled');
    await cluster.delete(Widget, { namespace: name, name: 'w' });
    await reaches('w', 'CleaningUp');
    mayGo = true;
    await until(async () => !(await get('w')));
  });

  test('lets an object go whose finalizer an earlier release added', async () => {
    const earlier = new AbortController();
    const first = await start({ reconcile() {}, finalize() {} }, { signal: earlier.signal });
    await first.add('w');
    await first.reaches('w', 'Reconciled');
    earlier.abort();
    await first.run;
    const { name, Widget, get } = await start({ reconcile() {} }, { Widget: first.Widget });
    await cluster.delete(Widget, { namespace: name, name: 'w' });
    await until(async () => !(await get('w')));
  });

  test('is slowed and warned when its own writes keep waking it, and only then', async ({ expect }) => {
    const runs = {};
    const made = (name, a = '1') => ({ metadata: { name }, stringData: { a, absent: undefined } });
    const modes = {
      back: async (ctx) =>
        void (await ctx.apply(secrets, (await ctx.getOwned(secrets, { name: 'back' })) ?? made('back'))),
      spread: (_ctx, { status }) => ({ status: { ...status, seen: 1 } }),
      random: async (ctx) => void (await ctx.apply(secrets, made('random', String(Math.random())))),
      clock: () => ({ status: { seen: runs.clock } }),
      async undo(ctx) {
        await ctx.apply(secrets, made('undo'));
        await ctx.patch(secrets, { name: 'undo' }, { stringData: { b: '2' } });
      },
    };
    const { add, name, reaches } = await start({
      owns: [secrets],
      reconcile(widget, ctx) {
        runs[widget.metadata.name] = (runs[widget.metadata.name] ?? 0) + 1;
        return modes[widget.metadata.name](ctx, widget);
      },
    });
    for (const mode of Object.keys(modes)) await add(mode);
    const warnings = async () =>
      (await cluster.list(events, { namespace: name })).map(({ reason, note }) => `${reason}: ${note.split(',')[0]}`);
    const looping = [`Secret ${name}/random`, `Secret ${name}/undo`, `Widget ${name}/clock`];
    await expect
      .poll(async () => (await warnings()).sort())
      .toEqual(looping.map((object) => `ReconcileLoop: Every reconcile changes ${object}`));
    await Promise.all(['back', 'spread'].map((mode) => reaches(mode, 'Reconciled')));
    expect(Math.max(runs.back, runs.spread)).toBeLessThan(6);
    expect(Math.max(runs.random, runs.clock, runs.undo)).toBeLessThan(32);
    expect((await cluster.get(secrets, { namespace: name, name: 'back' })).data).toEqual({ a: btoa('1') });
  });

  test("patches neither a stranger's object nor a field that does not exist", async ({ expect }) => {
    const { add, put, reaches, name } = await start({
      owns: [secrets],
      async reconcile({ metadata }, ctx) {
        await ctx.apply(secrets, { metadata: { name: `of-${metadata.name}` }, stringData: { a: 'hunter2' } });
        if (metadata.name === 'typo') await ctx.patch(secrets, { name: 'of-typo' }, { dta: {} });
        else await ctx.patch(secrets, { name: 'theirs' }, { stringData: { a: '1' } });
      },
    });
    await put(secrets, 'theirs', {});
    await Promise.all([add('typo'), add('stranger')]);
    expect((await reaches('stranger', 'NotOurs')).message).toContain('add secrets to "patches"');
    expect((await cluster.get(secrets, { namespace: name, name: 'theirs' })).data).toBeUndefined();
    expect((await reaches('typo', 'RequestRefused')).message).toMatch(/Secret \S+of-typo: unknown field "dta"$/);
  });

  test('keeps the generation of a condition that it did not judge again', async ({ expect }) => {
    const { add, reaches, get } = await start({
      reconcile({ spec }) {
        if (spec.mode) throw new Stalled('Broken', 'fix it');
        return { conditions: [holds('Available')] };
      },
    });
    await add('w');
    await reaches('w', 'Reconciled');
    await add('w', { mode: 'broken' });
    await reaches('w', 'Broken');
    const { conditions } = (await get('w')).status;
    expect(conditions.map((each) => `${each.type}@${each.observedGeneration}`).join()).toBe(
      'Ready@2,Stalled@2,Available@1',
    );
  });

  test('that hangs is abandoned, said to be, and holds up no other object', async ({ expect }) => {
    const hung = [];
    const { add, reaches, name } = await start({
      workers: 1,
      timeoutMs: 300,
      owns: [configMaps],
      reconcile: ({ spec }, ctx) => (spec.mode === 'hang' ? new Promise(() => hung.push(ctx)) : undefined),
    });
    await add('stuck', { mode: 'hang' });
    await add('fine');
    expect((await reaches('stuck', 'ReconcileTimeout')).message).toContain('within 0.3s');
    await reaches('fine', 'Reconciled');
    await expect.poll(() => cluster.list(events, { namespace: name })).toMatchObject([{ reason: 'ReconcileTimeout' }]);
    expect(hung[0].signal.aborted).toBe(true);
    await expect(hung[0].apply(configMaps, { metadata: { name: 'late' } })).rejects.toThrow('did not end');
    await add('stuck');
    await reaches('stuck', 'Reconciled');
  });

  test("has its errors' causes logged, and kept out of the status", async ({ expect }) => {
    const cause = new TypeError('fetch failed', { cause: new AggregateError([new Error('connect ECONNREFUSED')]) });
    const { add, reaches, logged } = await start({
      reconcile({ spec }) {
        throw spec.mode ? new Stalled('Unreachable', 'check the URL', { cause }) : cause;
      },
    });
    await Promise.all([add('plain'), add('stalled', { mode: 'stalled' })]);
    expect((await reaches('stalled', 'Unreachable')).message).toBe('check the URL');
    const told = 'fetch failed: connect ECONNREFUSED';
    await expect.poll(() => logged).toEqual(expect.arrayContaining([told, `check the URL: ${told}`]));
  });

  test('can own a Role whose rights it declares', async ({ expect }) => {
    const rules = [{ apiGroups: [''], resources: ['pods'], verbs: ['get'] }];
    const reconcile = async (_widget, ctx) => void (await ctx.apply(roles, { metadata: { name: 'reader' }, rules }));
    const [without, given] = await Promise.all([
      start({ owns: [roles], reconcile }),
      start({ owns: [roles], rules, reconcile }),
    ]);
    await Promise.all([without.add('w'), given.add('w')]);
    expect((await without.reaches('w', 'RequestRefused')).message).toContain('not currently held');
    await given.reaches('w', 'Reconciled');
  });

  test('starts without an optional CRD, and is woken when that comes', async ({ expect }) => {
    const [Monitor, Source] = [widgetKind(), widgetKind()];
    const { add, reaches, get, name } = await start({
      owns: [Monitor],
      reads: [Source],
      sources: [Source],
      optional: [Monitor, Source],
      async reconcile({ metadata, spec }, ctx) {
        const found = ctx.list(Source).length + Number((await ctx.source(Source, { name: 'a' })) !== undefined);
        if (spec.mode === 'insists' || ctx.serves(Monitor)) await ctx.apply(Monitor, { metadata, spec: {} });
        return { status: { seen: found } };
      },
    });
    await Promise.all([add('asks'), add('insists', { mode: 'insists' })]);
    await reaches('asks', 'Reconciled');
    expect((await reaches('insists', 'KindMissing')).message).toContain('install its CRD');
    await cluster.apply(crdOf(Monitor), crdOf(Source));
    await expect.poll(() => cluster.list(Monitor, { namespace: name })).toHaveLength(2);
    await cluster.apply({ apiVersion: Source.apiVersion, kind: 'Widget', metadata: { namespace: name, name: 'a' } });
    await expect.poll(async () => (await get('asks')).status.seen).toBe(2);
  });

  test('is told to stop, and the Lease is then released', async ({ expect }) => {
    const own = new AbortController();
    let isWaiting = false;
    const reconcile = (_widget, { signal }) =>
      new Promise((resolve) => {
        isWaiting = true;
        signal.addEventListener('abort', () => resolve(undefined));
      });
    const { add, run, name } = await start({ reconcile }, { signal: own.signal });
    await add('w');
    await until(() => isWaiting);
    own.abort();
    await run;
    expect((await cluster.get(leases, { name })).spec.holderIdentity).toBe('');
  });
});

describe.concurrent('a status', () => {
  /** Makes something outside unless the status has its id. `meanwhile` runs in the middle of that. */
  async function startMaking(meanwhile, more = {}) {
    const outside = new Set();
    let made = 0;
    const started = await start({
      async reconcile({ metadata, status }, ctx) {
        if (status?.seen) return;
        outside.add(++made);
        if (made === 1) await meanwhile(started.Widget, metadata, ctx);
        return { status: { seen: made } };
      },
      finalize: ({ status }) => void outside.delete(status?.seen),
      ...more,
    });
    await started.add('w');
    return { ...started, outside };
  }

  test('that is returned is stored although the object was edited meanwhile', async ({ expect }) => {
    const { get, outside } = await startMaking((Widget, name) => cluster.patch(Widget, name, { spec: { mode: 'b' } }));
    await expect.poll(async () => (await get('w')).status).toMatchObject({ seen: 1, observedGeneration: 2 });
    expect([...outside]).toEqual([1]);
  });

  test('does not pass the edit for reconciled', async ({ expect }) => {
    const generations = [];
    const { add, Widget } = await start({
      async reconcile({ metadata, spec, status }) {
        generations.push([metadata.generation, status?.observedGeneration, status?.conditions?.[0].observedGeneration]);
        if (!spec.mode) await cluster.patch(Widget, metadata, { spec: { mode: 'b' } });
        return { status: { seen: 1 } };
      },
    });
    await add('w');
    await expect.poll(() => generations[1]).toEqual([2, 1, 1]);
  });

  test('reaches finalize although the object was deleted meanwhile', async ({ expect }) => {
    const { get, outside } = await startMaking((Widget, name) => cluster.delete(Widget, name));
    await until(async () => !(await get('w')));
    expect([...outside]).toEqual([]);
  });

  test('that has no object left is logged, and not given to a namesake', async ({ expect }) => {
    const replace = async (Widget, { name, namespace }) => {
      await cluster.delete(Widget, { name, namespace });
      await cluster.apply({ apiVersion: Widget.apiVersion, kind: 'Widget', metadata: { name, namespace }, spec: {} });
    };
    const { get, logged } = await startMaking(replace, { finalize: undefined });
    await expect.poll(async () => (await get('w'))?.status?.seen).toBe(2);
    expect(logged.join()).toContain('deleted before its status could be stored');
  });

  test('whose write fails is stored before the object is reconciled again', async ({ expect }) => {
    let rules;
    const { get, outside, logged, name } = await startMaking(async (Widget, { namespace }, ctx) => {
      const role = { namespace, name: namespace };
      ({ rules } = await cluster.get(roles, role));
      await cluster.patch(roles, role, { rules: rules.filter(({ resources }) => resources[0] !== 'widgets/status') });
      const isRefused = () =>
        ctx.patch(Widget, { name: 'w' }, { status: {} }).then(
          () => false,
          () => true,
        );
      await until(isRefused);
    });
    await until(() => logged.filter((line) => line.includes('widgets/status')).length > 1);
    await cluster.patch(roles, { namespace: name, name }, { rules });
    await expect.poll(async () => (await get('w')).status?.seen).toBe(1);
    expect([...outside]).toEqual([1]);
  });

  test('in a patch is stored, on the object itself and on what it owns, and outlasts a throw', async ({ expect }) => {
    const labels = { app: 'web' };
    const template = { metadata: { labels }, spec: { containers: [{ name: 'web', image: 'web' }] } };
    const { add, get, reaches, name, Widget } = await start({
      owns: [deployments],
      async reconcile({ metadata }, ctx) {
        const spec = { selector: { matchLabels: labels }, template };
        const { resourceVersion } = (await ctx.apply(deployments, { metadata: { name: 'web' }, spec })).metadata;
        const patch = { metadata: { resourceVersion, labels }, status: { replicas: 3 } };
        const { status } = await ctx.patch(deployments, { name: 'web' }, patch);
        await ctx.patch(Widget, metadata, { status: { seen: status.replicas } });
        throw new Stalled('Later', 'something else failed');
      },
    });
    await add('w');
    await reaches('w', 'Later');
    expect((await get('w')).status.seen).toBe(3);
    expect(await cluster.get(deployments, { namespace: name, name: 'web' })).toMatchObject({
      metadata: { labels },
      status: { replicas: 3 },
    });
  });
});

test('the test cluster sets a status, and refuses what would change nothing', async ({ expect }) => {
  const metadata = { name: 'web', labels: { app: 'web' } };
  const template = { metadata, spec: { containers: [{ name: 'web', image: 'web' }] } };
  const spec = { selector: { matchLabels: metadata.labels }, template };
  await cluster.apply({ apiVersion: 'apps/v1', kind: 'Deployment', metadata, spec });
  const patch = { spec: { replicas: 2 }, status: { replicas: 1, readyReplicas: 1 } };
  expect(await cluster.patch(deployments, metadata, patch)).toMatchObject(patch);
  await expect(cluster.patch(deployments, { name: 'web/status' }, patch)).rejects.toThrow('"/"');
  await expect(cluster.patch(deployments, metadata, { spec: { replica: 2 } })).rejects.toThrow('unknown field');
});

describe.concurrent('a zod schema', () => {
  test('becomes a CRD that the server accepts, and that prunes nothing', async ({ expect }) => {
    const fields = {
      anything: [z.unknown(), [{ a: [1] }]],
      values: [z.record(z.string(), z.unknown()), { a: { b: 1 }, c: 'd' }],
      counts: [z.record(z.enum(['a']), z.int()), { a: 1 }],
      loose: [z.looseObject({ a: z.string() }), { a: 'b', other: { c: 1 } }],
      rest: [z.object({ a: z.string() }).catchall(z.int()), { a: 'b', other: 1 }],
      strict: [z.strictObject({ a: z.literal('b') }), { a: 'b' }],
      choice: [z.union([z.literal('a'), z.literal('b')]), 'b'],
      port: [z.union([z.int(), z.string()]), '10%'],
      empty: [z.string().nullable(), null],
      email: [z.email(), 'a@example.com'],
      time: [z.iso.datetime(), '2026-01-01T00:00:00Z'],
      url: [z.url(), 'https://example.com/'],
      name: [z.string().startsWith('a').endsWith('z'), 'a-z'],
      positive: [z.number().positive(), 0.5],
      list: [z.array(z.any()).readonly(), [1, { a: 1 }]],
    };
    const pick = (index) => Object.fromEntries(Object.entries(fields).map(([name, pair]) => [name, pair[index]]));
    const { add, get, reaches } = await start({ reconcile: () => undefined }, { spec: z.object(pick(0)) });
    await add('w', pick(1));
    await reaches('w', 'Reconciled');
    expect((await get('w')).spec).toEqual(pick(1));
  });

  test('is checked before a reconcile, also where the server cannot', async ({ expect }) => {
    const spec = z.object({ size: z.int().refine((size) => size % 2 === 0, 'must be even') });
    const { add, reaches } = await start({ reconcile: () => undefined }, { spec });
    await add('w', { size: 3 });
    expect((await reaches('w', 'InvalidSpec')).message).toBe('spec.size: must be even');
  });

  const tree = z.object({
    get children() {
      return z.array(tree);
    },
  });
  test.for([
    [z.union([z.string(), z.object({})]), 'a union'],
    [z.discriminatedUnion('type', [z.object({ type: z.literal('a') }), z.object({ type: z.literal('b') })]), 'a union'],
    [z.date(), 'a z.date()'],
    [z.tuple([z.string(), z.int()]), 'a z.tuple()'],
    [z.intersection(z.array(z.int()), z.array(z.int().min(1))), 'an intersection'],
    [tree, 'recursive'],
  ])('that no CRD can hold is refused by its path: %#', ([schema, what], { expect }) => {
    const controller = { for: widgetKind(z.object({ list: z.array(schema) })), reconcile: () => undefined };
    expect(() => createOperator({ name: 'a' }).controller(controller)).toThrow(`Widget.spec.list[] is ${what}`);
  });
});

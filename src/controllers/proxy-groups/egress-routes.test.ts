import { expect, it } from 'vitest';
import { planRoutes } from './egress-routes.ts';

const wanted = { address: 'db.ts.net', ports: 'new' };
const replica = (name, target = {}, pod = {}) => ({
  name,
  ordinal: 0,
  pod: { metadata: {}, ready: true, ...pod },
  state: { deviceId: name },
  carries: new Map(target ? [['db', { ...wanted, resolved: true, ...target }]] : []),
});
const old = { ports: 'old' };

it.each([
  ['one that reports nothing', [replica('a'), replica('b', null)], 'a'],
  ['one that cannot resolve it', [replica('a'), replica('b', { resolved: false })], 'a'],
  ['one that is stopping', [replica('a'), replica('b', {}, { metadata: { deletionTimestamp: 'now' } })], 'a'],
  ['one whose device is gone', [replica('a'), replica('deleted')], 'a'],
  ['those that lead to its earlier address', [replica('a', { address: 'other.ts.net' })], ''],
  ['its earlier ports, once another has the new', [replica('a'), replica('b', old)], 'a'],
  ['none while all have its earlier ports', [replica('a', old), replica('b', old)], 'a,b'],
  ['none while only an unready one has the new ports', [replica('a', {}, { ready: false }), replica('b', old)], 'a,b'],
])("a target's Service leaves out %s", (_name, replicas, routed) => {
  const routes = planRoutes({ replicas, egress: new Map([['db', wanted]]) }, [
    { replica: 0, id: 'deleted', missing: true },
  ]);
  expect([...routes].flatMap(([name, services]) => (services.includes('db') ? name : [])).join()).toBe(routed);
});

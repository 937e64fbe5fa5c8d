import fc from 'fast-check';
import { expect, test } from 'vitest';
import { planRemovals, planWave, stateOf, waveSize } from './waves.ts';

const revision = (registrationHash, clusterHash = 'c', key = 'k') => ({ key, registrationHash, clusterHash });
const [v1, v2, v3] = ['1', '2', '3'].map((hash) => revision(hash));

const installed = (given, status = {}) => ({
  metadata: { generation: 1 },
  spec: { revision: given },
  status: { observedGeneration: 1, phase: 'Current', taken: given, completed: true, ...status },
});
const broken = (given) => installed(given, { phase: 'Failed', completed: false });
const member = (cluster, installation, wanted = v2, reachable = true) => ({ cluster, installation, wanted, reachable });
const turns = (size, ...members) => Object.fromEntries(planWave(members, size));

test.for([
  [undefined, 10, Infinity],
  [3, 10, 3],
  ['25%', 10, 2],
  ['1%', 10, 1],
  ['100%', 10, Infinity],
])('maxUnavailable %j of %d clusters is %d', ([maxUnavailable, clusters, size]) => {
  expect(waveSize(maxUnavailable, clusters)).toBe(size);
});

test('a failed cluster keeps its place, and gets the correction first', () => {
  expect(turns(1, member('a', installed(v1)), member('b', broken(v2)))).toEqual({});
  expect(turns(1, member('a', installed(v1), v3), member('b', broken(v2), v3))).toEqual({ b: v3 });
});

test("a failed cluster's own variables can be corrected", () => {
  const fixed = revision('2', 'fixed');
  expect(turns(1, member('a', installed(v1)), member('b', broken(v2), fixed))).toEqual({ b: fixed });
});

test('a turn that an unreachable cluster has not begun is taken back before it is given to another', () => {
  const next = member('b', installed(v1));
  expect(turns(1, member('a', installed(v2, { taken: v1 }), v2, false), next)).toEqual({ a: v1 });
  expect(turns(1, member('a', installed(v1), v2, false), next)).toEqual({ b: v2 });
});

test('a cluster that is lost after it was healthy halts that change, but not a newcomer or the next change', () => {
  const lost = (wanted) => member('a', installed(v2), wanted, false);
  expect(turns(1, lost(v2), member('b', installed(v1)))).toEqual({});
  expect(turns(1, lost(v2), member('b', undefined))).toEqual({ b: v2 });
  expect(turns(1, lost(v3), member('b', installed(v1), v3))).toEqual({ b: v3 });
});

test('one failure stops the rest, although places are free', () => {
  expect(turns(3, member('a', broken(v2)), member('b', installed(v1)), member('c', undefined))).toEqual({});
  const relapsed = member('a', installed(v2, { phase: 'Failed' }));
  expect(turns(3, relapsed, member('b', installed(v1)), member('c', undefined))).toEqual({ c: v2 });
});

test('a fix goes to every broken cluster at once, and to no other', () => {
  const unhealthy = { phase: 'Failed', conditions: [{ type: 'Healthy', status: 'False', reason: 'Unhealthy' }] };
  const members = [...'bcd'].map((name) => member(name, installed(v2, unhealthy), v3));
  expect(turns(1, member('a', installed(v1), v3), ...members)).toEqual({ b: v3, c: v3, d: v3 });
});

test('removals take the places that changes leave, and none while a cluster has failed', () => {
  const leavers = [member('z', installed(v1)), member('x', installed(v1), v2, false), member('y', installed(v1))];
  const going = (size, ...members) => planRemovals(members, leavers, size).map(({ cluster }) => cluster);
  expect(going(1)).toEqual(['y']);
  expect(going(1, member('a', installed(v2, { phase: 'Updating', completed: false })))).toEqual([]);
  expect(going(3, member('a', broken(v2)))).toEqual([]);
  expect(going(Infinity)).toEqual(['x', 'y', 'z']);
});

test('a halted rollout stays halted when the key is lost', () => {
  const wanted = revision('x', 'y', 'new key');
  const waiting = member('a', installed(v1), wanted);
  expect(turns(1, waiting, member('b', broken(v2), wanted))).toEqual({ b: wanted });
  expect(turns(1, waiting, member('b', broken(v2), wanted, false))).toEqual({});
});

test('whatever comes and goes, a bad change reaches at most one wave, and a good one reaches all', () => {
  const moves = fc.array(fc.tuple(fc.constantFrom('plan', 'work', 'flip'), fc.nat(5)), { maxLength: 80, size: 'max' });
  const property = fc.property(fc.integer({ min: 1, max: 5 }), moves, (size, steps) => {
    const members = [...'abcdef'].map((name) => member(name, installed(v1)));
    const plan = () => {
      for (const [name, given] of planWave(members, size))
        members.find(({ cluster }) => cluster === name).installation.spec.revision = given;
    };
    const work = (each) => {
      const given = each.installation.spec.revision;
      if (each.reachable && given === each.wanted) each.installation = given === v2 ? broken(v2) : installed(given);
    };
    for (const [move, index] of steps) {
      if (move === 'plan') plan();
      else if (move === 'work') work(members[index]);
      else members[index].reachable = !members[index].reachable;
    }
    expect(members.filter(({ installation }) => installation.status.taken === v2).length).toBeLessThanOrEqual(size);

    for (const each of members) Object.assign(each, { wanted: v3, reachable: true });
    for (let wave = 0; wave < members.length / size; wave++) {
      plan();
      members.forEach(work);
    }
    expect(members.map(stateOf)).toEqual(members.map(() => 'current'));
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

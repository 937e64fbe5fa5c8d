import { statusOf } from '../../../delivery/workload-state/status.ts';
import { formatState } from '../../../delivery/workload-state/index.ts';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { adopted, CHANGED_AT, observed, pod, stepWith } from '../../../../test/support/observed.ts';

fc.configureGlobal({ seed: 2 });

/** What is delivered, after the quiet period, when a workload in this state finds this content. */
function deliveredFor(state, data, options?) {
  const first = stepWith(state, observed(data, options));
  const later = { ...options, now: 300_000, noticed: first.noticed };
  return first.begun ?? stepWith(first.state, observed(data, later)).begun;
}

describe('with the template as recorded', () => {
  const name = fc.constantFrom('a', 'b', 'c', '__proto__');
  const data = fc.array(fc.tuple(name, fc.constantFrom('1', '2'))).map((entries) => Object.fromEntries(entries));
  const choice = fc.oneof(fc.record({ keys: fc.uniqueArray(name) }), fc.record({ except: fc.uniqueArray(name) }));
  const covers = ({ keys, except }, each) => (keys ? keys.includes(each) : !except.includes(each));
  const valueOf = (values, each) => (Object.hasOwn(values, each) ? values[each] : undefined);

  test('exactly the keys that changed, and that count both before and after, are delivered', () =>
    fc.assert(
      fc.property(data, data, choice, choice, (before, after, chosenBefore, chosenAfter) => {
        const begun = deliveredFor(adopted(before, { references: [chosenBefore] }), after, {
          references: [chosenAfter],
        });
        const due = ['__proto__', 'a', 'b', 'c'].filter(
          (each) =>
            valueOf(before, each) !== valueOf(after, each) && covers(chosenBefore, each) && covers(chosenAfter, each),
        );
        expect(begun?.causes[0].keys ?? []).toEqual(due);
      }),
      { numRuns: 1000 },
    ));

  test('every delivery has a new fingerprint, even back to old content', () => {
    let state = adopted({ a: '1' });
    const fingerprints = ['2', '1', '2', '1'].map((a) => {
      const template = { fingerprint: state.fingerprint };
      const next = stepWith(state, observed({ a }, { template })).state;
      state = { ...next, history: undefined, delivery: { ...next.delivery, phase: 'Succeeded', finishedAt: 0 } };
      return state.fingerprint;
    });
    expect(new Set(fingerprints).size).toBe(4);
  });

  test('a source with thousands of keys keeps the record small, and its changes are still seen', () => {
    const many = Object.fromEntries(Array.from({ length: 5000 }, (_, index) => [`key-${index}`, '1']));
    const state = adopted(many);
    expect(formatState(state).length).toBeLessThan(300);
    expect(deliveredFor(state, many)).toBeUndefined();
    expect(deliveredFor(state, { ...many, 'key-7': '2' }).causes).toEqual([
      { source: 'configmap/app', keys: undefined },
    ]);
  });

  test.for([
    ['a live key', { a: '2', b: '1' }, {}, 'refresh'],
    ['a key that is also in env', { a: '1', b: '2' }, {}, 'restart'],
    ['an immutable source', { a: '2', b: '1' }, { immutable: true }, 'restart'],
  ])('a reload is decided for each change: %s', ([, after, state, action]) => {
    const options = { references: [{ live: true }, { keys: ['b'] }], action: 'refresh', state };
    expect(deliveredFor(adopted({ a: '1', b: '1' }, options), after, options).action).toBe(action);
  });

  test('a source that was immutable needs a restart also after it was re-created mutable with the same data', () => {
    const options = { references: [{ live: true }], action: 'refresh' };
    const wasImmutable = adopted({ a: '1' }, { ...options, state: { immutable: true } });
    const { state, effects } = stepWith(wasImmutable, observed({ a: '1' }, options));
    expect([effects, deliveredFor(state, { a: '2' }, options).action]).toEqual([[], 'restart']);
  });
});

describe('when the template changed too', () => {
  test.for([
    ['a new pod made before the change', { createdAt: CHANGED_AT - 1000 }, [1, 2], true],
    ['a new pod made after it', { createdAt: CHANGED_AT + 1000 }, [2, 1], false],
    ['a tie, with the source seen first', {}, [1, 2], false],
    ['a tie, with the template seen first', {}, [2, 1], true],
    ['a tie, with neither seen', {}, [], true],
    ['an old pod that their rollout replaces', { createdAt: 0, current: false }, [], false],
    ['an old pod that is going', { createdAt: 0, terminating: true }, [], false],
  ])('%s', ([, times, [sourceSeenAt, templateSeenAt], delivers]) => {
    const options = {
      state: { seenAt: sourceSeenAt },
      template: { digest: 'new', seenAt: templateSeenAt },
      pods: [pod('a', { createdAt: CHANGED_AT, ...times })],
    };
    const { pending, delivery } = stepWith(adopted({ a: '1' }), observed({ a: '2' }, options)).state;
    expect(pending !== undefined || delivery?.action === 'restart').toBe(delivers);
  });

  test('a removal, of which the server keeps no time, counts from when it was noticed', () => {
    const options = { template: { digest: 'new' }, pods: [pod('a', { createdAt: CHANGED_AT + 50_000 })] };
    const stateAfter = (state) =>
      statusOf(stepWith(adopted({ a: '1' }), observed({}, { ...options, state })).state).state;
    expect([stateAfter({}), stateAfter({ seenAt: CHANGED_AT })]).toEqual(['Waiting', 'Current']);
  });
});

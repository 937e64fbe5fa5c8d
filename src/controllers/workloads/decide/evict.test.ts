import { describe, expect, test } from 'vitest';
import { delivering, judge as judgeState, pod } from '../../../../test/support/observed.ts';
import { HOUR } from '../../../kube/clock.ts';
import { argoRollout } from '../kinds/argo-rollout.ts';
import { explainRefusal } from './evict.ts';

const evicts = (name) => ({ effects: [{ type: 'evict', pod: { metadata: { name } } }] });
const judge = (options) => judgeState(delivering('evict'), options);

describe('an eviction', () => {
  const fresh = { createdAt: 20_000 };
  test.for([
    ['takes the last pod first', [pod('a-2'), pod('a-10')], 30_000, evicts('a-10')],
    ['takes a pod that is not ready first', [pod('a', { ready: false }), pod('b')], 30_000, evicts('a')],
    ['waits out the second of the change', [pod('a'), pod('b')], 10_400, { requeueAfterMs: 600 }],
    [
      'waits for a pod to go',
      [pod('a'), pod('b', { terminating: true }), pod('c', fresh)],
      30_000,
      { requeueAfterMs: 2000 },
    ],
    ['waits for a replacement to exist', [pod('a')], 30_000, { requeueAfterMs: 2000 }],
    [
      'reports one that does not become ready',
      [pod('a'), pod('b', { ...fresh, ready: false })],
      HOUR,
      { event: 'failed', trouble: { type: 'deadline' } },
    ],
    ['ends when all are new and ready', [pod('a', fresh), pod('b', fresh)], 30_000, { event: 'finished' }],
  ])('%s', ([, pods, now, expected]) => {
    expect(judge({ pods, now, rollout: { replicas: 2 } })).toMatchObject(expected);
  });

  test.for(['progressing', 'paused', 'failed'])(
    'of a Rollout that is %s goes one pod at a time, like any other',
    (phase) => {
      const options = { kind: argoRollout, rollout: { phase }, now: 30_000 };
      expect(judge({ ...options, pods: [pod('a')] })).toMatchObject(evicts('a'));
      expect(judge({ ...options, pods: [pod('a', fresh)] }).event).toBe('finished');
    },
  );

  test('never takes a pod that was made after it began, though that pod lacks the change', () => {
    const stale = { 'configmap/app': { containers: ['app'], copy: { digest: 'before', hasEveryKey: true } } };
    const progress = judge({ pods: [pod('again', { ...fresh, reads: stale })], now: 30_000 });
    expect([progress.effects, progress.why.reason]).toEqual([undefined, 'NotReplaced']);
  });

  test('tells a budget that will allow it from those that never will', () => {
    const budget = (status) => ({ status: { expectedPods: 2, desiredHealthy: 1, ...status } });
    const cases = [
      [budget({})],
      [budget({ desiredHealthy: 2 })],
      [budget({ conditions: [{ reason: 'SyncFailed' }] })],
      [budget({}), budget({})],
    ];
    expect(cases.map((budgets) => explainRefusal(budgets).reason)).toEqual([
      'DisruptionBudget',
      'EvictionRefused',
      'EvictionRefused',
      'EvictionRefused',
    ]);
  });
});

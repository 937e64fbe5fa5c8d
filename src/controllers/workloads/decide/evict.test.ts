import { describe, expect, test } from 'vitest';
import { observed, openDelivery, pod } from '../../../../test/support/observed.ts';
import { HOUR } from '../../../kube/clock.ts';
import { argoRollout } from '../kinds/argo-rollout.ts';
import { explainRefusal, judgeEviction } from './evict.ts';

const evicts = (name) => ({ effects: [{ type: 'evict', pod: { metadata: { name } } }] });
const judge = (options) => judgeEviction(openDelivery('Evicting', 'evict'), observed({}, options));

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
      { why: { reason: 'RolloutFailed' } },
    ],
    ['ends when all are new and ready', [pod('a', fresh), pod('b', fresh)], 30_000, { outcome: 'finished' }],
  ])('%s', ([, pods, now, expected]) => {
    expect(judge({ pods, now, rollout: { replicas: 2 } })).toMatchObject(expected);
  });

  test.for(['progressing', 'paused', 'failed'])('of a Rollout that is %s is judged by its pods', (phase) => {
    const options = { kind: argoRollout, rollout: { phase }, now: 30_000 };
    expect(judge({ ...options, pods: [pod('a')] })).toEqual({ outcome: 'under-way', requeueAfterMs: 2000 });
    expect(judge({ ...options, pods: [pod('a', fresh)] }).outcome).toBe('finished');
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

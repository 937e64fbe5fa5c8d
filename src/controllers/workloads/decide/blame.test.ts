import { describe, expect, test } from 'vitest';
import { delivering, judge, observed, pod } from '../../../../test/support/observed.ts';
import { followDelivery } from './judge.ts';

const exits = (count, container = 'app', startedAt = 20_000) => ({
  ready: false,
  failures: [{ container, reason: 'Error', exitCode: 1, exits: count, startedAt, at: startedAt }],
});
const fresh = (name, extra) => pod(name, { createdAt: 20_000, ...extra });
const unready = { ready: false, unreadyContainers: [{ name: 'app', startedAt: 20_000 }] };
const rollout = { phase: 'progressing' };

/** `blamed`, why the change is not blamed, or `none` if the delivery has not failed. */
function verdictOn(pods, { now = 30_000, state = {}, delivery = {}, ...options } = {}) {
  const before = { ...delivering('restart', delivery), rolledOut: { spec: 'old', readyIn: 2000 }, ...state };
  const { failure } = followDelivery(before, observed({}, { rollout, pods, now, ...options })).state.delivery;
  return failure ? (failure.notBlamed ?? 'blamed') : 'none';
}

describe('a change', () => {
  const pull = {
    ready: false,
    failures: [{ container: 'app', reason: 'ImagePullBackOff', exits: 0, startedAt: 20_000 }],
  };
  const evicted = (name, byItself) => fresh(name, { ready: false, ended: { reason: 'Evicted', byItself } });
  test.for([
    ['a third exit', [fresh('a', exits(3))], {}, 'blamed'],
    ['a second exit', [fresh('a', exits(2))], {}, 'none'],
    ['one exit in each of three pods', ['a', 'b', 'c'].map((name) => fresh(name, exits(1))), {}, 'none'],
    [
      'one exit in each of three pods in a row',
      [fresh('c', exits(1))],
      { delivery: { exitedPods: ['a', 'b'] } },
      'blamed',
    ],
    ['a sidecar that reads nothing', [fresh('a', exits(3, 'proxy'))], {}, 'other-cause'],
    ['an image pull', [fresh('a', pull)], {}, 'other-cause'],
    ['59 s unready', [fresh('a', unready)], { now: 79_000 }, 'none'],
    ['a minute unready', [fresh('a', unready)], { now: 80_000 }, 'blamed'],
    [
      'a minute unready where old pods took 30 s',
      [fresh('a', unready), pod('old', { readyChangedAt: 30_000 })],
      { now: 80_000 },
      'none',
    ],
    ['a lost node', [fresh('a', { ready: false })], { now: 500_000 }, 'none'],
    [
      'a deadline with a pod that was never scheduled',
      [fresh('a', { ready: false, scheduled: false })],
      { rollout: { phase: 'failed' } },
      'other-cause',
    ],
    ['three pods that the kubelet ended', ['a', 'b', 'c'].map((name) => evicted(name, true)), {}, 'blamed'],
    ['three pods that their node ended', ['a', 'b', 'c'].map((name) => evicted(name, false)), {}, 'none'],
    ['exits that an old pod shares', [fresh('a', exits(3)), pod('old', exits(9, 'app', 25_000))], {}, 'shared'],
    ['exits that began before it', [fresh('a', exits(3))], { delivery: { wasFailing: true } }, 'shared'],
    ['exits with a new image', [fresh('a', exits(3))], { template: { spec: 'new' } }, 'new-spec'],
  ])('and %s', ([, pods, options, expected]) => expect(verdictOn(pods, options)).toBe(expected));

  test('that an init container reads explains the exits of any container', () => {
    const reads = { 'configmap/app': { containers: ['render'] } };
    expect(verdictOn([fresh('a', { ...exits(3), reads, initContainers: ['render'] })])).toBe('blamed');
  });

  test('is not finished while a pod that has exited once is still proving itself', () => {
    const failures = [{ ...exits(1).failures[0], recoveredAt: 21_000 }];
    const eventAt = (now) => judge(delivering('restart'), { pods: [fresh('a', { failures })], now }).event;
    expect([eventAt(30_000), eventAt(41_000)]).toEqual(['progressing', 'finished']);
  });
});

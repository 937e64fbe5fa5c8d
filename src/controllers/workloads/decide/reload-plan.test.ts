import { describe, expect, test } from 'vitest';
import { delivering, judge, pod } from '../../../../test/support/observed.ts';
import { afterStep, PROGRESS } from '../../../delivery/pod-progress.ts';
import { MINUTE } from '../../../kube/clock.ts';
import { whyNotReloadable } from './reload-plan.ts';

/** Follows the plan for five minutes. Progress goes through the pods' annotations alone, as it does across a restart. */
function reload(pods, answer, action = 'http', steps = []) {
  for (let now = 20_000; ;) {
    const plan = judge(delivering(action), { pods, now });
    if (plan.event === 'finished' || now > 5 * MINUTE)
      return {
        ...plan,
        calls: steps
          .filter((step) => step.startsWith('call'))
          .map((step) => step.split(' ')[1])
          .join(''),
      };
    for (const { pod, progress, step } of plan.effects[0]?.steps ?? []) {
      steps.push(`${step} ${pod.metadata.name} ${(now - 20_000) / 1000}`);
      pod.metadata.annotations = {
        [PROGRESS]: JSON.stringify(afterStep(progress, step === 'call' ? answer(pod.metadata.name) : undefined, now)),
      };
    }
    now += Math.max(0, plan.requeueAfterMs);
  }
}

describe('a reload', () => {
  const three = () => ['a', 'b', 'c'].map((name) => pod(name));

  test('nudges twice, calls, and calls again after the worst case; one pod first; and a newer pod not at all', () => {
    const taken = [];
    const pods = [pod('a'), pod('b'), pod('new', { createdAt: 11_000 }), pod('unplaced', { scheduled: false })];
    expect(reload(pods, () => ({ accepted: true }), 'http', taken).event).toBe('finished');
    expect(taken).toEqual([
      'nudge a 0',
      'nudge a 1',
      'call a 2.3',
      'nudge b 2.3',
      'nudge b 3.3',
      'call b 4.6',
      'call a 92.3',
      'call b 94.6',
    ]);
  });

  test('by refresh only nudges, and all pods at once', () => {
    const taken = [];
    reload([pod('a'), pod('b')], undefined, 'refresh', taken);
    expect(taken).toEqual(['nudge a 0', 'nudge b 0', 'nudge a 1', 'nudge b 1']);
  });

  test('stops at a rejection', () => {
    expect(reload(three(), () => ({ rejected: 'HTTP 500' }))).toMatchObject({
      calls: 'aa',
      event: 'failed',
      trouble: { type: 'rejected', pod: 'a', detail: 'HTTP 500' },
    });
  });

  test('goes on if the rejection was only of files that had not been refreshed yet', () => {
    let calls = 0;
    expect(reload(three(), () => (calls++ === 0 ? { rejected: 'HTTP 500' } : { accepted: true }))).toMatchObject({
      calls: 'aabcbc',
      event: 'finished',
    });
  });

  test.for([
    [false, 'bcbc'],
    [true, ''],
  ])('retries a silent pod with back-off; if it may have got the call (%s), the others wait', ([reached, others]) => {
    const { calls, why } = reload(three(), (name) =>
      name === 'a' ? { unanswered: 'no', reached } : { accepted: true },
    );
    expect([calls.replaceAll('a', ''), calls.replace(/[bc]/g, '').length, why.reason]).toEqual([
      others,
      9,
      'PodNotAnswering',
    ]);
  });

  test('reports a pod that never starts', () => {
    expect(reload([pod('a', { running: false })]).why.message).toContain('it is not running');
  });

  test("is refused where the address or PID 1 is not the app's", () => {
    expect(whyNotReloadable({ action: 'http' }, { hostNetwork: true })).toContain('hostNetwork');
    expect(whyNotReloadable({ action: 'signal' }, { sharesProcesses: true })).toContain('shareProcessNamespace');
    expect(whyNotReloadable({ action: 'refresh' }, { hostNetwork: true, sharesProcesses: true })).toBeUndefined();
  });
});

import { expect, test } from 'vitest';
import { observed, openDelivery, pod } from '../../../../test/support/observed.ts';
import { HOUR, MINUTE } from '../../../kube/clock.ts';
import { argoRollout } from '../kinds/argo-rollout.ts';
import { statefulSet } from '../kinds/stateful-set.ts';
import { judgeRollout } from './rollout-progress.ts';

const judge = (options) => judgeRollout(openDelivery('Rolling', 'restart'), observed({}, options));

test("a set's rollout fails only when it has made no pod for the timeout", () => {
  const options = { kind: statefulSet, rollout: { phase: 'progressing', replicas: 100 }, now: HOUR };
  expect(judge({ ...options, pods: [pod('a', { createdAt: HOUR - MINUTE })] }).outcome).toBe('under-way');
  expect(judge({ ...options, pods: [pod('a', { createdAt: HOUR - 11 * MINUTE })] }).why.reason).toBe('RolloutFailed');
});

test('a Healthy Rollout is under way while its old pods wait out scaleDownDelaySeconds', () => {
  const [old, fresh] = [pod('old', { current: false }), pod('new', { createdAt: 20_000 })];
  expect(judge({ kind: argoRollout, pods: [old, fresh] }).outcome).toBe('under-way');
  expect(judge({ kind: argoRollout, pods: [fresh] }).outcome).toBe('finished');
});

test('a new pod that stays unready is named after 30 s', () => {
  const options = { rollout: { phase: 'progressing' }, pods: [pod('slow', { createdAt: 20_000, ready: false })] };
  expect(judge({ ...options, now: 45_000 }).why).toBeUndefined();
  expect(judge({ ...options, now: 50_000 }).why.message).toContain('Pod slow is not ready');
});

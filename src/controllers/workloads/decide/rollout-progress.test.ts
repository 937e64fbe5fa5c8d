import { expect, test } from 'vitest';
import { delivering, judge as judgeState, pod } from '../../../../test/support/observed.ts';
import { HOUR, MINUTE } from '../../../kube/clock.ts';
import { argoRollout } from '../kinds/argo-rollout.ts';
import { kindFrom } from '../kinds/described/adapter.ts';
import { PRESETS } from '../kinds/described/presets.ts';
import { parseDescription } from '../kinds/described/schema.ts';
import { statefulSet } from '../kinds/stateful-set.ts';

const judge = (options) => judgeState(delivering('restart'), options);

test("a set's rollout fails only when it has made no pod for the timeout", () => {
  const options = { kind: statefulSet, rollout: { phase: 'progressing', replicas: 100 }, now: HOUR };
  expect(judge({ ...options, pods: [pod('a', { createdAt: HOUR - MINUTE })] }).event).toBe('progressing');
  expect(judge({ ...options, pods: [pod('a', { createdAt: HOUR - 11 * MINUTE })] }).trouble.type).toBe('deadline');
});

test('a Healthy Rollout is under way while its old pods wait out scaleDownDelaySeconds', () => {
  const [old, fresh] = [pod('old', { current: false }), pod('new', { createdAt: 20_000 })];
  expect(judge({ kind: argoRollout, pods: [old, fresh] }).event).toBe('progressing');
  expect(judge({ kind: argoRollout, pods: [fresh] }).event).toBe('finished');
});

test('a new pod that stays unready is named after 30 s', () => {
  const options = { rollout: { phase: 'progressing' }, pods: [pod('slow', { createdAt: 20_000, ready: false })] };
  expect(judge({ ...options, now: 45_000 }).why).toBeUndefined();
  expect(judge({ ...options, now: 50_000 }).why.message).toContain('Pod slow is not ready');
});

test.for(['restart', 'refresh'])('pods that were replaced by hand during a %s must be ready', (action) => {
  const options = { rollout: { phase: 'on-delete' }, pods: [pod('new', { createdAt: 20_000, ready: false })] };
  const eventAt = (now) => judgeState(delivering(action), { ...options, now }).event;
  expect([eventAt(30_000), eventAt(HOUR)]).toEqual(['progressing', 'failed']);
});

test.for(['restart', 'evict'])("a StatefulSet's first pod that was never ready is replaced by a %s", (action) => {
  const options = { kind: statefulSet, rollout: { phase: 'progressing', replicas: 2 } };
  const pods = [pod('web-0', { ready: false, current: false })];
  expect(judgeState(delivering(action), { ...options, pods }).effects).toMatchObject([{ type: 'evict' }]);
});

test('a failed re-run that its TTL has removed stays failed until a later run succeeds', () => {
  const eventWith = (run) => judgeState(delivering('rerun', { phase: 'Failed' }), { run }).event;
  const runs = [{ expires: true }, { expires: true, lastSucceededAt: 20_000 }, {}];
  expect(runs.map(eventWith)).toEqual(['unchanged', 'finished', 'finished']);
});

test('a rollout whose pods are refused says why', () => {
  const rollout = { phase: 'progressing', cannotCreatePods: 'exceeded quota: pods' };
  expect(judge({ rollout, pods: [pod('old')] }).why.message).toContain('New pods are refused: exceeded quota: pods');
});

test('a rollout that its controller still calls done is not finished while no pod is ready', () => {
  const state = delivering('rollout', { template: 'old', generation: 1 });
  const pods = [pod('new', { createdAt: 199_000, ready: false })];
  expect(judgeState(state, { pods }).event).toBe('progressing');
});

test('a primary that CloudNativePG restarts in place is named, and is not taken to have the change', () => {
  const kind = kindFrom(parseDescription(PRESETS['cnpg-clusters'][0], 'the preset'), 'Cluster');
  const pods = [pod('db-1'), pod('db-2', { createdAt: 20_000 })];
  expect(judge({ kind, pods }).event).toBe('progressing');
  expect(judge({ kind, pods, now: HOUR }).trouble).toMatchObject({
    notBlamed: 'other-cause',
    detail: expect.stringContaining('pod db-1 was not replaced'),
  });
});

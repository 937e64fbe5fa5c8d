import { expect, test } from 'vitest';
import { statusOf } from '../delivery/workload-state/status.ts';
import { progressOf, runningStage } from './change-progress.ts';

const [DB, APP] = ['secret/db', 'configmap/app'];
const failure = { type: 'deadline', reason: 'RolloutFailed', since: 1 };
const delivery = (source, phase, extra = {}) => ({
  delivery: { phase, action: 'restart', causes: [{ source }], startedAt: 1, failure, ...extra },
});
const pending = (source, reason) => ({ pending: { causes: [{ source }], wait: { reason, message: '', since: 1 } } });
const rolledBack = (source) => ({
  ...delivery(source, 'RolledBack'),
  verdicts: { [source]: { revertedBy: 'rollback' } },
});
const missing = (message) => ({ blocked: { reason: 'MissingSource', message } });
const standing = (record, { isActedOn = true, status = {} } = {}) => ({
  source: DB,
  record,
  status: { ...statusOf(record), ...status },
  isActedOn,
});

test.for([
  ['has it', delivery(DB, 'Succeeded'), 'delivered', 'delivered'],
  ['is getting it', delivery(DB, 'Progressing'), 'delivering', 'delivering'],
  ['is soaking it', delivery(DB, 'Soaking'), 'delivering', 'delivering'],
  ['waits for a window', pending(DB, 'Window'), 'waiting', 'waiting'],
  ['is only notified', pending(DB, 'Notify'), 'stuck', 'unknown'],
  ['failed on it', delivery(DB, 'Failed'), 'stuck', 'unknown'],
  ['was rolled back', rolledBack(DB), 'stuck', 'unknown'],
  ['has a mistyped annotation', { blocked: { reason: 'InvalidAnnotation' } }, 'stuck', 'unknown'],
  ['lacks one of its keys', missing(`${DB} has no key a`), 'stuck', 'unknown'],
  ['lacks another source', missing(`${DB}-2 does not exist`), 'delivered', 'unknown'],
  ['cannot get it for lack of another', { ...missing(`${APP} does not exist`), ...pending(DB) }, 'stuck', 'unknown'],
  ['failed, and waits for the fix', { ...delivery(DB, 'Failed'), ...pending(DB, 'RolloutCap') }, 'waiting', 'waiting'],
  ['waits for another source', pending(APP, 'Window'), 'delivered', 'unknown'],
  ['failed on another source', delivery(APP, 'Failed'), 'delivered', 'unknown'],
  ['had another source rolled back', rolledBack(APP), 'delivered', 'unknown'],
  [
    'gets it along with another',
    { ...delivery(APP, 'Progressing'), history: { [DB]: [] } },
    'delivering',
    'delivering',
  ],
])('a workload that %s', ([, record, once, before]) => {
  expect([true, false].map((isActedOn) => progressOf(standing(record, { isActedOn })))).toEqual([once, before]);
});

test('a record that the check has overruled is not believed', () => {
  const status = { state: 'Waiting', reason: 'QuietPeriod' };
  expect(progressOf(standing(delivery(DB, 'Succeeded'), { status }))).toBe('unknown');
});

test('opting in after the change does not count as having it, until the older pods are gone', () => {
  const record = { rolledOut: { olderPods: { sources: [DB] } } };
  const statuses = [{ message: '2 pods are older' }, {}];
  expect(statuses.map((status) => progressOf(standing(record, { status })))).toEqual(['unknown', 'delivered']);
});

test('the running stage is that of this change, and only while others wait for it', () => {
  const given = (phase, stage, startedAt) => delivery(DB, phase, { stages: { [DB]: { number: stage } }, startedAt });
  const others = [given('Succeeded', 3, 1), given('Succeeded', 1, 10), given('Progressing', 2, 20)];
  const stageWith = (last) => runningStage([...others, last].map((record) => standing(record)));
  expect(stageWith({ ...given('Succeeded', 3, 2), ...pending(DB, 'Stage') })).toBe(2);
  expect(stageWith(pending(DB, 'Window'))).toBeUndefined();
  expect(stageWith(pending(APP, 'Stage'))).toBeUndefined();
});

import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { key, observed, pod, stepWith } from '../../../../test/support/observed.ts';
import { formatRecord, parseRecord } from '../../../delivery/record.ts';
import { deliveryStateOf } from '../../../delivery/workload-state/states.ts';
import { statusOf } from '../../../delivery/workload-state/status.ts';
import { recordOfState, stateFromRecord } from '../../../delivery/workload-state/stored.ts';

fc.configureGlobal({ seed: 2 });

describe('a record', () => {
  // Stored records and their digests must mean the same to every later release, or an upgrade restarts workloads.
  const released =
    '{"v":1,"key":"d62c0f3b","template":"old","fingerprint":"1dacb61c654da057","sources":{"configmap/app":{"digest":"021e2aee724a6ee8","values":["a=e239fa5120c30891"]}},"delivery":{"action":"restart","causes":[{"source":"configmap/app","keys":["a"]}],"id":"1dacb61c654da057","seenAt":150000,"changedAt":100000,"startedAt":200000}}';

  test('of format 1 still opens, and still matches its content', () => {
    const record = parseRecord(released);
    const template = { digest: record.template, fingerprint: record.fingerprint };
    const options = { template, rollout: { phase: 'progressing' }, pods: [] };
    const unchanged = stepWith(stateFromRecord(record), observed({ a: '2' }, options));
    expect([unchanged.effects, recordOfState(unchanged.state)]).toMatchObject([[], JSON.parse(released)]);
    expect(stepWith(stateFromRecord(record), observed({ a: '3' }, options)).effects).toMatchObject([{ type: 'begin' }]);
  });

  test('in any shape that parses can be stepped from, and gives a record that parses', () => {
    const sometimes = (arbitrary) => fc.option(arbitrary, { nil: undefined, freq: 2 });
    const time = fc.constantFrom(0, 99_000, 150_000, 199_000, 8e15);
    const source = fc.constantFrom('configmap/app', 'secret/other', '/');
    const causes = fc.array(fc.record({ source, keys: sometimes(fc.array(fc.string(), { maxLength: 2 })) }));
    const history = sometimes(fc.dictionary(source, fc.array(fc.record({ digest: fc.string(), since: time }))));
    const reason = fc.constantFrom('Window', 'MissingSource', 'ConfigRejected', 'OnDelete', 'Confirming', 'Later');
    const state = fc.constantFrom('Waiting', 'Delivering', 'Stale', 'Blocked');
    const hold = sometimes(fc.record({ state, reason, message: fc.string(), since: time }));
    const flag = sometimes(fc.constant(true));
    const action = fc.constantFrom('restart', 'refresh', 'http', 'signal', 'evict', 'rerun', 'rollout', 'none');
    const change = { seenAt: time, changedAt: time, causes, history, hold };
    const delivery = fc.record({
      ...change,
      action,
      id: fc.constantFrom('1dacb61c654da057', ''),
      startedAt: time,
      finishedAt: sometimes(time),
      generation: sometimes(fc.integer()),
      stalled: flag,
      failed: flag,
      takenBack: flag,
    });
    const fields = fc.record({
      key: fc.constantFrom(key.id, 'lost'),
      uid: fc.constantFrom('web', 'other', undefined),
      pending: sometimes(fc.record(change)),
      delivery: fc.option(delivery, { nil: undefined }),
      hold,
    });
    const mode = fc.constantFrom('restart', 'refresh', 'http', 'evict', 'notify');

    const reached = new Set();
    const property = fc.property(fields, mode, fc.constantFrom('2', '3'), (fields, action, a) => {
      const before = stateFromRecord(parseRecord(JSON.stringify({ ...JSON.parse(released), ...fields })));
      reached.add(before.name).add(deliveryStateOf(before).name);
      const after = stepWith(before, observed({ a }, { action, pods: [pod('old')] })).state;
      const reread = stateFromRecord(parseRecord(formatRecord(recordOfState(after))));
      expect(reread.baseline.key).toBe(key.id);
      // Only the short quiet period is left out of the record.
      if (after.name !== 'Pending' || after.hold) expect(statusOf(reread)).toEqual(statusOf(after));
    });
    fc.assert(property, { numRuns: 2000 });
    expect([...reached].sort().join(' ')).toBe(
      'Blocked Current Evicting Failed Pending Reloading Rerunning Rolling Stalled TakenBack',
    );
  });

  test('that names a source like an inherited property is none', () => {
    expect(parseRecord(released.replace('"source":"configmap/app"', '"source":"constructor"'))).toBeUndefined();
  });

  test('of any other text is none', () =>
    fc.assert(fc.property(fc.oneof(fc.string(), fc.json()), (text) => parseRecord(text) === undefined)));
});

import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { key, observed, pod, stepWith } from '../../../test/support/observed.ts';
import { formatState, parseState, workloadStatusOf } from './index.ts';
import { statusOf } from './status.ts';

fc.configureGlobal({ seed: 2 });

describe('a record of format 1', () => {
  // Stored records and their digests must mean the same to every later release, or an upgrade restarts workloads.
  const released =
    '{"v":1,"key":"d62c0f3b","template":"old","fingerprint":"1dacb61c654da057","sources":{"configmap/app":{"digest":"021e2aee724a6ee8","values":["a=e239fa5120c30891"]}},"delivery":{"action":"restart","causes":[{"source":"configmap/app","keys":["a"]}],"id":"1dacb61c654da057","seenAt":150000,"changedAt":100000,"startedAt":200000}}';
  const withFields = (fields) => JSON.stringify({ ...JSON.parse(released), ...fields });
  const template = { digest: 'old', spec: 'old', sources: ['configmap/app'] };
  const read = (text) => parseState(text, () => ({ uid: 'web', namespace: 'shop', template, isPinned: () => false }));

  test('still opens, and still matches its content', () => {
    const options = { template: { fingerprint: '1dacb61c654da057' }, rollout: { phase: 'progressing' }, pods: [] };
    const unchanged = stepWith(read(released), observed({ a: '2' }, options));
    const { sources, delivery } = JSON.parse(released);
    expect(unchanged).toMatchObject({ effects: [], state: { sources, delivery } });
    expect(stepWith(read(released), observed({ a: '3' }, options)).effects).toMatchObject([{ type: 'restart' }]);
  });

  const hold = (state, reason, message = 'Pod a failed.') => ({ state, reason, message, since: 5 });
  const pending = { seenAt: 1, changedAt: 1, causes: [{ source: 'configmap/app' }] };
  test.for([
    ['Current', undefined, { finishedAt: 7 }],
    ['Delivering', 'UnderWay', {}, { hold: undefined }],
    ['Delivering', 'Soaking', { soakingSince: 3 }],
    ['Stale', 'OnDelete', { stalled: true }],
    ['Stale', 'ConfigRejected', { stalled: true, failed: true }],
    ['Stale', 'TakenBack', { stalled: true, takenBack: true }],
    ['Stale', 'RolledBack', { stalled: true, failed: true, rolledBackAt: 4 }],
    ['Waiting', 'Window', { finishedAt: 7 }, { pending }],
    ['Blocked', 'MissingSource', { finishedAt: 7 }, { pending }],
  ])('that said %s %s still says so', ([state, reason, delivery, fields]) => {
    const record = { delivery: { ...JSON.parse(released).delivery, ...delivery }, hold: reason && hold(state, reason) };
    const status = workloadStatusOf(withFields({ ...record, ...fields }));
    expect([status.state, status.reason]).toEqual([state, reason]);
  });

  test('in any shape that parses can be stepped from, and gives a record that parses', () => {
    const sometimes = (arbitrary) => fc.option(arbitrary, { nil: undefined, freq: 2 });
    const time = fc.constantFrom(0, 99_000, 150_000, 199_000, 8e15);
    const source = fc.constantFrom('configmap/app', 'secret/other', '/');
    const causes = fc.array(fc.record({ source, keys: sometimes(fc.array(fc.string(), { maxLength: 2 })) }));
    const history = sometimes(fc.dictionary(source, fc.array(fc.record({ digest: fc.string(), since: time }))));
    const reason = fc.constantFrom('Window', 'MissingSource', 'ConfigRejected', 'OnDelete', 'Confirming');
    const hold = sometimes(fc.record({ reason, message: fc.string(), since: time }));
    const flag = sometimes(fc.constant(true));
    const change = { seenAt: time, changedAt: time, causes, history, hold };
    const delivery = fc.record({
      ...change,
      action: fc.constantFrom('restart', 'refresh', 'http', 'signal', 'evict', 'rerun', 'rollout', 'none'),
      id: fc.constantFrom('1dacb61c654da057', ''),
      ...{ startedAt: time, finishedAt: sometimes(time), rolledBackAt: sometimes(time) },
      ...{ generation: sometimes(fc.integer()), stalled: flag, failed: flag, takenBack: flag },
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
      const before = read(withFields(fields));
      reached.add(before.delivery?.phase ?? 'none');
      const after = stepWith(before, observed({ a }, { action, pods: [pod('old')] })).state;
      const reread = parseState(formatState(after));
      expect(reread.key).toBe(key.id);
      // Only the short quiet period is left out of the record.
      if (!after.pending || after.pending.wait) expect(statusOf(reread)).toEqual(statusOf(after));
    });
    fc.assert(property, { numRuns: 2000 });
    expect([...reached].sort().join(' ')).toBe('Failed Progressing RolledBack Succeeded Undone none');
  });

  test('that names a source like an inherited property is none', () => {
    expect(parseState(released.replace('"source":"configmap/app"', '"source":"constructor"'))).toBeUndefined();
  });
});

test('any other text is no record', () =>
  fc.assert(fc.property(fc.oneof(fc.string(), fc.json()), (text) => parseState(text) === undefined)));

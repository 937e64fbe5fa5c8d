import { expect, test } from 'vitest';
import { Store } from '../../../engine/store.ts';
import { COPY_REVISION, COPY_WORKLOAD } from '../../../sources/copy-marks.ts';
import { sourceMetadata } from '../../../sources/metadata.ts';
import { copyOf, findCopies, LAST_GOOD } from './copies.ts';

const NAMES = ['app', 'app-good', 'good', 'app-1', 'a.b', `${'x'.repeat(199)}-one`, `${'x'.repeat(199)}-two`];
const sourceNamed = (name) => ({ kind: 'ConfigMap', namespace: 'team', name });
const copiesOf = (name, uid) =>
  [
    ['second', 12],
    ['first', 1],
    [LAST_GOOD, 0],
  ].map(([revision, serial]) => ({ ...copyOf(sourceNamed(name), uid, revision, serial), revision, templateId: '' }));

const store = new Store(sourceMetadata.ConfigMap);
for (const uid of ['ours', 'theirs']) {
  for (const { name, namespace, revision } of NAMES.flatMap((source) => copiesOf(source, uid)))
    store.set({ metadata: { name, namespace, labels: { [COPY_WORKLOAD]: uid, [COPY_REVISION]: revision } } });
}

test.each(NAMES)("finds one workload's copies of the source %s, and no others", (name) => {
  const view = { list: (_watch, filter) => store.list(filter) };
  expect(findCopies(view, sourceNamed(name), 'ours')).toEqual(copiesOf(name, 'ours'));
});

test("does not go through the copies of the workload's other sources", () => {
  const listed = [];
  const list = (_watch, filter) => {
    listed.push(...store.list(filter));
    return listed;
  };
  findCopies({ list }, sourceNamed('app-1'), 'ours');
  expect(listed).toHaveLength(3);
});

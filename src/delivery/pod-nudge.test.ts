import { expect, test } from 'vitest';
import { nextNudge } from './pod-nudge.ts';
import { afterStep } from './pod-progress.ts';
import { PROGRESS, progressOf } from './pod-progress.ts';

const first = { write: { id: 'new', done: 1, at: 10_000 }, requeueAfterMs: 1000 };
const second = { write: { id: 'new', done: 2, at: 10_000 } };

test.for([
  ['never nudged', undefined, first],
  ['nudged for another delivery', { id: 'old', done: 2, at: 9000 }, first],
  ['nudged just now', { id: 'new', done: 1, at: 9500 }, { requeueAfterMs: 500 }],
  ['nudged a moment ago', { id: 'new', done: 1, at: 8000 }, second],
  ['nudged by a clock that is ahead', { id: 'new', done: 1, at: 99_000 }, second],
  ['with an edited annotation', { id: 'new', done: 1, at: 'soon' }, first],
  ['nudged twice', { id: 'new', done: 2, at: 0 }, {}],
])('a pod %s', ([, written, next]) => {
  const pod = { metadata: { annotations: { [PROGRESS]: JSON.stringify(written) } } };
  expect(nextNudge(progressOf(pod, 'new'), 10_000)).toEqual(next);
});

test('a rejection outlasts a call that gets no answer', () => {
  const rejected = { id: 'd1', done: 3, at: 0, rejected: 'HTTP 500' };
  expect(afterStep(rejected, { unanswered: 'HTTP 503', reached: true }, 1).rejected).toBe('HTTP 500');
  expect(afterStep(rejected, { accepted: true }, 1).rejected).toBeUndefined();
});

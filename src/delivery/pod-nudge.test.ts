import { expect, test } from 'vitest';
import { nextNudge } from './pod-nudge.ts';

test.for([
  ['never nudged', undefined, { write: 'new@10000', againIn: 2000 }],
  ['nudged for another delivery', 'old', { write: 'new@10000', againIn: 2000 }],
  ['nudged just now', 'new@9500', { againIn: 1500 }],
  ['nudged a moment ago', 'new@8000', { write: 'new' }],
  ['nudged by a clock that is ahead', 'new@99000', { write: 'new' }],
  ['with an edited annotation', 'new@soon', { write: 'new' }],
  ['nudged twice', 'new', {}],
])('a pod %s', ([, written, next]) => {
  expect(nextNudge(written, 'new', 10_000)).toEqual(next);
});

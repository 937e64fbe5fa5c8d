import { expect, it } from 'vitest';
import { configSlots, podTemplate } from './pod-template.ts';

it.each([
  ['an empty group has one block', undefined, 0, 0, 8],
  ['a new group has room for the replicas that still wait for keys', undefined, 5, 12, 16],
  ['so their keys roll nothing', 16, 12, 12, 16],
  ['growth that no key allows yet rolls nothing', 8, 2, 20, 8],
  ['nor does filling a block', 8, 8, 20, 8],
  ['growth over two blocks is one step, however the keys come', 8, 9, 20, 24],
  ['no block is given up', 24, 1, 1, 24],
])('%s', (_name, mounted, starting, wanted, slots) => {
  const live = mounted && podTemplate('g', 'ingress', {}, { slots: mounted, fingerprint: undefined });
  expect(configSlots({ starting, wanted }, live)).toBe(slots);
});

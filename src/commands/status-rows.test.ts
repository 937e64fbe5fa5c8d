import { expect, test } from 'vitest';
import { summarize } from './source-status.ts';
import { stateCells } from './status-rows.ts';

test('a row mentions pinning only while some pods are not pinned', () => {
  const messageWith = (pinned) => stateCells({ state: 'Current', pinnedPods: { pinned, total: 2 } }).at(-1);
  expect([messageWith(2), messageWith(1)]).toEqual(['', expect.stringMatching(/^1 of 2 pods are pinned/)]);
});

test('one line sums a change up, with its stage and those that may lack it', () => {
  const status = {
    sources: [{ kind: 'ConfigMap', namespace: 'shop', name: 'app', stage: 2 }],
    dependents: ['waiting', 'delivering', 'delivered'].map((change) => ({ change })),
    unmanaged: [{ olderPods: 2 }, { olderPods: 0 }],
  };
  expect(summarize(status)).toBe(
    'configmap/app in namespace shop: 1 delivered, 1 delivering, 1 waiting, 2 unmanaged (1 may lack it). Stage 2 is running.',
  );
});

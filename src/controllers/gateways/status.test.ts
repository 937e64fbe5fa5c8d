import { expect, it } from 'vitest';
import { ingresses } from './referrers.ts';
import { certificateTargets } from './schema.ts';
import { summarise } from './status.ts';

function summaryWhenRefused(secret) {
  const target = { resource: certificateTargets.resource, metadata: { name: 'edge' } };
  const referrer = { resource: ingresses, metadata: { namespace: 'shop', name: 'web' } };
  const plan = {
    desired: { certificates: [] },
    problems: [],
    interested: new Map([['shop/tls', new Set([referrer])]]),
  };
  const report = { state: 'Incomplete', message: 'no', refused: [{ secret, message: 'no' }] };
  return summarise(target, plan, new Map([['proxy:9999', report]]));
}

it("stays ready when a proxy refuses one tenant's certificate, and names that tenant", () => {
  expect(summaryWhenRefused('shop/tls')).toMatchObject({
    status: {
      conditions: [{ type: 'Ready', status: 'True', reason: 'SyncedWithProblems' }, { type: 'ResolvedRefs' }],
      endpoints: [{ state: 'Incomplete' }],
      problems: [{ object: 'Ingress shop/web', reason: 'RefusedByProxy' }],
    },
  });
});

it.each([undefined, 'shop/withdrawn'])('stalls for a refusal that no referrer answers for (%s)', (secret) => {
  expect(summaryWhenRefused(secret).status.conditions[1]).toMatchObject({ type: 'Stalled', reason: 'RefusedByProxy' });
});

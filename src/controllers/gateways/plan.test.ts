import fc from 'fast-check';
import { expect, it } from 'vitest';
import { Store } from '../../engine/store.ts';
import { isNamedBy } from './hosts.ts';
import { readOwners, storeOwners } from './owners.ts';
import { planOf } from './plan.ts';
import { demandOf } from './references.ts';
import { ingressWatch } from './referrers.ts';

const HOSTS = ['a.one.test', 'b.one.test', '*.one.test', 'a.two.test'];
const namespace = fc.constantFrom('left', 'right');
const secret = fc.constantFrom('x', 'y');
const edit = fc.oneof(
  fc.record({
    namespace,
    ingress: fc.constantFrom('1', '2'),
    className: fc.constantFrom('edge', 'edge', 'edge', 'egde'),
    tls: fc.array(fc.record({ secretName: secret, hosts: fc.subarray(HOSTS) }), { maxLength: 2 }),
  }),
  fc.record({ namespace, secret, names: fc.option(fc.subarray(HOSTS)) }),
);

it('through any edits, keeps a host with its namespace and a certificate for it, and comes to rest', () => {
  const spec = { type: 'haproxy', ingressClassName: 'edge' };
  let checked = 0;
  const property = fc.property(fc.array(edit, { maxLength: 25, size: 'max' }), (edits) => {
    const ingresses = new Store(ingressWatch);
    const view = {
      get: (watch, name) => (watch === ingressWatch ? ingresses.get(name) : undefined),
      list: (watch, filter) => (watch === ingressWatch ? ingresses.list(filter) : []),
    };
    const pairs = new Map();
    const pairsBy = (plan, key) => new Map(plan.desired.certificates.flatMap((c) => key(c).map((k) => [k, c.pair])));
    const after = (plan) =>
      planOf(demandOf({ spec, owners: readOwners(storeOwners(plan.owners).stored) }, view), {
        pairs,
        authorities: new Map(),
        serving: pairsBy(plan, ({ secret }) => [secret]),
      });
    let before = { owners: new Map(), desired: { certificates: [] } };

    for (const [step, { namespace, ingress, className, tls, secret, names }] of edits.entries()) {
      const metadata = { namespace, name: ingress, creationTimestamp: ingress };
      if (ingress) ingresses.set(ingressWatch.trim({ metadata, spec: { ingressClassName: className, tls } }));
      else if (names) pairs.set(`${namespace}/${secret}`, { good: { names, fingerprint: `${step}` } });
      else pairs.delete(`${namespace}/${secret}`);

      // Storing the owners causes a second reconcile.
      const plan = after(after(before));
      const [was, is] = [before, plan].map((each) => pairsBy(each, ({ hosts }) => hosts));
      for (const [host, owner] of before.owners) {
        const { entries } = ingresses.get(owner);
        if (!entries.some(({ hosts }) => hosts.includes(host))) continue;
        expect(plan.owners.get(host)?.namespace).toBe(owner.namespace);
        if (was.get(host)) expect(is.get(host)).toBeDefined();
        if (was.get(host) && isNamedBy(was.get(host).names, host)) {
          expect(isNamedBy(is.get(host).names, host), host).toBe(true);
          checked++;
        }
      }
      for (const [host, { namespace, secret }] of plan.owners) expect(secret ?? namespace, host).toMatch(namespace);
      const again = after(plan);
      expect([storeOwners(again.owners), again.desired]).toEqual([storeOwners(plan.owners), plan.desired]);
      before = plan;
    }
  });
  fc.assert(property, { seed: 25, numRuns: 300 });
  expect(checked).toBeGreaterThan(100);
});

it('records the other namespaces when one lists more hosts than a status holds', () => {
  const many = Array.from({ length: 5000 }, (_, n) => [`${'h'.repeat(200)}${n}.test`, { namespace: 'greedy' }]);
  const { stored, leftOut } = storeOwners(new Map([...many, ['a.test', { namespace: 'shop' }]]));
  expect(stored).toEqual([{ namespace: 'shop', hosts: ['a.test'] }]);
  expect(leftOut.map(({ namespace }) => namespace)).toEqual(['greedy']);
});

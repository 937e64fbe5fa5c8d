import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { Store } from '../../engine/store.ts';
import { sourceMetadata } from '../../sources/metadata.ts';
import { sourceName } from '../../sources/reference.ts';
import { dependents } from './dependents.ts';
import { endpointsOf, serviceWatch, sliceWatch } from './endpoints.ts';
import { allows, parseHost } from './hosts.ts';
import { planOf } from './plan.ts';
import { demandOf } from './references.ts';
import { gatewayWatch, grantWatch, ingressWatch } from './referrers.ts';
import { certificateTargets } from './schema.ts';

function viewOf(...objects) {
  const stores = new Map();
  const storeOf = (watch) => stores.get(watch) ?? stores.set(watch, new Store(watch)).get(watch);
  for (const [watch, object] of objects) storeOf(watch).set(watch.trim(object));
  return { get: (watch, name) => storeOf(watch).get(name), list: (watch, filter) => storeOf(watch).list(filter) };
}

const spec = { type: 'kong', ingressClassName: 'edge', gatewayClassName: 'edge', addresses: ['kong:8001'] };
const target = (more = {}) => [certificateTargets.watch, { metadata: { name: 'edge' }, spec: { ...spec, ...more } }];
const ingress = (name, secretName, hosts, metadata = {}, ingressClassName = 'edge') => [
  ingressWatch,
  { metadata: { namespace: 'shop', name, ...metadata }, spec: { ingressClassName, tls: [{ secretName, hosts }] } },
];
const [targets, ingresses, gateways] = dependents;
const routes = (references) => references.map(({ source, route }) => `${sourceName(source)} by ${route}`);

describe('who and plan', () => {
  const view = viewOf(
    target({ caNamespaces: ['pki'], kong: { tokenSecret: { namespace: 'kong', name: 'token' } } }),
    ingress('a', 'tls', ['a.test']),
    ingress('b', 'loser', ['a.test']),
    ingress('elsewhere', 'tls', ['c.test'], {}, 'other'),
    ingress('leaving', 'tls', ['d.test'], { deletionTimestamp: '2026-01-01T00:00:00Z' }),
    [
      sourceMetadata.Secret,
      { metadata: { namespace: 'pki', name: 'root', labels: { 'knockon.dev/ca-cert': 'true' } } },
    ],
    [
      sourceMetadata.Secret,
      { metadata: { namespace: 'shop', name: 'rogue', labels: { 'knockon.dev/ca-cert': 'true' } } },
    ],
  );
  const edge = view.get(certificateTargets.watch, { name: 'edge' });
  const named = (name) => view.get(ingressWatch, { namespace: 'shop', name });

  it("name all of a target's Secrets, and push only for those that are served", () => {
    const references = targets.references(edge, view);
    expect(routes(references)).toEqual([
      'secret/shop/tls by spec.tls[0] of Ingress shop/a',
      'secret/shop/loser by spec.tls[0] of Ingress shop/b',
      'secret/pki/root by its CA label, in spec.caNamespaces',
      'secret/kong/token by spec.kong.tokenSecret',
    ]);
    expect(references.map((one) => targets.effect(edge, [one], view).action)).toEqual(['push', 'none', 'push', 'none']);
  });

  it('name a referrer with its target, and only if one serves it', () => {
    const references = ingresses.references(named('a'), view);
    expect(routes(references)).toEqual(['secret/shop/tls by spec.tls[0]']);
    expect(ingresses.effect(named('a'), references, view)).toEqual({
      action: 'none',
      why: expect.stringContaining('CertificateTarget edge'),
    });
    expect(ingresses.references(named('elsewhere'), view)).toEqual([]);
    expect(ingresses.references(named('leaving'), view)).toEqual([]);
  });

  const from = { group: 'gateway.networking.k8s.io', kind: 'Gateway', namespace: 'shop' };
  const to = { group: '', kind: 'Secret' };
  it.each([
    [1, 'vault', [{ from: [from], to: [to] }]],
    [0, 'shop', [{ from: [from], to: [to] }]],
    [0, 'vault', [{ from: [{ ...from, kind: 'HTTPRoute' }], to: [to] }]],
    [0, 'vault', [{ from: [{ ...from, namespace: 'other' }], to: [to] }]],
    [
      0,
      'vault',
      [
        { from: [from], to: [{ ...to, kind: 'Service' }] },
        { from: [], to: [to] },
      ],
    ],
  ])('give a Gateway %i references under these grants in %s (%#)', (count, namespace, grants) => {
    const listeners = [{ tls: { certificateRefs: [{ namespace: 'vault', name: 'tls' }] } }];
    const view = viewOf(
      target(),
      [gatewayWatch, { metadata: { namespace: 'shop', name: 'g' }, spec: { gatewayClassName: 'edge', listeners } }],
      ...grants.map((spec, n) => [grantWatch, { metadata: { namespace, name: `grant-${n}` }, spec }]),
    );
    expect(gateways.references(view.list(gatewayWatch)[0], view)).toHaveLength(count);
  });
});

describe('the plan', () => {
  const NOTHING = { pairs: new Map(), authorities: new Map(), serving: new Map() };

  it('gives each free host to the Secret of its oldest claimant or to none, in whatever order they are listed', () => {
    const claims = fc.uniqueArray(
      fc.record({
        second: fc.integer({ min: 10, max: 59 }),
        secret: fc.constantFrom('good', 'also-good', 'broken', 'missing'),
        hosts: fc.subarray(['a.test', 'b.test', '*.test'], { minLength: 1 }),
      }),
      { selector: ({ second }) => second },
    );
    const pairs = new Map(
      Object.entries({
        'shop/good': { good: { names: [] } },
        'shop/also-good': { good: { names: [] } },
        'shop/broken': { problem: 'bad' },
      }),
    );
    const property = fc.property(claims, (all) => {
      const view = viewOf(
        ...all.map(({ second, secret, hosts }, n) =>
          ingress(`i${n}`, secret, hosts, { creationTimestamp: `:${second}` }),
        ),
      );
      const { desired, problems } = planOf(demandOf({ spec, owners: new Map() }, view), { ...NOTHING, pairs });
      const oldest = (host) =>
        all.filter(({ hosts }) => hosts.includes(host)).sort((a, b) => a.second - b.second)[0]?.secret;
      for (const host of ['a.test', 'b.test', '*.test']) {
        const serving = desired.certificates.filter(({ hosts }) => hosts.includes(host)).map(({ secret }) => secret);
        expect(serving).toEqual(pairs.get(`shop/${oldest(host)}`)?.good ? [`shop/${oldest(host)}`] : []);
      }
      const told = problems
        .filter(({ reason }) => reason === 'HostConflict')
        .map(({ subject }) => subject.metadata.name);
      const losers = all.flatMap(({ secret, hosts }, n) =>
        hosts.some((host) => oldest(host) !== secret) ? `i${n}` : [],
      );
      expect(new Set(told)).toEqual(new Set(losers));
    });
    fc.assert(property, { seed: 8 });
  });

  it('loads a CA once, gives a contested id to the older Secret, and waits for one that cannot be fetched', () => {
    const reading = (name, creationTimestamp, digest, id?) => [
      name,
      { good: { digest, id }, metadata: { name, creationTimestamp } },
    ];
    const readings = [reading('young', '3', 'y', 'id'), reading('copy', '2', 'x'), reading('old', '1', 'x', 'id')];
    const plan = (readings) =>
      planOf({ claims: [], problems: [], owners: new Map() }, { ...NOTHING, authorities: new Map(readings) });
    expect(plan(readings).desired.authorities.good.map(({ secret }) => secret)).toEqual(['old']);
    expect(plan(readings).problems).toMatchObject([{ reason: 'InvalidCA', subject: { metadata: { name: 'young' } } }]);
    expect(plan([...readings, ['unread', {}]]).desired.authorities).toBeUndefined();
  });
});

describe('hosts', () => {
  it('have one spelling, and are never an address or more than a word', () => {
    expect([' Shop.Example.COM. ', '*.a.test'].map(parseHost)).toEqual(['shop.example.com', '*.a.test']);
    for (const text of ['', '*', 'a.*', '10.0.0.1', 'a b', 'a;b', '!a', 'a\nb', 'a..b', 'a:443'])
      expect(parseHost(text)).toBeUndefined();
  });

  it('are never what Kong would take for the id of an SNI', () => {
    const id = '0b2f4e6a-1111-4222-8333-444455556666';
    expect([id, `${id.toUpperCase()}.`, `${id}.test`].map(parseHost)).toEqual([undefined, undefined, `${id}.test`]);
  });

  it('are allowed by a wildcard only below its domain', () => {
    const hosts = ['a.shop.test', 'a.b.shop.test', '*.shop.test', 'shop.test', 'myshop.test', '*.test', '*'];
    expect(hosts.filter((host) => allows(['*.shop.test'], host))).toEqual(hosts.slice(0, 3));
  });
});

describe("a Service's endpoints", () => {
  const slice = (addressType, endpoints) => [
    sliceWatch,
    {
      metadata: { namespace: 'edge', name: addressType, labels: { 'kubernetes.io/service-name': 'admin' } },
      addressType,
      ports: [
        { name: 'https', port: 8443 },
        { name: 'admin', port: 9999 },
      ],
      endpoints: endpoints.map(([ip, uid, conditions]) => ({ addresses: [ip], targetRef: { uid }, conditions })),
    },
  ];
  const view = viewOf(
    [serviceWatch, { metadata: { namespace: 'edge', name: 'admin' }, spec: { ports: [{ name: 'admin', port: 99 }] } }],
    slice('IPv4', [
      ['10.0.0.1', 'a'],
      ['10.0.0.2', 'b', { ready: false }],
      ['10.0.0.3', 'c', { terminating: true }],
    ]),
    slice('IPv6', [
      ['fd00::1', 'a'],
      ['fd00::4', 'd'],
    ]),
  );
  const at = (port) => endpointsOf({ service: { namespace: 'edge', name: 'admin', port } }, view);

  it.each(['admin', 99, '99'])('are each pod once, ready or not, unless it is ending (port %j)', (port) => {
    expect(at(port).addresses).toEqual(['10.0.0.1:9999', '10.0.0.2:9999', '[fd00::4]:9999']);
  });

  it('say which ports there are', () => {
    expect(at(9999).problem).toContain('it has admin (99)');
  });
});

import { expect, it } from 'vitest';
import { proxyGroups } from './group-schema.ts';
import { referencesOf } from './references.ts';

const base = { type: 'ingress', controlServer: { credentialsSecret: 'c' } };
const parse = (spec) => proxyGroups.parseSpec({ spec: { ...base, ...spec } });

it.each([
  [' Web.Shop.svc:80\r\n', 'web.shop.svc:80'],
  ['10.0.0.1:65535', '10.0.0.1:65535'],
  ['[FD00::1]:80', '[fd00::1]:80'],
])('takes forwardTo %j', (forwardTo, clean) => {
  expect(parse({ ingress: [{ port: 1, forwardTo }] }).spec.ingress[0].forwardTo).toBe(clean);
});

it.each(['web', 'web:0', 'web:65536', ':80', 'http://web:80', 'fd00::1:80', '${TS_CERT_DOMAIN}:80'])(
  'refuses forwardTo %j',
  (forwardTo) => {
    expect(parse({ ingress: [{ port: 1, forwardTo }] }).problem).toMatch(
      /^spec.ingress.0.forwardTo: must be HOST:PORT/,
    );
  },
);

it.each([{ ip: '100.64.0.01' }, { ip: 'fe80::1%eth0' }, { ip: '100.64.0.0/10' }, { fqdn: 'db' }, { fqdn: 'db.' }])(
  'refuses the target %j',
  (target) => {
    expect(parse({ egress: [{ name: 'a', ...target, ports: [{ port: 1 }] }] }).problem).toMatch(/^spec.egress.0/);
  },
);

it.each(['example.com', 'ftp://example.com', 'https://user:hush@example.com', 'https://example.com/?key=hush'])(
  'refuses the URL %j without quoting it',
  (url) => {
    const { problem } = parse({ controlServer: { ...base.controlServer, url } });
    expect(problem).toMatch(/^spec.controlServer.url: must be like/);
    expect(problem).not.toContain('hush');
  },
);

it("refers to its credentials in knockon's namespace, and to nothing if it makes no sense", () => {
  expect(referencesOf({ spec: base }, 'own')).toMatchObject([
    { source: { kind: 'Secret', namespace: 'own', name: 'c' } },
  ]);
  expect(referencesOf({ spec: 7 }, 'own')).toEqual([]);
});

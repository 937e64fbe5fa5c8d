import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Stalled } from '../../engine/index.ts';
import { renderAlphaConfig } from './alpha-config.ts';

const given = `# Ours.
Server:
  BindAddress: 127.0.0.1:8080
providers:
  - id: a
    clientID: \${CLIENT_ID}
    ClientSecret: overridden
    scope: "openid email"
    tenant: 0123
    skip: yes
upstreamConfig: { upstreams: [] }
`;

test('gives the text that it has always given, or an upgrade would restart the proxy', () => {
  expect(renderAlphaConfig(given, true)).toBe(`# Ours.
Server:
  bindAddress: :4180
providers:
  - id: a
    clientID: \${CLIENT_ID}
    scope: "openid email"
    tenant: 0123
    skip: yes
    clientSecretFile: /etc/oauth2-proxy/client-secret/client-secret
upstreamConfig: { upstreams: [] }
`);
});

test('gives the same for a file as people save it', () => {
  const saved = `\uFEFF${given}---\n`.replaceAll('\n', '\r\n');
  expect(renderAlphaConfig(saved, true)).toBe(renderAlphaConfig(given, true));
});

test.for([
  ['a: 1\n b: 2', 'is not valid YAML at line 1'],
  ['- a', 'must be a map'],
  ['providers: []', 'has no entry in providers'],
  ['providers: [{ a: *none }]', 'an alias with no anchor'],
  [`a: ${'['.repeat(30_000)}${']'.repeat(30_000)}`, 'spec.alphaConfig'],
])('refuses bad input: %#', ([text, message]) => {
  expect(() => renderAlphaConfig(text, true)).toThrow(message);
});

test('fails on any text only with a message that does not quote it', () => {
  const piece = fc.constantFrom(
    'zqz',
    'server',
    ': ',
    '"',
    '\n',
    '  ',
    '- ',
    '[',
    '{',
    '*',
    '&',
    '!',
    '\t',
    '%',
    '---',
  );
  fc.assert(
    fc.property(fc.array(piece), (pieces) => {
      try {
        renderAlphaConfig(pieces.join(''), false);
      } catch (error) {
        expect(error).toBeInstanceOf(Stalled);
        expect(error.message).not.toContain('zqz');
      }
    }),
    { seed: 4, numRuns: 1000 },
  );
});

import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { DAY, issue } from '../../../test/support/x509.ts';
import { parseAuthority, parseKeyPair, untimely } from './certificates.ts';
import { formatRequest } from './haproxy/socket.ts';

const dataOf = (values: Record<string, string>) =>
  new Map(Object.entries(values).map(([key, text]) => [key, Buffer.from(text)]));
const parse = (cert: string, key: string) => parseKeyPair(dataOf({ 'tls.crt': cert, 'tls.key': key }));

const ca = issue({ ca: true });
const leaf = issue({ issuer: ca, hosts: ['a.test', '*.b.test'] });
const clean = parse(leaf.cert + ca.cert, leaf.key);

describe('a key pair', () => {
  it('keeps its chain and gives its names', () => {
    expect(clean.value).toMatchObject({ pem: leaf.cert + ca.cert, keyPem: leaf.key, names: ['a.test', '*.b.test'] });
    expect(parse(leaf.cert, leaf.key).value.digest).not.toBe(clean.value.digest);
  });

  it.each([
    ['CRLF and a BOM', (text) => `\uFEFF${text.replaceAll('\n', '\r\n')}`],
    ['indentation and blank lines', (text) => text.replaceAll('\n', '\n\n    ')],
    ['one line', (text) => text.replaceAll('\n', ' ')],
    ["openssl's comments", (text) => `Bag Attributes\n  friendlyName: x\n${text}trailing`],
  ])('is the same with %s', (_name, spoil) => {
    expect(parse(spoil(leaf.cert + ca.cert), spoil(leaf.key))).toEqual(clean);
  });

  it('takes the older key formats, and one file for both', () => {
    const rsa = issue({ rsaBits: 2048 });
    const exported = ({ privateKey }, type) => privateKey.export({ type, format: 'pem' });
    expect(parse(rsa.cert, exported(rsa, 'pkcs1')).value.keyPem).toBe(rsa.key);
    expect(parse(leaf.cert, exported(leaf, 'sec1')).problem).toBeUndefined();
    expect(parse(leaf.key + leaf.cert, leaf.cert + leaf.key).value.pem).toBe(leaf.cert);
  });

  it.each([
    ['tls.crt is missing or empty', '', leaf.key],
    ['tls.crt holds no PEM certificate', btoa(leaf.cert), leaf.key],
    ['certificate 2 in tls.crt is damaged or cut short', leaf.cert + ca.cert.slice(0, 200), leaf.key],
    ['tls.crt is larger than 64 KiB', leaf.cert.repeat(200), leaf.key],
    ['tls.key does not match the first certificate in tls.crt', ca.cert + leaf.cert, leaf.key],
    ['the key in tls.key is damaged', leaf.cert, leaf.key.replace(/\n.{20}/, '\n')],
    [
      'tls.key holds no unencrypted PEM private key',
      leaf.cert,
      String(leaf.privateKey.export({ type: 'pkcs8', format: 'pem', cipher: 'aes-128-cbc', passphrase: 'x' })),
    ],
  ])('says that %s', (problem, cert, key) => {
    expect(parse(cert, key)).toEqual({ problem });
  });

  it('is untimely when expired, or when valid later than a clock could be off', () => {
    const { value } = parse(leaf.cert, leaf.key);
    expect(untimely(value, Date.now() - DAY - 60_000)).toBeUndefined();
    expect(untimely(value, Date.now() - 2 * DAY)).toContain('not valid before');
    expect(untimely(value, value.expiresAt)).toContain('expired at');
  });

  it('is refused without a quote, or is safe to send, whatever is put into its text', () => {
    const noise = fc.oneof(fc.string({ unit: 'binary' }), fc.constantFrom('\n\n', ';', '-----', '='));
    const insert = (text, at, extra) =>
      `${text.slice(0, at % text.length)}${extra}.MARKER.${text.slice(at % text.length)}`;
    const property = fc.property(fc.nat(), noise, fc.boolean(), (at, extra, inKey) => {
      const { value, problem } = inKey
        ? parse(leaf.cert, insert(leaf.key, at, extra))
        : parse(insert(leaf.cert, at, extra), leaf.key);
      const said = problem ?? formatRequest('set', value.pem + value.keyPem).trimEnd();
      expect(said).not.toMatch(/\.MARKER\.|\n\n/);
    });
    fc.assert(property, { seed: 8, numRuns: 300 });
  });
});

describe('a CA', () => {
  it('is in cert or ca.crt, and may ask for an id', () => {
    const id = '0B2F4E6A-1111-4222-8333-444455556666';
    expect(parseAuthority(dataOf({ cert: ca.cert, id: `${id}\n` })).value.id).toBe(id.toLowerCase());
    expect(parseAuthority(dataOf({ 'ca.crt': ca.cert })).value.pem).toBe(ca.cert);
  });

  it.each([
    ['is not a CA', { cert: leaf.cert }],
    ['holds 2 certificates', { cert: ca.cert + ca.cert }],
    ['id is not a UUID', { cert: ca.cert, id: '../services' }],
  ])('is refused if it %s', (problem, values) => {
    expect(parseAuthority(dataOf(values)).problem).toContain(problem);
  });
});

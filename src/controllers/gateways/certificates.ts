import { createHash, createPrivateKey, type KeyObject, X509Certificate } from 'node:crypto';
import { MINUTE } from '../../kube/clock.ts';
import { formatTime } from '../../kube/objects.ts';
import type { SourceData } from '../../sources/content.ts';

export const PAIR_KEYS = ['tls.crt', 'tls.key'];
export const AUTHORITY_KEYS = ['ca.crt', 'cert', 'id'];

const LARGEST_VALUE = 64 * 1024;
/** An issuer's clock may be ahead of ours. */
const CLOCK_SKEW = 5 * MINUTE;

/** No byte of its PEM text is the Secret's: it is written anew from what was parsed. */
export interface Certificate {
  /** The leaf, then its chain. */
  pem: string;
  /** Of `pem`, and not keyed, so it goes to the proxy and nowhere else. */
  digest: string;
  /** The leaf's SHA-1, as HAProxy prints it. */
  fingerprint: string;
  /** The leaf's, in hexadecimal, with no sign or leading zeros. */
  serial: string;
  usableFrom: number;
  expiresAt: number;
}

export interface KeyPair extends Certificate {
  keyPem: string;
  /** The leaf's DNS names, not yet validated. */
  names: string[];
}

export interface Authority extends Certificate {
  /** The id that the Secret asks for in Kong. */
  id: string | undefined;
}

/** A problem never quotes the Secret. */
export type Parsed<T> = { value: T; problem?: undefined } | { value?: undefined; problem: string };

class Invalid extends Error {}

export function parseKeyPair(data: SourceData): Parsed<KeyPair> {
  return attempt(() => {
    const chain = chainIn(data, 'tls.crt');
    const [leaf] = chain;
    const key = privateKeyIn(data, 'tls.key');
    if (!leaf.checkPrivateKey(key)) throw new Invalid('tls.key does not match the first certificate in tls.crt');
    const names = dnsNamesIn(leaf.subjectAltName);
    return { ...certificateOf(chain), keyPem: key.export({ type: 'pkcs8', format: 'pem' }).toString(), names };
  });
}

/** Takes subject alternative names as OpenSSL prints them. Node escapes any comma inside a name. */
export function dnsNamesIn(alternativeNames = ''): string[] {
  return alternativeNames.split(', ').flatMap((name) => /^DNS:(.*)/s.exec(name)?.[1] ?? []);
}

/** One or more certificates, as PEM. */
export function parseBundle(data: SourceData, field: string): Parsed<string> {
  return attempt(() => certificateOf(chainIn(data, field)).pem);
}

export function parseAuthority(data: SourceData): Parsed<Authority> {
  return attempt(() => {
    const field = data.has('cert') ? 'cert' : 'ca.crt';
    const chain = chainIn(data, field);
    if (chain.length > 1)
      throw new Invalid(`${field} holds ${chain.length} certificates, and each CA needs a Secret of its own`);
    if (!chain[0].ca) throw new Invalid(`the certificate in ${field} is not a CA`);
    const id = data.get('id')?.toString().trim().toLowerCase();
    if (id !== undefined && !/^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/.test(id))
      throw new Invalid('id is not a UUID');
    return { ...certificateOf(chain), id };
  });
}

/** Says why a certificate cannot be served at this time, if it cannot. */
export function untimely({ usableFrom, expiresAt }: Certificate, now: number): string | undefined {
  if (now >= expiresAt) return `the certificate expired at ${formatTime(expiresAt)}`;
  return now < usableFrom ? `the certificate is not valid before ${formatTime(usableFrom + CLOCK_SKEW)}` : undefined;
}

function attempt<T>(parse: () => T): Parsed<T> {
  try {
    return { value: parse() };
  } catch (error) {
    return { problem: error instanceof Invalid ? error.message : 'it holds a certificate or key that cannot be read' };
  }
}

type Chain = [X509Certificate, ...X509Certificate[]];

function certificateOf(chain: Chain): Certificate {
  const [leaf] = chain;
  const pem = chain.map((certificate) => certificate.toString()).join('');
  const [validFrom, expiresAt] = [Date.parse(leaf.validFrom), Date.parse(leaf.validTo)];
  if (Number.isNaN(validFrom + expiresAt)) throw new Invalid("the certificate's dates cannot be read");
  return {
    pem,
    digest: createHash('sha256').update(pem).digest('hex').slice(0, 24),
    fingerprint: leaf.fingerprint.replaceAll(':', ''),
    serial: leaf.serialNumber.replace(/^-?0*/, ''),
    usableFrom: validFrom - CLOCK_SKEW,
    expiresAt,
  };
}

function textIn(data: SourceData, field: string): string {
  const value = data.get(field);
  if (!value?.length) throw new Invalid(`${field} is missing or empty`);
  if (value.length > LARGEST_VALUE) throw new Invalid(`${field} is larger than 64 KiB`);
  return value.toString('latin1');
}

function chainIn(data: SourceData, field: string): Chain {
  const text = textIn(data, field);
  const blocks = [...text.matchAll(/-----BEGIN CERTIFICATE-----([^-]*)(-----END CERTIFICATE-----)?/g)];
  const [leaf, ...rest] = blocks.map(([, body = '', end], index) => {
    try {
      if (end) return new X509Certificate(Buffer.from(body, 'base64'));
    } catch {
      // Reported below, in words that do not depend on OpenSSL.
    }
    throw new Invalid(`certificate ${index + 1} in ${field} is damaged or cut short`);
  });
  if (!leaf) throw new Invalid(`${field} holds no PEM certificate`);
  return [leaf, ...rest];
}

function privateKeyIn(data: SourceData, field: string): KeyObject {
  const block = /-----BEGIN (RSA |EC |)PRIVATE KEY-----([^-]*)-----END/.exec(textIn(data, field));
  if (!block) throw new Invalid(`${field} holds no unencrypted PEM private key`);
  const [, label, body = ''] = block;
  const type = label === 'RSA ' ? 'pkcs1' : label === 'EC ' ? 'sec1' : 'pkcs8';
  try {
    return createPrivateKey({ key: Buffer.from(body, 'base64'), format: 'der', type });
  } catch {
    throw new Invalid(`the key in ${field} is damaged`);
  }
}

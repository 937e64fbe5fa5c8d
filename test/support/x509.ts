import { generateKeyPairSync, type KeyObject, randomBytes, sign, X509Certificate } from 'node:crypto';
import { isIPv4 } from 'node:net';

export const DAY = 86_400_000;

export interface Issued {
  cert: string;
  key: string;
  /** SHA-256, as `getPeerCertificate` gives it. */
  fingerprint: string;
  name: Buffer;
  privateKey: KeyObject;
}

export interface IssueOptions {
  subject?: string;
  hosts?: string[];
  ca?: boolean;
  /** Default: it signs itself. */
  issuer?: Issued;
  notBefore?: number;
  notAfter?: number;
  /** Default: a P-256 key. */
  rsaBits?: number;
}

/** Makes a certificate in this process, since tests need a thousand, and dates that `openssl req` cannot set. */
export function issue(options: IssueOptions = {}): Issued {
  const { hosts = [], ca = false, issuer, notBefore = Date.now() - DAY, notAfter = Date.now() + 90 * DAY } = options;
  const { publicKey, privateKey } = options.rsaBits
    ? generateKeyPairSync('rsa', { modulusLength: options.rsaBits })
    : generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const subject = options.subject ?? randomBytes(6).toString('hex');
  const name = sequence(der(0x31, sequence(oid('550403'), der(0x0c, Buffer.from(subject)))));
  const signer = issuer?.privateKey ?? privateKey;
  const algorithm =
    signer.asymmetricKeyType === 'rsa'
      ? sequence(oid('2a864886f70d01010b'), der(0x05))
      : sequence(oid('2a8648ce3d040302'));
  const extensions = [extension('551d13', ca ? sequence(der(0x01, Buffer.of(0xff))) : sequence())];
  if (hosts.length > 0) extensions.push(extension('551d11', sequence(...hosts.map(altName))));
  const body = sequence(
    der(0xa0, der(0x02, Buffer.of(2))),
    der(0x02, Buffer.of(1), randomBytes(8)),
    algorithm,
    issuer?.name ?? name,
    sequence(time(notBefore), time(notAfter)),
    name,
    publicKey.export({ type: 'spki', format: 'der' }),
    der(0xa3, sequence(...extensions)),
  );
  const parsed = new X509Certificate(sequence(body, algorithm, der(0x03, Buffer.of(0), sign('sha256', body, signer))));
  const key = String(privateKey.export({ type: 'pkcs8', format: 'pem' }));
  return { cert: parsed.toString(), key, fingerprint: parsed.fingerprint256, name, privateKey };
}

function der(tag: number, ...parts: Buffer[]): Buffer {
  const content = Buffer.concat(parts);
  const size = content.length;
  const length = size < 0x80 ? [size] : size < 0x100 ? [0x81, size] : [0x82, size >> 8, size & 0xff];
  return Buffer.concat([Buffer.of(tag, ...length), content]);
}

const sequence = (...parts: Buffer[]) => der(0x30, ...parts);
const oid = (hex: string) => der(0x06, Buffer.from(hex, 'hex'));
const extension = (id: string, value: Buffer) => sequence(oid(id), der(0x04, value));

const altName = (host: string) =>
  isIPv4(host) ? der(0x87, Buffer.from(host.split('.').map(Number))) : der(0x82, Buffer.from(host));

function time(at: number): Buffer {
  const text = new Date(at).toISOString().replace(/\.\d+|[-:T]/g, '');
  return text < '2050' ? der(0x17, Buffer.from(text.slice(2))) : der(0x18, Buffer.from(text));
}

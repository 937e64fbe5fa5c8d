import { KeyObject, webcrypto } from 'node:crypto';
import { isIP } from 'node:net';

export async function selfSigned(
  host: string,
  notBefore: Date,
  notAfter: Date,
): Promise<{ key: string; cert: string }> {
  // The X.509 library needs this polyfill to be loaded before it.
  await import('reflect-metadata');
  const { SubjectAlternativeNameExtension, X509CertificateGenerator } = await import('@peculiar/x509');
  const signingAlgorithm = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
  const keys = await webcrypto.subtle.generateKey(signingAlgorithm, true, ['sign', 'verify']);
  const extensions = [new SubjectAlternativeNameExtension([{ type: isIP(host) ? 'ip' : 'dns', value: host }])];
  const certificate = await X509CertificateGenerator.createSelfSigned({
    name: 'CN=knockon',
    notBefore,
    notAfter,
    signingAlgorithm,
    keys,
    extensions,
  });
  return {
    key: String(KeyObject.from(keys.privateKey).export({ type: 'pkcs8', format: 'pem' })),
    cert: certificate.toString('pem'),
  };
}

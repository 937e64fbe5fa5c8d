// Makes and renews the webhook's certificate, and keeps the API server trusting it. Every replica does the same, and
// the Secret's resource version decides whose certificate counts.
import { createPrivateKey, X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import type { Logger } from '../../../engine/logger.ts';
import type { Client } from '../../../kube/client.ts';
import { type Clock, HOUR, SECOND, sleep } from '../../../kube/clock.ts';
import { ExplainedError, hasStatus, messageOf } from '../../../kube/errors.ts';
import { secrets } from '../../../kube/resources.ts';
import { CERTIFICATE_SECRET, webhookConfigurations, webhookNameFor } from './names.ts';

const LIFETIME = 365 * 24 * HOUR;
const RENEW_BEFORE = LIFETIME / 3;
const CHECK_EVERY = 5 * SECOND;

export interface KeyAndCertificate {
  key: string;
  cert: string;
}

interface Keeping {
  client: Client;
  clock: Clock;
  log: Logger;
  namespace: string;
}

/** Resolves after the first try, and goes on until `ended` aborts. A failure is logged, and only leaves pods unpinned. */
export async function keepCertificate(
  keeping: Keeping,
  ended: AbortSignal,
  serve: (pair: KeyAndCertificate) => void,
): Promise<void> {
  let [served, seen, lastProblem] = ['', '', ''];
  const check = async (): Promise<void> => {
    try {
      const pair = await ensureCertificate(keeping);
      // A renewed certificate is served one check later, when the API server is sure to trust it.
      if (pair.cert !== served && (!served || pair.cert === seen)) {
        serve(pair);
        served = pair.cert;
      }
      [seen, lastProblem] = [pair.cert, ''];
    } catch (error) {
      // Another replica got there first.
      if (hasStatus(error, 409)) return check();
      if (messageOf(error) !== lastProblem)
        keeping.log.warn({}, `the webhook for pinning may not work: ${messageOf(error)}`);
      lastProblem = messageOf(error);
    }
  };
  const keepChecking = async (): Promise<void> => {
    await sleep(keeping.clock, CHECK_EVERY, ended);
    while (!ended.aborted) await check().then(() => sleep(keeping.clock, CHECK_EVERY, ended));
  };
  await check();
  void keepChecking();
}

async function ensureCertificate({ client, clock, namespace }: Keeping): Promise<KeyAndCertificate> {
  const name = webhookNameFor(namespace);
  const configuration = await client.get(webhookConfigurations, { name });
  const { service, url = '', caBundle } = configuration?.webhooks?.[0]?.clientConfig ?? {};
  if (!configuration?.webhooks?.length)
    throw new ExplainedError(
      `MutatingWebhookConfiguration ${name} does not exist; install the chart with pinning.enabled=true`,
    );
  const host = service ? `${service.name}.${service.namespace}.svc` : new URL(url).hostname;

  const metadata = { namespace, name: CERTIFICATE_SECRET };
  let secret = await client.get(secrets, metadata);
  const read = (field: string): string => Buffer.from(secret?.data?.[field] ?? '', 'base64').toString();
  if (!isUsable({ cert: read('tls.crt'), key: read('tls.key') }, host, clock.now())) {
    const { selfSigned } = await import('./self-signed.ts');
    const { key, cert } = await selfSigned(host, new Date(clock.now() - HOUR), new Date(clock.now() + LIFETIME));
    const stringData = { 'tls.key': key, 'tls.crt': cert, 'previous.crt': read('tls.crt') };
    secret = secret
      ? await client.patch(secrets, metadata, {
          metadata: { resourceVersion: secret.metadata.resourceVersion },
          stringData,
        })
      : await client.create(secrets, { apiVersion: 'v1', kind: 'Secret', metadata, stringData });
  }

  // The chart leaves this field out, so that neither Helm nor GitOps resets it. If one does, this puts it back.
  const wanted = Buffer.from(`${read('tls.crt')}\n${read('previous.crt')}`).toString('base64');
  if (caBundle !== wanted) {
    await client.patch(webhookConfigurations, { name }, [
      { op: 'replace', path: '/metadata/resourceVersion', value: configuration.metadata.resourceVersion },
      { op: 'add', path: '/webhooks/0/clientConfig/caBundle', value: wanted },
    ]);
  }
  return { key: read('tls.key'), cert: read('tls.crt') };
}

function isUsable({ cert, key }: KeyAndCertificate, host: string, now: number): boolean {
  try {
    const certificate = new X509Certificate(cert);
    const isForHost = (isIP(host) ? certificate.checkIP(host) : certificate.checkHost(host)) !== undefined;
    return (
      isForHost &&
      certificate.checkPrivateKey(createPrivateKey(key)) &&
      now < Date.parse(certificate.validTo) - RENEW_BEFORE
    );
  } catch {
    return false;
  }
}

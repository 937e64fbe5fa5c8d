import { join } from 'node:path';
import { ingresses } from '../../src/controllers/gateways/referrers.ts';
import { certificateTargets } from '../../src/controllers/gateways/schema.ts';
import { findCondition } from '../../src/engine/conditions.ts';
import { secrets } from '../../src/kube/resources.ts';
import type { TestCluster } from './cluster.ts';
import type { TestHaproxy } from './haproxy.ts';
import { controlPlanePrograms, root } from './programs.ts';
import { until } from './wait.ts';

export function secretManifest(name: string, values: Record<string, string>, labels?: Record<string, string>) {
  const data = Object.fromEntries(
    Object.entries(values).map(([key, text]) => [key, Buffer.from(text).toString('base64')]),
  );
  return { apiVersion: 'v1', kind: 'Secret', metadata: { name, labels }, data };
}

export function tlsSecretManifest(name: string, { cert, key }: { cert: string; key: string }) {
  return secretManifest(name, { 'tls.crt': cert, 'tls.key': key });
}

/** `tls` gives the hosts of each Secret. */
export function ingressManifest(name: string, ingressClassName: string | undefined, tls: Record<string, string[]>) {
  const spec = {
    ingressClassName,
    tls: Object.entries(tls).map(([secretName, hosts]) => ({ secretName, hosts })),
    defaultBackend: { service: { name: 'web', port: { number: 80 } } },
  };
  return { apiVersion: 'networking.k8s.io/v1', kind: 'Ingress', metadata: { name }, spec };
}

export function ingressClassManifest(name: string, annotations?: Record<string, string>) {
  const spec = { controller: 'example.com/routes' };
  return { apiVersion: 'networking.k8s.io/v1', kind: 'IngressClass', metadata: { name, annotations }, spec };
}

export function targetManifest(name: string, spec: object) {
  const classes = { ingressClassName: name, gatewayClassName: name };
  return {
    apiVersion: 'knockon.dev/v1alpha1',
    kind: 'CertificateTarget',
    metadata: { name },
    spec: { ...classes, ...spec },
  };
}

export function haproxySpec({ address, crtList }: TestHaproxy) {
  return { type: 'haproxy', addresses: [address], haproxy: { crtList } };
}

/** For an operator: every name under `.test` resolves to loopback, so a server there counts as across a network. */
export const RESOLVING_TEST_NAMES = {
  NODE_OPTIONS: `--import=data:text/javascript,${encodeURIComponent(`
    import dns from 'node:dns';
    const { lookup } = dns;
    dns.lookup = (name, ...rest) => lookup(name.endsWith('.test') ? '127.0.0.1' : name, ...rest);
  `)}`,
};

/** Runs the example's script, with the tests' kubectl. */
export function makeAdminCertificates(cluster: TestCluster) {
  const script = join(root, 'examples/gateways/admin-certificates.sh');
  return cluster.run('env', [`PATH=${controlPlanePrograms}:${process.env.PATH}`, script]);
}

export function adminSecretManifest(client: { cert: string; key: string }, ca: string) {
  return secretManifest('admin', { 'tls.crt': client.cert, 'tls.key': client.key, 'ca.crt': ca });
}

/** A new namespace, whose name is also that of a target and of the classes that it serves. */
export async function newSite(cluster: TestCluster, prefix = 'site') {
  const namespace = await cluster.namespace(prefix);
  const apply = async (manifest: object) => (await cluster.apply(manifest, namespace))[0];
  const target = () => cluster.client.get(certificateTargets.resource, { name: namespace });
  return {
    name: namespace,
    apply,
    target: (spec: object) => apply(targetManifest(namespace, spec)),
    secret: (name: string, pair: { cert: string; key: string }) => apply(tlsSecretManifest(name, pair)),
    ingress: (name: string, tls: Record<string, string[]>, className = namespace) =>
      apply(ingressManifest(name, className, tls)),
    deleteSecret: (name: string) => cluster.client.delete(secrets, { namespace, name }),
    deleteIngress: (name: string) => cluster.client.delete(ingresses, { namespace, name }),
    status: async () => (await target()).status,
    /** Waits until the Ready condition has this reason, on the present spec, and gives the status. */
    settled: (reason = 'Synced') =>
      until(async () => {
        const object = await target();
        const ready = findCondition(object, 'Ready');
        if (ready?.reason === reason && ready.observedGeneration === object.metadata.generation) return object.status;
        throw new Error(`wanted ${reason}, and the status is ${JSON.stringify(object.status)}`);
      }),
    /** Waits for this Warning on an object of the namespace, and gives its note. */
    warning: async (name: string, reason: string, about = /./) => {
      const matches = (event) => event.type === 'Warning' && event.reason === reason && about.test(event.note);
      return (await until(async () => (await cluster.events(namespace, name)).find(matches))).note;
    },
  };
}

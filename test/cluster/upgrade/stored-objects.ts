import { join } from 'node:path';
import { defineResource } from '../../../src/kube/resources.ts';
import type { TestCluster } from '../../support/cluster.ts';
import { root } from '../../support/programs.ts';

export const RELEASES = join(root, 'test/cluster/upgrade/releases');

/** Long enough for a flapping workload's wait to be over, and well inside every progress deadline. */
const DOWN_FOR = 180_000;

const KINDS = {
  v1: ['Namespace', 'ConfigMap', 'Secret', 'Service', 'ServiceAccount', 'Pod'],
  'apps/v1': ['Deployment', 'StatefulSet', 'ReplicaSet', 'ControllerRevision'],
  'batch/v1': ['CronJob', 'Job'],
  'policy/v1': ['PodDisruptionBudget'],
  'networking.k8s.io/v1': ['Ingress'],
  'rbac.authorization.k8s.io/v1': ['Role', 'RoleBinding', 'ClusterRole'],
  'apiextensions.k8s.io/v1': ['CustomResourceDefinition'],
};

/** Every object that the scenario or knockon made, with the key under which etcd holds it. */
export async function dumpObjects({ client }: TestCluster, existedBefore = new Set<string>()) {
  const stored = [];
  for (const [apiVersion, kinds] of Object.entries({ ...KINDS, 'knockon.dev/v1alpha1': undefined })) {
    const path = apiVersion === 'v1' ? '/api/v1' : `/apis/${apiVersion}`;
    const { resources = [] } = await client.transport.json({ method: 'GET', path }).catch(() => ({}));
    for (const { name: plural, kind } of resources) {
      if (plural.includes('/') || (kinds && !kinds.includes(kind))) continue;
      const resource = defineResource(apiVersion, kind, plural);
      for (const object of await client.list(resource)) {
        const { namespace, name } = object.metadata;
        const key = ['/registry', etcdPrefixOf(resource), namespace, name].filter(Boolean).join('/');
        // Each test installs its own roles and CRDs, as an upgrade of the chart does.
        const isInstalled = /^knockon(-|$)|\.knockon\.dev$/.test(name) && !['ConfigMap', 'Secret'].includes(kind);
        if (
          existedBefore.has(key) ||
          (isInstalled && kind !== 'Namespace') ||
          ['default', 'kube-root-ca.crt'].includes(name)
        )
          continue;
        const metadata = { ...object.metadata, resourceVersion: undefined };
        stored.push({ key, object: { apiVersion, kind, ...object, metadata } });
      }
    }
  }
  return stored;
}

export const formatObjects = (stored): string => stored.map((each) => `${JSON.stringify(each)}\n`).join('');

export const parseObjects = (text: string) =>
  text
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));

function etcdPrefixOf({ group, plural }): string {
  if (group === 'knockon.dev' || group === 'apiextensions.k8s.io') return `${group}/${plural}`;
  return { services: 'services/specs', ingresses: 'ingress' }[plural] ?? plural;
}

/**
 * Writes objects straight into etcd, since the API would give them new uids, generations and creation times. Every
 * time in them is moved, as if the release had stopped a few minutes ago and not at `recordedAt`.
 */
export async function restoreObjects({ plane }: TestCluster, stored, recordedAt: number): Promise<void> {
  const shift = Math.round((Date.now() - DOWN_FOR - recordedAt) / 1000) * 1000;
  const base64 = (text) => Buffer.from(text).toString('base64');
  for (const { key, object } of stored) {
    const text = JSON.stringify(object)
      .replace(/\b\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?=[.Z])/g, (time) =>
        new Date(Date.parse(`${time}Z`) + shift).toISOString().slice(0, 19),
      )
      .replace(/(?<=[:[,])1\d{12}\b/g, (time) => String(Number(time) + shift));
    const body = JSON.stringify({ key: base64(key), value: base64(text) });
    const reply = await fetch(`${plane.etcdUrl}/v3/kv/put`, { method: 'POST', body });
    if (!reply.ok) throw new Error(`etcd refused ${key}: ${await reply.text()}`);
  }
}

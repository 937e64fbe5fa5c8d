import { expect, test } from 'vitest';
import { identifySpec, identifyTemplate } from './template.ts';

test('the digest of a template is the same in every release, and for its copy in a ReplicaSet', () => {
  const spec = { containers: [{ name: 'app', image: 'app:1' }] };
  const copy = {
    metadata: {
      creationTimestamp: null,
      labels: { 'pod-template-hash': 'x' },
      annotations: { 'knockon.dev/fingerprint': 'f' },
    },
    spec,
  };
  expect([identifyTemplate({ spec }).digest, identifyTemplate(copy)]).toEqual([
    '0c61991e07186fdd',
    { digest: '0c61991e07186fdd', fingerprint: 'f' },
  ]);
});

test("a cluster's upgrade to 1.34, which drops a field from an ephemeral volume, changes no digest", () => {
  const spec = (metadata) => ({
    containers: [],
    volumes: [{ name: 'a', ephemeral: { volumeClaimTemplate: { metadata } } }],
  });
  const digests = (metadata) => [identifyTemplate({ spec: spec(metadata) }).digest, identifySpec(spec(metadata))];
  for (const metadata of [{}, { labels: { a: 'b' } }, { annotations: { a: 'b' } }])
    expect(digests({ ...metadata, creationTimestamp: null })).toEqual(digests(metadata));
});

test('a pod spec is the same under other names of its sources, and not with another key', () => {
  const spec = (name, key) => ({
    containers: [{ name: 'app', env: [{ name: 'A', valueFrom: { secretKeyRef: { name, key } } }] }],
  });
  expect(identifySpec(spec('db-1', 'a'))).toBe(identifySpec(spec('db-2', 'a')));
  expect(identifySpec(spec('db-1', 'a'))).not.toBe(identifySpec(spec('db-1', 'b')));
});

import { expect, test } from 'vitest';
import { deploymentsToStop } from './upgrade.ts';

const crd = (spec) => ({
  manifest: {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: 'things.example.com' },
    spec,
  },
  resource: { plural: 'customresourcedefinitions' },
});
const converting = crd({ conversion: { webhook: {} } });
const thing = { manifest: { apiVersion: 'example.com/v1' }, resource: { plural: 'things', group: 'example.com' } };
const manager = (step = {}, spec = { replicas: 1 }) => ({
  manifest: { apiVersion: 'apps/v1', kind: 'Deployment', spec },
  resource: { plural: 'deployments' },
  live: { spec: { replicas: 1 } },
  due: true,
  ...step,
});

test.for([
  ['is stopped if it converts a kind', [converting, manager()], 1],
  ['runs on if it converts none', [crd({}), manager()], 0],
  ['runs on if the release itself has an object that needs converting', [converting, thing, manager()], 0],
  ['runs on once it is upgraded', [converting, manager({ due: false })], 0],
  ['runs on if applying it would not start it again', [converting, manager({}, {})], 0],
])('in an upgrade the old Deployment %s', ([, steps, count]) => {
  expect(deploymentsToStop({ steps })).toHaveLength(count);
});

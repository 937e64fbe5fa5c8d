import { expect, test } from 'vitest';
import { healthOf } from './health.ts';

function judged(apiVersion, kind, spec, status) {
  const live = { metadata: { name: 'a', generation: 2 }, spec, status: { observedGeneration: 2, ...status } };
  const { state, message } = healthOf({ apiVersion, kind }, live);
  return message ? `${state}: ${message}` : state;
}

const UNSEEN = 'progressing: its controller has not yet seen the latest change';
const onDelete = { updateStrategy: { type: 'OnDelete' } };
const partitioned = { updateStrategy: { rollingUpdate: { partition: 2 } } };

test.for([
  [{}, {}, 'healthy'],
  [{}, { observedGeneration: 1 }, UNSEEN],
  [{}, { updatedReplicas: 1 }, 'progressing: 1 of 3 pods are updated'],
  [{}, { readyReplicas: 2 }, 'progressing: 2 of 3 pods are ready'],
  [partitioned, { updatedReplicas: 1 }, 'healthy'],
  [partitioned, { updatedReplicas: undefined }, 'progressing: 0 of 1 pods are updated'],
  [onDelete, { updatedReplicas: 0 }, 'healthy'],
  [{ replicas: 0 }, { updatedReplicas: undefined, readyReplicas: undefined }, 'healthy'],
])('a StatefulSet with %j and %j is %s', ([spec, status, expected]) => {
  const done = { updatedReplicas: 3, readyReplicas: 3 };
  expect(judged('apps/v1', 'StatefulSet', { replicas: 3, ...spec }, { ...done, ...status })).toBe(expected);
});

test.for([
  [{}, {}, 'healthy'],
  [{}, { observedGeneration: 1 }, UNSEEN],
  [{}, { updatedNumberScheduled: 1 }, 'progressing: 1 of 2 pods are updated'],
  [{}, { numberAvailable: undefined }, 'progressing: 0 of 2 pods are available'],
  [onDelete, { updatedNumberScheduled: 0 }, 'healthy'],
])('a DaemonSet with %j and %j is %s', ([spec, status, expected]) => {
  const done = { desiredNumberScheduled: 2, updatedNumberScheduled: 2, numberAvailable: 2 };
  expect(judged('apps/v1', 'DaemonSet', spec, { ...done, ...status })).toBe(expected);
});

test.for([
  [{}, undefined, 'progressing: it has not completed'],
  [{}, [{ type: 'Complete', status: 'True' }], 'healthy'],
  [{}, [{ type: 'Failed', status: 'False' }], 'progressing: it has not completed'],
  [{}, [{ type: 'Failed', status: 'True', message: 'a value' }], 'failed: it has failed'],
  [{ suspend: true }, undefined, 'healthy'],
])('a Job with %j and %j is %s', ([spec, conditions, expected]) => {
  expect(judged('batch/v1', 'Job', spec, { conditions })).toBe(expected);
});

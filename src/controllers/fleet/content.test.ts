import { expect, test } from 'vitest';
import { objectsOf, rolledBack } from './content.ts';

const objectsAt = (version) =>
  [
    ['apiextensions.k8s.io/v1', 'CustomResourceDefinition'],
    ['v1', 'PersistentVolumeClaim'],
    ['apps/v1', 'Deployment'],
  ].map(([apiVersion, kind]) => ({ apiVersion, kind, metadata: { name: 'a' }, version }));

test('a rollback leaves CRDs and volumes as the failed content has them', () => {
  const failed = { objects: objectsAt(2), charts: [] };
  const good = { objects: [], charts: [{ objects: objectsAt(1) }] };
  expect(objectsOf(rolledBack(failed, good)).map(({ version }) => version)).toEqual([2, 2, 1]);
});

import { afterAll, expect, test } from 'vitest';
import { startCluster } from '../../support/cluster.ts';
import { knockonCommand } from '../../support/command.ts';
import { startOperator } from '../../support/operator.ts';

const cluster = await startCluster();
afterAll(() => cluster.stop());
const knockon = (...args) => knockonCommand(cluster, args);

test('pause says so when it reaches no operator', async () => {
  expect(await knockon('pause')).toMatchObject({ code: 1, stderr: expect.stringContaining('cannot find where') });
  expect((await knockon('pause', '--operator-namespace=default')).stderr).toContain('no knockon has run in namespace');
});

test('pause and resume reach every operator that watches the namespace', async () => {
  const [one, two] = [await cluster.namespace(), await cluster.namespace()];
  const operators = [
    await startOperator(cluster, { namespaces: [one] }),
    await startOperator(cluster, { namespaces: [two] }),
  ];
  const pauses = () => Promise.all(operators.map((operator) => operator.metric('knockon_pauses')));

  expect((await knockon('pause', '-n', 'misspelt')).stderr).toContain('no knockon watches namespace misspelt');
  await knockon('pause', '-n', two);
  await knockon('pause');
  await expect.poll(pauses).toEqual([1, 2]);
  await knockon('resume');
  await expect.poll(pauses).toEqual([0, 0]);
});

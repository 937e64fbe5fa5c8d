import { expect } from 'vitest';
import type { TestCluster } from '../../support/cluster.ts';
import { knockonCommand } from '../../support/command.ts';
import { until } from '../../support/wait.ts';

/** The state and reason that `knockon status` gives each dependent of one installation, by name. */
export async function statesIn(cluster: TestCluster, namespace: string, operatorNamespace: string, binary?: string) {
  const args = ['status', '-n', namespace, '-o', 'json', '--operator-namespace', operatorNamespace];
  const { dependents } = JSON.parse((await knockonCommand(cluster, args, { binary })).stdout);
  return Object.fromEntries(dependents.map(({ name, state, reason }) => [name, { state, reason }]));
}

/** Waits until each of these dependents is `Current`, or has the reason that is given for it. */
export function untilShown(read: () => ReturnType<typeof statesIn>, wanted: Record<string, string>) {
  return until(
    async () => {
      const states = await read();
      const word = (name) => (states[name]?.state === 'Current' ? 'Current' : states[name]?.reason);
      expect(Object.fromEntries(Object.keys(wanted).map((name) => [name, word(name)]))).toEqual(wanted);
      return states;
    },
    { interval: 1000 },
  );
}

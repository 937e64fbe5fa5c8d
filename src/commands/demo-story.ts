// What the demo does and says, step by step.
import type { Pod } from 'kubernetes-types/core/v1.js';
import type { DemoCluster, DemoWorkload } from '../demo/demo-cluster.ts';
import { type App, valuesHeldBy } from '../demo/simulated-node.ts';
import { SECOND, sleep, systemClock as clock } from '../kube/clock.ts';
import type { Stored } from '../kube/objects.ts';
import { deployments, pods } from '../kube/resources.ts';
import { print, table } from './output.ts';

/** The log levels in examples/demo/bad-change.yaml and another-bad-change.yaml. */
const TYPOS = ['wran', 'eror'] as const;

/** A check's command is not run. It fails on the values on which the app would crash. */
export const demoApp: App = (values, pod) => {
  const hasTypo = TYPOS.some((typo) => values.includes(typo));
  if (pod.spec?.restartPolicy === 'Never') return { exitCode: hasTypo ? 1 : 0 };
  return hasTypo ? 'crashes' : 'ready';
};

export class DemoStory {
  readonly #cluster: DemoCluster;
  /** The pods that have started during this step. Between steps, pods start in silence. */
  #announced: Pod[] | undefined;

  constructor(cluster: DemoCluster) {
    this.#cluster = cluster;
  }

  podStarted(pod: Stored<Pod>): void {
    if (!this.#announced) return;
    this.#announced.push(pod);
    const ended = pod.status?.containerStatuses?.[0]?.state?.terminated;
    const outcome = ended ? `exits with ${ended.exitCode}` : isReady(pod) ? 'is ready' : 'crashes';
    print(`  pod/${pod.metadata.name} starts with ${logLevelOf(pod)}, and ${outcome}`);
  }

  async setUp(): Promise<void> {
    await this.#cluster.startOperator();
    await this.#cluster.apply('app.yaml');
    await this.#cluster.waitFor('the workloads to start', (all) => all.every(({ state }) => state === 'Current'));
    print('', 'Three workloads share the ConfigMap "shop" (examples/demo/app.yaml). Each reads one key of it.');
    await this.#show('who', 'configmap/shop');
  }

  async goodChange(): Promise<void> {
    print('', '── Part 1: a good change ──', '', 'change.yaml sets log-level to debug. What would that do?');
    await this.#show('plan', '-f', 'change.yaml');
    print('', 'It goes in stages: worker waits until a pod of web has been ready on it for 10 seconds.');
    const workloads = await this.#change('change.yaml', { web: 'Current', worker: 'Current' });
    const rows = workloads.map(({ name, wasRestarted }) => [name, wasRestarted ? 'restarted' : 'untouched']);
    print('', 'Only the workloads that read log-level were restarted:', '', ...table(rows, '  '));
    await this.#show('why', 'deploy/web');
  }

  async badChange(): Promise<void> {
    print(
      '',
      '── Part 2: a bad change ──',
      '',
      `bad-change.yaml has a typo. It sets log-level to "${TYPOS[0]}", on which web crashes.`,
      'web has the annotation knockon.dev/on-failure: rollback. knockon may take 10 seconds to notice the crash.',
    );
    await this.#change('bad-change.yaml', { web: 'RolledBack', worker: 'OtherRolloutFailed' });
    print('', 'web was rolled back, and worker, in the next stage, was not restarted.');
    await this.#show('why', 'deploy/web');

    print('', 'The ConfigMap still has the typo. Does web survive the loss of its pods? Deleting them…');
    const web = { labels: { matchLabels: { app: 'web' } } };
    const lost = (await this.#cluster.client.list(pods, web)).filter(isReady);
    this.#announced = [];
    for (const { metadata } of lost) await this.#cluster.client.delete(pods, metadata);
    await this.#cluster.waitFor(
      'new pods that are ready',
      () => (this.#announced?.filter(isReady).length ?? 0) >= lost.length,
    );
    this.#announced = undefined;
    print('', 'The new pods read the copy that knockon keeps of the last good config.');
  }

  async checkedChange(): Promise<void> {
    const annotations = { 'knockon.dev/check': 'nginx -t' };
    await this.#cluster.client.patch(deployments, { namespace: 'default', name: 'web' }, { metadata: { annotations } });
    print(
      '',
      '── Part 3: a check ──',
      '',
      'web now has the annotation knockon.dev/check: nginx -t, so a Job tries each change before any pod of web.',
      `The command is simulated too. It fails on the next typo, "${TYPOS[1]}", and passes on the last good config.`,
    );
    await this.#change('another-bad-change.yaml', { web: 'CheckFailed', worker: 'OtherRolloutFailed' });
    await this.#show('status', 'deploy/web');
    print('', 'This time nothing crashed. web stays Stale until you fix the ConfigMap, which knockon never edits.');
  }

  /** Applies a file, and waits until these Deployments are in these states. Each must have been restarted by now. */
  async #change(file: string, wanted: Record<string, string>): Promise<DemoWorkload[]> {
    // Creation times are whole seconds. After this, the running pods are clearly older than the change.
    await sleep(clock, SECOND);
    print('', `Applying ${file}…`);
    this.#announced = [];
    await this.#cluster.apply(file);
    const workloads = await this.#cluster.waitFor(`the outcome of ${file}`, (all) =>
      Object.entries(wanted).every(([name, state]) =>
        all.some((each) => each.name === `deployment/${name}` && each.state === state && each.wasRestarted),
      ),
    );
    this.#announced = undefined;
    return workloads;
  }

  async #show(...args: string[]): Promise<void> {
    print('', `$ knockon ${args.join(' ')}`);
    await this.#cluster.knockon(args);
  }
}

function isReady({ status }: Pod): boolean {
  return status?.containerStatuses?.every(({ ready }) => ready) ?? false;
}

function logLevelOf(pod: Pod): string {
  return `log-level=${valuesHeldBy(pod).join()}`;
}

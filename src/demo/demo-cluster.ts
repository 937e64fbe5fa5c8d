import type { ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Deployment, StatefulSet } from 'kubernetes-types/apps/v1.js';
import { FINGERPRINT, RECORD } from '../delivery/record.ts';
import { workloadStatusOf } from '../delivery/workload-state/index.ts';
import type { Client } from '../kube/client.ts';
import { MINUTE, sleep, systemClock as clock } from '../kube/clock.ts';
import { Discovery } from '../kube/discovery.ts';
import { ExplainedError } from '../kube/errors.ts';
import { parseManifests } from '../kube/manifests.ts';
import type { Stored } from '../kube/objects.ts';
import { deployments, statefulSets } from '../kube/resources.ts';
import { deploymentRollout, type Rollout, statefulSetRollout } from '../kube/rollout.ts';
import type { ControlPlane } from '../local-cluster/control-plane.ts';
import { claimPort } from '../local-cluster/ports.ts';
import { hasEnded, spawnTied, stopProcess } from '../local-cluster/processes.ts';
import { addLocalWebhook } from './local-webhook.ts';

/** The bundle's files all lie side by side, one level below the package. */
export const CLI = fileURLToPath(new URL('cli.js', import.meta.url));
const EXAMPLES = fileURLToPath(new URL('../examples/demo', import.meta.url));
const NAMESPACE = 'default';

export interface DemoWorkload {
  /** Like `deployment/web`. */
  name: string;
  /** `Current`, or the reason that it is not. */
  state: string;
  /** Its pod template has knockon's fingerprint. */
  wasRestarted: boolean;
  isRolledOut: boolean;
}

/** knockon and the example files on a local control plane. Every wait ends with an error when `stopping` aborts. */
export class DemoCluster {
  readonly client: Client;
  readonly #kubeconfig: string;
  readonly #stopping: AbortSignal;
  #operator: ChildProcess | undefined;

  constructor(plane: ControlPlane, stopping: AbortSignal) {
    this.client = plane.client.with({ fieldManager: 'demo' });
    this.#kubeconfig = plane.kubeconfig;
    this.#stopping = stopping;
  }

  async startOperator(): Promise<void> {
    const address = `127.0.0.1:${await claimPort()}`;
    await addLocalWebhook(this.client, { operatorNamespace: NAMESPACE, address, names: [NAMESPACE] });
    const flags = ['--log-level=error', '--pinning=configmaps', `--webhook-listen=${address}`];
    this.#operator = this.#spawn(['run', ...flags]);
  }

  async stopOperator(): Promise<void> {
    if (this.#operator) await stopProcess(this.#operator);
  }

  /** Runs a knockon command in the folder of the examples. It prints to our terminal. */
  async knockon(args: string[]): Promise<void> {
    const [exitCode] = (await once(this.#spawn(args), 'exit')) as [number | null];
    this.#stopping.throwIfAborted();
    if (exitCode !== 0) throw new ExplainedError(`the demo stopped, because "knockon ${args.join(' ')}" failed`);
  }

  async apply(file: string): Promise<void> {
    const discovery = new Discovery(this.client);
    for (const manifest of parseManifests(readFileSync(join(EXAMPLES, file), 'utf8'))) {
      const resource = await discovery.find(manifest);
      if (!resource) throw new ExplainedError(`the API server does not know the kind ${manifest.kind}`);
      await this.client.apply(resource, { ...manifest, metadata: { ...manifest.metadata, namespace: NAMESPACE } });
    }
  }

  /** Waits until every rollout is over and the workloads are as wanted. `what` names that in the error. */
  async waitFor(what: string, isWanted: (workloads: DemoWorkload[]) => boolean): Promise<DemoWorkload[]> {
    const giveUpAt = clock.elapsed() + 2 * MINUTE;
    for (; ; await sleep(clock, 200, this.#stopping)) {
      this.#stopping.throwIfAborted();
      const workloads = await this.#workloads();
      if (workloads.every(({ isRolledOut }) => isRolledOut) && isWanted(workloads)) return workloads;
      if (this.#operator && hasEnded(this.#operator))
        throw new ExplainedError('the demo stopped, because the operator ended; the lines above say why');
      if (clock.elapsed() > giveUpAt) {
        const states = workloads.map(({ name, state }) => `${name} is ${state}`).join(', ');
        throw new ExplainedError(`the demo gave up after waiting 2 minutes for ${what}: ${states}`);
      }
    }
  }

  async #workloads(): Promise<DemoWorkload[]> {
    const [deployed, stateful] = await Promise.all([this.client.list(deployments), this.client.list(statefulSets)]);
    return [
      ...deployed.map((each) => summarize('deployment', each, deploymentRollout(each))),
      ...stateful.map((each) => summarize('statefulset', each, statefulSetRollout(each))),
    ];
  }

  #spawn(args: string[]): ChildProcess {
    return spawnTied(process.execPath, [CLI, ...args, `--kubeconfig=${this.#kubeconfig}`], {
      cwd: EXAMPLES,
      stdio: ['ignore', 'inherit', 'inherit'],
    });
  }
}

function summarize(
  kind: string,
  { metadata, spec }: Stored<Deployment> | Stored<StatefulSet>,
  { phase, observedGeneration }: Rollout,
): DemoWorkload {
  const status = workloadStatusOf(metadata.annotations?.[RECORD]);
  return {
    name: `${kind}/${metadata.name}`,
    state: status ? (status.reason ?? status.state) : 'not seen yet',
    wasRestarted: spec?.template.metadata?.annotations?.[FINGERPRINT] !== undefined,
    isRolledOut: phase === 'done' && observedGeneration === metadata.generation,
  };
}

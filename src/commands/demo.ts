import { dirname, join } from 'node:path';
import { CLI, DemoCluster } from '../demo/demo-cluster.ts';
import { SimulatedNode } from '../demo/simulated-node.ts';
import { simulateRollouts } from '../demo/simulated-rollouts.ts';
import { aborted } from '../kube/clock.ts';
import { ControlPlane } from '../local-cluster/control-plane.ts';
import { isProgram } from '../local-cluster/processes.ts';
import { findControlPlanePrograms } from '../local-cluster/programs.ts';
import { demoApp, DemoStory } from './demo-story.ts';
import { print } from './output.ts';
import { stopSignal } from './signals.ts';

/** It never reads the user's kubeconfig: every command is given that of its own control plane. */
export async function demo({ keep = false }): Promise<void> {
  const programs = await findControlPlanePrograms({ report: print });
  const controllerManager = isProgram(join(programs, 'kube-controller-manager'));
  const stopping = stopSignal();
  const simulation = new AbortController();
  let plane: ControlPlane | undefined;
  let cluster: DemoCluster | undefined;
  try {
    print('Starting a real Kubernetes control plane and knockon, on this machine only…');
    plane = await ControlPlane.start({ programs, controllerManager, signal: stopping });
    cluster = new DemoCluster(plane, stopping);
    const story = new DemoStory(cluster, { hasPods: controllerManager });
    if (controllerManager) {
      print('The node is simulated: no container runs. Each pod reads its config, and then turns ready or fails.');
      void new SimulatedNode(cluster.client, demoApp).run(simulation.signal, (pod) => story.podStarted(pod));
    } else {
      print('The rollouts are simulated: this control plane has no controller manager, so it makes no pods.');
      void simulateRollouts(cluster.client, simulation.signal);
    }
    await story.setUp();
    await story.goodChange();
    if (controllerManager) {
      await story.badChange();
      await story.checkedChange();
    } else explainSkippedParts(programs);
    if (!keep) return print('', 'Done. Add --keep (npm start -- --keep) to stay up and play with it.');

    explainHowToPlay(plane.kubeconfig, programs);
    await aborted(stopping);
  } catch (error) {
    if (!stopping.aborted) throw error;
    process.exitCode = 130;
  } finally {
    simulation.abort();
    await cluster?.stopOperator();
    await plane?.stop();
  }
}

function explainSkippedParts(programs: string): void {
  const fix = process.env.KUBEBUILDER_ASSETS
    ? `put kube-controller-manager in ${programs}`
    : `install micromamba and delete ${dirname(programs)}`;
  print(
    '',
    'The rest is skipped, because stages, rollbacks and checks need pods.',
    `To see it, ${fix}. Then run the demo again.`,
  );
}

function explainHowToPlay(kubeconfig: string, programs: string): void {
  print(
    '',
    'The cluster stays up until Ctrl-C. In another terminal:',
    '',
    `  export KUBECONFIG=${kubeconfig}`,
    ...(isProgram(join(programs, 'kubectl')) ? [`  export PATH="${programs}:$PATH"`] : []),
    `  alias knockon='node "${CLI}"'`,
    '',
    'Then follow docs/tutorial.md, or try this:',
    '',
    `  kubectl patch configmap shop -p '{"data":{"log-level":"warn"}}'`,
    '  knockon status --wait',
  );
}

import { join } from 'node:path';
import { CLI, DemoCluster } from '../demo/demo-cluster.ts';
import { simulateControllers } from '../demo/simulated-controllers.ts';
import { SimulatedNode } from '../demo/simulated-node.ts';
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
  const stopping = stopSignal();
  const simulation = new AbortController();
  let plane: ControlPlane | undefined;
  let cluster: DemoCluster | undefined;
  try {
    print('Starting a real Kubernetes API server and knockon, on this machine only…');
    plane = await ControlPlane.start({ programs, signal: stopping });
    cluster = new DemoCluster(plane, stopping);
    const story = new DemoStory(cluster);
    print(
      "Kubernetes' controllers and the node are simulated, so no container runs.",
      'Each pod reads its config, and then turns ready or fails.',
    );
    void simulateControllers(plane.client.with({ fieldManager: 'kube-controller-manager' }), simulation.signal);
    void new SimulatedNode(cluster.client, demoApp).run(simulation.signal, (pod) => story.podStarted(pod));
    await story.setUp();
    await story.goodChange();
    await story.badChange();
    await story.checkedChange();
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

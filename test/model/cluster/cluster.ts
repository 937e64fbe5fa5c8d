// A cluster with one node and one namespace of workloads, in memory and on a virtual clock.
import { faultOf, read } from '../app.ts';
import { timestamp, VirtualClock } from '../virtual-clock.ts';
import { ApiServer } from './api-server.ts';
import { syncDeployment, syncReplicaSet } from './deployments.ts';
import { Kubelet } from './kubelet.ts';
import { PodAdmission } from './pods.ts';
import { Prometheus } from './prometheus.ts';
import { syncStatefulSet } from './stateful-sets.ts';
import { controlledBy, NAMESPACE, Store } from './store.ts';

const TIME_TO_REACT = 20;
const CONTROLLERS = {
  deployments: syncDeployment,
  replicasets: syncReplicaSet,
  statefulsets: syncStatefulSet,
  jobs: syncJob,
};

export class Cluster {
  readonly clock = new VirtualClock();
  readonly store = new Store(this.clock);
  readonly api = new ApiServer(this.store, this.clock);
  readonly admission = new PodAdmission(this.store);
  readonly kubelet = new Kubelet(this.store, this.clock);
  readonly prometheus = new Prometheus(this.kubelet);
  readonly #syncsDue = new Set<number>();

  constructor() {
    const labels = { 'knockon.dev/pinning': 'enabled' };
    this.store.create({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: NAMESPACE, labels } });
    this.store.subscribe(({ plural }) => {
      if (plural === 'pods' || plural in CONTROLLERS) this.syncAt(this.clock.now + TIME_TO_REACT);
    });
    this.admission.onCreated = (pod, template, ownSpec) => this.kubelet.run(pod, template, ownSpec);
  }

  /** Has the controllers look at everything at that time, or a moment before. */
  syncAt(time: number): void {
    if ([...this.#syncsDue].some((due) => due <= time && due >= time - TIME_TO_REACT)) return;
    this.#syncsDue.add(time);
    this.clock.after(time - this.clock.now, () => {
      this.#syncsDue.delete(time);
      for (const [plural, sync] of Object.entries(CONTROLLERS))
        for (const each of this.store.list(plural)) sync(this, each);
    });
  }
}

/** A Job with one pod, and a `backoffLimit` of 0. */
function syncJob({ store, admission, clock }: Cluster, job): void {
  if (job.status?.conditions) return;
  const [pod] = store.ownedBy(job, 'pods');
  if (!pod && job.spec.template.spec.containers[0].command) return runCheck(store, job);
  if (!pod) return void admission.create(job, job.spec.template);
  const type = { Succeeded: 'Complete', Failed: 'Failed' }[pod.status.phase];
  store.setStatus(
    job,
    type ? { conditions: [{ type, status: 'True', lastTransitionTime: timestamp(clock.now) }] } : { active: 1 },
  );
}

/** A check's pod ends at once. `app -t` fails on what the app would fail on. */
function runCheck(store: Store, job): void {
  const { spec } = job.spec.template;
  const [{ name, command }] = spec.containers;
  const exitCode = { app: faultOf(spec, read(store, spec).content) ? 1 : 0, false: 1 }[command[0]] ?? 127;
  const status = {
    phase: exitCode === 0 ? 'Succeeded' : 'Failed',
    containerStatuses: [{ name, state: { terminated: { exitCode } } }],
  };
  const metadata = {
    name: job.metadata.name,
    labels: job.spec.template.metadata.labels,
    ownerReferences: controlledBy(job),
  };
  store.create({ apiVersion: 'v1', kind: 'Pod', metadata, spec, status });
}

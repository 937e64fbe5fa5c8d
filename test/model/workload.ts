// One workload, as it really is and as knockon says that it is.
import { workloadStatusOf, type WorkloadStatus } from '../../src/delivery/workload-state/index.ts';
import { type Content, read } from './app.ts';
import type { Cluster } from './cluster/cluster.ts';
import type { RunningPod } from './cluster/kubelet.ts';
import { pluralOf } from './cluster/store.ts';

export const fingerprintOf = (template) => template.metadata.annotations?.['knockon.dev/fingerprint'];

/** Whether this policy pins the source of this key. */
export function pins(policy: Record<string, string | undefined>, key: string): boolean {
  const pinned = policy.pin ?? (policy['on-failure'] === 'rollback' ? 'configmaps' : '');
  return pinned.includes(key.startsWith('secret') ? 'secrets' : 'configmaps');
}

export class Workload {
  readonly name: string;
  readonly kind: string;
  /** When knockon changed its template, evicted one of its pods, told one to reload, or ran it again. */
  readonly disturbances: { how: 'restart' | 'evict' | 'reload' | 'rerun'; at: number; pod?: RunningPod }[] = [];
  /** Each reason that knockon has given, and `Current`, in order. */
  readonly said: string[] = [];
  readonly #cluster: Cluster;

  constructor(cluster: Cluster, { kind, metadata }) {
    this.#cluster = cluster;
    this.name = metadata.name;
    this.kind = kind;
  }

  get object() {
    return this.#cluster.store.get(pluralOf(this.kind), this.name);
  }

  get template() {
    return this.object.spec.template;
  }

  get record(): string | undefined {
    return this.object?.metadata.annotations['knockon.dev/record'];
  }

  get status(): Partial<WorkloadStatus> {
    return workloadStatusOf(this.record) ?? {};
  }

  /** Like `Current` or `Stale RolledBack`. */
  get verdict(): string {
    const { state = 'Unrecorded', reason } = this.status;
    return reason ? `${state} ${reason}` : state;
  }

  /** One of knockon's annotations, as it is now. An undo may have brought back an old value. */
  policy(name: string): string | undefined {
    return this.object?.metadata.annotations[`knockon.dev/${name}`];
  }

  /** Whether it asks to pin the source of this key. */
  pins(key: string): boolean {
    return pins({ pin: this.policy('pin'), 'on-failure': this.policy('on-failure') }, key);
  }

  /** Those that are not on their way out. For a Job, that of its last run. */
  get pods(): RunningPod[] {
    const all = this.#cluster.kubelet.pods.filter(({ workload }) => workload === this.name);
    return this.kind === 'Job' ? all.slice(-1) : all.filter(({ isActive }) => isActive);
  }

  /** What the sources that its template names have now. */
  get sourceContent(): Content {
    return read(this.#cluster.store, this.template.spec).content;
  }

  /** Whether its own controller would leave some pod on an old template until a person acts. */
  get waitsForPerson(): boolean {
    const { paused, updateStrategy } = this.object.spec;
    return Boolean(paused || updateStrategy?.type === 'OnDelete' || updateStrategy?.rollingUpdate?.partition);
  }

  isOfPresentTemplate(pod: RunningPod): boolean {
    return this.isOfTemplate(pod, this.template);
  }

  isOfTemplate(pod: RunningPod, template): boolean {
    const essence = ({ metadata, spec }) => JSON.stringify([Object.entries(metadata.annotations ?? {}).sort(), spec]);
    return essence(pod.template) === essence(template);
  }

  /** The keys of which this pod holds another value than the source has. */
  staleKeysOf({ holds = {} }: RunningPod): string[] {
    const { content, missing } = read(this.#cluster.store, this.template.spec);
    return Object.keys(holds).filter((key) =>
      key in content ? holds[key] !== content[key] : missing.includes(key.split('.')[0]),
    );
  }

  /** For each pod, its value of this key, and whether it is ready: `a`, or `bad (unready)`. */
  holding(key: string): string[] {
    return this.pods.map(({ holds, isReady }) => `${holds?.[key]}${isReady ? '' : ' (unready)'}`).sort();
  }

  count(how: string): number {
    return this.disturbances.filter((each) => each.how === how).length;
  }
}

// Plays actions against the real operator on the model's cluster, and has the checks watch all that happens.
import { Operator } from './operator.ts';
import { isDeepStrictEqual } from 'node:util';
import { type Action, ACTIONS } from './actions.ts';
import { sourceManifest, SOURCES, workloadManifest, type WorkloadOptions } from './app.ts';
import { ClaimChecks } from './checks/claims.ts';
import { checkCouldNotStartAnyway, checkWriteToContent } from './checks/copies.ts';
import { DisturbanceChecks } from './checks/disturbances.ts';
import { Past } from './checks/past.ts';
import { Cluster } from './cluster/cluster.ts';
import type { PodEvent, RunningPod } from './cluster/kubelet.ts';
import type { Change } from './cluster/store.ts';
import { START } from './virtual-clock.ts';
import { Workload } from './workload.ts';

export const RULES = [
  'Current is true',
  'no needless delivery',
  'a fix gets through',
  'silent at rest',
  'a pod is replaced once',
  'content in use is never lost',
  'pods always start',
  'blame needs evidence',
  'good is earned',
  'RolledBack is true',
  'an undo is respected',
  'each source has its own target',
] as const;

export type Rule = (typeof RULES)[number] | 'it logs no error';

export interface Setup extends WorkloadOptions {
  /** More workloads on the same sources. */
  others?: WorkloadOptions[];
  /** The pods are older than knockon, and so are not pinned. */
  optsInLate?: boolean;
  /** For how long the workload has been Current when the first action comes. */
  age?: number;
  clockSkew?: number;
  watchLag?: number;
}

/** Longer than any wait of knockon's: the one for a source that flaps ends 5 minutes after its last change. */
const TIME_TO_SETTLE = 420_000;

export class Simulation {
  readonly cluster = new Cluster();
  readonly past = new Past(this);
  readonly operator: Operator;
  readonly workloads: Workload[] = [];
  /** Every policy that a workload has been given. An undo can bring any of them back. */
  readonly policies: Record<string, string>[] = [];
  /** The first breach of each rule. */
  readonly breaches = new Map<Rule, string>();
  /** How often each check applied, and each reason came up. */
  readonly counts = new Map<string, number>();
  readonly #trace: string[] = [];
  readonly #checks = new Map<string, { workload: Workload; claims: ClaimChecks; disturbances: DisturbanceChecks }>();
  #report: string | undefined;

  static async start({ others = [], optsInLate, age = 150_000, clockSkew = 0, watchLag = 2, ...first }: Setup = {}) {
    const simulation = new Simulation(clockSkew);
    const { cluster, operator } = simulation;
    cluster.api.watchLag = watchLag;
    for (const source of SOURCES) cluster.store.create(sourceManifest(source, { one: 'a', two: 'a' }), 'helm');
    cluster.store.create({ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'default' } });
    if (!optsInLate) operator.start();
    await cluster.clock.pass(30_000);
    for (const options of [first, ...others]) simulation.#addWorkload(options);
    await cluster.clock.pass(10_000);
    operator.start();
    await cluster.clock.pass(age);
    return simulation;
  }

  private constructor(clockSkew: number) {
    const { store, kubelet, admission } = this.cluster;
    this.operator = new Operator(this.cluster, clockSkew, (level, message) => {
      if (level !== 'debug' && message !== 'leading' && !message.includes('MutatingWebhookConfiguration'))
        this.#note(`  knockon: ${message}`);
      if (level === 'error') this.check('it logs no error', false, message);
    });
    store.subscribe((change) => this.#onChange(change));
    kubelet.onEvent = (event, pod) => this.#onPodEvent(event, pod);
    kubelet.watchesFiles = ({ workload }) => this.#checks.get(workload).workload.policy('on-change') === 'refresh';
    admission.onRefused = (why) => this.check('pods always start', false, `a pod is refused: ${why}`);
  }

  /** The first workload. */
  get web(): Workload {
    return this.workloads[0];
  }

  async play(...actions: Action[]): Promise<void> {
    for (const action of actions) {
      const { cluster, operator } = this;
      const checks = [...this.#checks.values()];
      this.#note(JSON.stringify(action));
      for (const { claims } of checks) claims.noteAction(action);
      const afterwards = checks.map(({ disturbances }) => disturbances.aroundAction(action));
      this.past.note(action);
      if (action.do === 'policy') this.policies.push(action.set);
      await ACTIONS[action.do](
        { cluster, operator, workload: this.#checks.get(action.to)?.workload ?? this.web },
        action,
      );
      for (const each of afterwards) each();
      await (action.then === undefined ? this.#settle() : cluster.clock.pass(action.then));
    }
  }

  readonly check = (rule: Rule, holds: boolean, otherwise: string): void => {
    this.count(rule);
    if (holds || this.breaches.has(rule)) return;
    this.breaches.set(rule, otherwise);
    this.#note(`BREAKS "${rule}": ${otherwise}`);
    this.#report ??= this.describe();
  };

  count(what: string): void {
    this.counts.set(what, (this.counts.get(what) ?? 0) + 1);
  }

  /** Throws if a rule has been broken, with how things stood at the first breach. */
  assertNoBreach(): void {
    if (this.breaches.size === 0) return;
    throw new Error([...[...this.breaches].map((breach) => breach.join(': ')), '', this.#report].join('\n'));
  }

  /** The trace in seconds, the pods and the records. */
  describe(): string {
    const trace =
      this.#trace.length > 250 ? [...this.#trace.slice(0, 170), '...', ...this.#trace.slice(-80)] : this.#trace;
    const describePod = (pod: RunningPod) =>
      `  ${pod.name}: made at ${seconds(pod.createdAt)}, ${pod.isReady ? 'ready' : 'unready'}, ${pod.exits} exits, ${contentOf(pod)}`;
    const states = this.workloads.flatMap((workload) => [
      `${workload.name} is ${workload.verdict}: ${workload.status.message ?? workload.status.basis}`,
      `  sources: ${workload.object && JSON.stringify(workload.sourceContent)}`,
      ...workload.pods.map(describePod),
      `  record: ${workload.record}`,
    ]);
    return [...trace, '', ...states].join('\n');
  }

  /** Lets time pass until knockon has been silent for a while, or has had more than its longest timeout. */
  async #settle(): Promise<void> {
    const { clock } = this.cluster;
    await clock.pass(TIME_TO_SETTLE);
    for (let more = 0; more < 5 && this.operator.writes.at(-1)?.at > clock.now - 100_000; more++)
      await clock.pass(100_000);
    for (const { claims } of this.#checks.values()) claims.checkAtRest();
  }

  #addWorkload(options: WorkloadOptions): void {
    const manifest = workloadManifest(options);
    const workload = new Workload(this.cluster, manifest);
    this.workloads.push(workload);
    this.policies.push(options.policy ?? {});
    const [claims, disturbances] = [new ClaimChecks(this, workload), new DisturbanceChecks(this, workload)];
    this.#checks.set(workload.name, { workload, claims, disturbances });
    this.cluster.store.create(manifest, 'helm');
  }

  #onChange(change: Change): void {
    const { plural, before, after, by } = change;
    const { kind, metadata, spec } = after ?? before;
    if (plural === 'configmaps' || plural === 'secrets') {
      if (by === 'knockon' || by === 'garbage-collector')
        this.#note(
          `  ${by} ${!after ? 'deletes' : before ? 'writes' : 'creates'} ${metadata.name} ${JSON.stringify(after?.data) ?? ''}`,
        );
      checkWriteToContent(this, change);
    } else if (plural === 'pods' && by === 'knockon' && before.metadata.deletionTimestamp === undefined) {
      if (after && !metadata.deletionTimestamp) return;
      const pod = this.cluster.kubelet.pods.find(({ uid }) => uid === metadata.uid);
      this.#note(`  knockon evicts ${pod.name}`);
      this.#checks.get(pod.workload).disturbances.check('evict', { pod });
    } else if (plural === 'jobs' && by === 'knockon' && !before) {
      this.#checks.get(spec.template.metadata.labels.app)?.disturbances.check('rerun', {});
    } else if (after && this.#checks.get(metadata.name)?.workload.kind === kind) this.#onWorkloadChange(change);
  }

  #onWorkloadChange({ before, after, by }: Change): void {
    const { workload, claims, disturbances } = this.#checks.get(after.metadata.name);
    if (by !== 'knockon') return;
    if (!isDeepStrictEqual(before.spec, after.spec)) {
      this.#note(
        `  knockon sets the template of ${workload.name} to ${JSON.stringify(after.spec.template.metadata.annotations)}`,
      );
      disturbances.check('restart', { template: before.spec.template });
    }
    const { state, reason = state } = workload.status;
    if (reason === workload.said.at(-1)) return;
    workload.said.push(reason);
    this.count(reason);
    this.#note(`  ${workload.name} is ${workload.verdict}`);
    claims.noteVerdict();
    disturbances.noteVerdict();
  }

  #onPodEvent(event: PodEvent, pod: RunningPod): void {
    const { claims, disturbances } = this.#checks.get(pod.workload);
    if (event === 'created') disturbances.noteNewPod(pod);
    else if (event === 'told') disturbances.check('reload', { pod });
    else if (event === 'cannotStart') checkCouldNotStartAnyway(this, pod);
    else if (event === 'started' || event === 'reloaded') this.#note(`  ${pod.name} ${event} on ${contentOf(pod)}`);
    else if (event === 'rejected') this.#note(`  ${pod.name} rejects its files`);
    if (event === 'started' && pod.isPinned) this.count('pods always start');
    claims.notePod(event, pod);
  }

  #note(text: string): void {
    this.#trace.push(`${seconds(this.cluster.clock.now).padStart(8)} ${text}`);
  }
}

const seconds = (time: number) => ((time - START + (START % 1000)) / 1000).toFixed(2);

/** Like `files=a,b secret=a,a env=a (pinned)`. */
function contentOf({ holds = {}, isPinned, spec }: RunningPod): string {
  const valuesOf = (source) =>
    Object.keys(holds)
      .filter((key) => key.startsWith(source))
      .sort()
      .map((key) => holds[key]);
  return `${spec.containers[0].image} ${SOURCES.map((source) => `${source}=${valuesOf(source)}`).join(' ')}${isPinned ? ' (pinned)' : ''}`;
}

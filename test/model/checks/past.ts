// What has been done to the cluster, and what knockon had no way to know of it. The checks take their exceptions from
// here, and each exception is a limit that the docs state.
import type { Action } from '../actions.ts';
import { referencesIn } from '../app.ts';
import type { RunningPod } from '../cluster/kubelet.ts';
import type { Change } from '../cluster/store.ts';
import type { Simulation } from '../simulation.ts';

/** The longest that knockon waits for a source to be quiet, and a little more. By then it has stored what it saw. */
export const TIME_TO_NOTICE = 20_000;

const TEMPLATE_EDITS = ['newImage', 'newEnvVar', 'checksum', 'rename', 'undo', 'restore', 'orphan'];

/** Whether it gives knockon something new to deliver, or another way to deliver it. */
export const isChange = (action: Action) =>
  ['edit', 'deleteSource', 'policy', 'request', ...TEMPLATE_EDITS].includes(action.do);

export class Past {
  readonly actions: (Action & { at: number })[] = [];
  /** Each content that a source has had, and from when to when. */
  readonly #versions: { name: string; from: number; to: number }[] = [];
  /** The spans of time in which knockon's writes were refused. */
  readonly #refusals: { from: number; to: number }[] = [];
  readonly #simulation: Simulation;

  constructor(simulation: Simulation) {
    this.#simulation = simulation;
    simulation.cluster.store.subscribe((change) => this.#noteVersion(change));
  }

  note(action: Action): void {
    const { api, clock } = this.#simulation.cluster;
    this.actions.push({ ...action, at: clock.now });
    if (action.do !== 'refuseWrites' || action.on === api.refuses.writes) return;
    if (action.on) this.#refusals.push({ from: clock.now, to: Infinity });
    else this.#refusals.at(-1).to = clock.now;
  }

  /** How long ago such an action last came. */
  since(matches: (action: Action) => boolean): number {
    return this.#simulation.cluster.clock.now - (this.actions.findLast(matches)?.at ?? -Infinity);
  }

  /** How long ago a source last changed. */
  get sinceEdit(): number {
    return this.#simulation.cluster.clock.now - this.#versions.at(-1).from;
  }

  /** Whether knockon was down, or could store nothing, at some moment between these times. */
  wasBlind(from: number, to = Infinity): boolean {
    return [...this.#simulation.operator.outages, ...this.#refusals].some((span) => span.from <= to && span.to >= from);
  }

  /** Whether some content of a source that this pod reads came and went without knockon being able to keep note of it. */
  missedContentOf(pod: RunningPod): boolean {
    return this.#versionsReadBy(pod).some(({ from, to }) => {
      const wasStored = to > from + TIME_TO_NOTICE && !this.wasBlind(from, from + TIME_TO_NOTICE);
      return to < Infinity && from > this.actions[0]?.at - 1 && !wasStored && this.wasBlind(from, to + TIME_TO_NOTICE);
    });
  }

  /** An undo or a restore brings back an old record, and only a knockon that is running remembers the newer one. */
  get hasLostRecord(): boolean {
    return this.actions.some((action) => action.do === 'undo' && this.wasBlind(action.at, action.at + TIME_TO_NOTICE));
  }

  /** Whether the times at which this pod was made and read its content leave doubt about what it holds. */
  leavesDoubt(pod: RunningPod): boolean {
    // Times are in whole seconds. Knockon hears of a change late, and knows the skew of its clock to half a second.
    const isTie = this.#versionsReadBy(pod).some(({ from }) => Math.abs(from - pod.createdAt) < 2000);
    const hasReadAgain = pod.readAt.length > 1 || pod.readAt[0] > pod.createdAt + 1000;
    const wasNudged = pod.object.metadata.annotations?.['knockon.dev/progress'] !== undefined;
    return isTie || hasReadAgain || wasNudged || this.missedContentOf(pod) || this.hasLostRecord;
  }

  /** Whether this key has been ignored at some time. A change to it in that time is never delivered. */
  wasIgnored(key: string): boolean {
    const [source, field] = key.split('.');
    const entries = this.#simulation.policies.flatMap(({ ignore }) => ignore?.split('/')[1] ?? []);
    return entries.some((entry) => entry === source || entry === `${source}:${field}`);
  }

  #versionsReadBy({ ownSpec }: RunningPod) {
    const names = referencesIn(ownSpec).map(({ name }) => name);
    return this.#versions.filter(({ name }) => names.includes(name));
  }

  #noteVersion({ plural, before, after, by }: Change): void {
    const { metadata } = after ?? before;
    const isSource = ['configmaps', 'secrets'].includes(plural) && !metadata.name.startsWith('knockon');
    if (!isSource || by === 'knockon' || isCopy({ metadata })) return;
    if (JSON.stringify(before?.data) === JSON.stringify(after?.data)) return;
    const { now } = this.#simulation.cluster.clock;
    const last = this.#versions.findLast(({ name }) => name === metadata.name);
    if (last) last.to = now;
    this.#versions.push({ name: metadata.name, from: now, to: Infinity });
  }
}

export const isCopy = ({ metadata }) => metadata.labels?.['knockon.dev/copy-for'] !== undefined;

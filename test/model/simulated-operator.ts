// Does what the reconciler does around `step`, for a simulated workload.
import { entryOf } from '../../src/delivery/changes.ts';
import { SimulatedCopies } from './simulated-copies.ts';
import { deployment } from '../../src/controllers/workloads/kinds/deployment.ts';
import { job } from '../../src/controllers/workloads/kinds/job.ts';
import { operatorRunWith } from '../../src/controllers/flags.ts';
import { policyFollowing } from '../../src/controllers/workloads/policy/policy.ts';
import { step } from '../../src/controllers/workloads/decide/step.ts';
import { recordOfState, stateFromRecord } from '../../src/delivery/workload-state/stored.ts';
import { afterStep, PROGRESS } from '../../src/delivery/pod-progress.ts';
import { FINGERPRINT, formatRecord, parseRecord } from '../../src/delivery/record.ts';
import { consumptionOf } from '../../src/sources/consumption.ts';
import { stateOfData } from '../../src/sources/content.ts';
import { DigestKey } from '../../src/sources/key.ts';
import { SOURCES } from './histories.ts';
import { type SimulatedWorkload, wholeSecond } from './simulated-workload.ts';

const key = new DigestKey(Buffer.alloc(32, 1));
const settings = { ...operatorRunWith([]).settings, kubeletRefreshPeriod: 20_000 };
const references = SOURCES.map((name) => ({
  source: { kind: 'ConfigMap', namespace: 'shop', name },
  optional: false,
  live: name !== 'env',
  route: name,
}));
const digests = new Map();
function digestOf(name: string, value: string): string {
  const reference = references.find(({ source }) => source.name === name);
  if (!digests.has(name + value)) {
    const state = stateOfData(key, reference.source, new Map([['value', value]]));
    const [{ selection }] = consumptionOf([reference], () => state, 'shop');
    digests.set(name + value, entryOf(key, state, selection).digest);
  }
  return digests.get(name + value);
}
const REFUSED = { reason: 'RequestRefused', message: 'An admission policy denied it.' };

export class SimulatedOperator {
  mode: string;
  /** The switches that a history can turn. `queue` stands for a wait under the cap, or for another workload. */
  readonly switches = { pause: false, queue: false, refuseRestarts: false, refuseWrites: false, down: false };
  /** After the last reconcile. */
  state;
  dueAt = 0;
  /** Called before a delivery begins. */
  onBegin = (_owed): void => undefined;
  readonly #workload: SimulatedWorkload;
  /** All that a crash loses. */
  #memory;

  readonly #policy;

  constructor(workload: SimulatedWorkload, { mode, safety = 'none', soak = 0 }) {
    const isPinned = safety !== 'none' && mode !== 'rerun' && mode !== 'notify';
    if (isPinned) workload.copies = new SimulatedCopies(workload, digestOf);
    this.#policy = {
      ...policyFollowing('all'),
      soak,
      pin: isPinned ? ['ConfigMap', 'Secret'] : [],
      rollsBack: isPinned && safety === 'rollback',
    };
    this.#workload = workload;
    this.mode = mode;
    this.crash();
  }

  /** The next process reads the record from its text. */
  crash(): void {
    const workload = this.#workload;
    const record = workload.record && parseRecord(formatRecord(workload.record));
    if (workload.record && !record) throw new Error(`unreadable: ${formatRecord(workload.record)}`);
    this.#memory = { startedAt: workload.now, uid: workload.uid, state: stateFromRecord(record) };
    this.dueAt = workload.now;
  }

  /** Reconciles if a watch would have reported something, or the time that `step` asked for has come. */
  tick(): void {
    const workload = this.#workload;
    if (this.switches.down) return;
    for (let passes = 0; this.#isWoken() || workload.now >= this.dueAt; passes++) {
      if (passes > 50) throw new Error('it does not come to rest');
      this.#reconcile();
    }
  }

  #isWoken(): boolean {
    const { uid, generation, rewrittenAt, rollout, edits, jobPhase } = this.#workload;
    const editCounts = SOURCES.map((name) => edits[name].length);
    const { pause, queue } = this.switches;
    const seen = [
      uid,
      generation,
      rewrittenAt,
      Object.values(rollout),
      editCounts,
      jobPhase,
      this.mode,
      pause,
      queue,
      JSON.stringify(this.#workload.copies?.observe()),
    ];
    const before = this.#memory.seen;
    return (this.#memory.seen = seen.join()) !== before;
  }

  #reconcile(): void {
    const workload = this.#workload;
    if (this.#memory.uid !== workload.uid) this.crash();
    const memory = this.#memory;
    let [result, observed] = this.#decide(this.#observe());
    const [effect] = result.effects;
    if (effect?.type === 'evict' || effect?.type === 'reload') {
      this.#touchPods(effect);
      const pods = observed.pods.map((pod) => (pod === effect.pod ? { ...pod, terminating: true } : pod));
      [result, observed] = this.#decide({ ...observed, pods: effect.pod ? pods : this.#listPods() });
    }
    const begin = result.effects.find(({ type }) => type === 'begin');
    const { refuseRestarts, refuseWrites } = this.switches;
    const rollback = result.effects.find(({ type }) => type === 'roll-back');
    const written = (begin ?? rollback)?.delivery;
    if (written && (refuseWrites || (refuseRestarts && written.action === 'restart'))) {
      memory.refusal = { why: REFUSED, retryAt: workload.now + 8000 };
      [result] = this.#decide({ ...observed, refusal: memory.refusal });
    } else if (begin) {
      this.onBegin(begin.owed);
      workload.copies?.prepare(memory.state, begin.delivery);
      if (begin.delivery.action === 'restart') workload.setTemplate({ fingerprint: begin.delivery.id });
      if (begin.delivery.action === 'rerun') workload.launchJob();
      result = { ...result, requeueAfterMs: 0 };
    } else if (rollback) {
      if (written.action === 'restart') workload.setTemplate({ fingerprint: written.fallback || undefined });
      result = { ...result, requeueAfterMs: 0 };
    } else if (workload.copies) {
      result = { ...result, requeueAfterMs: Math.min(result.requeueAfterMs, workload.copies.keep(result.state)) };
    }

    this.state = result.state;
    this.dueAt = workload.now + Math.min(result.requeueAfterMs, refuseWrites ? 8000 : Infinity);
    const record = recordOfState(result.state);
    if (!refuseWrites) [workload.record, workload.rewrittenAt] = [record, undefined];
    memory.state = refuseWrites || result.state.noticed ? result.state : stateFromRecord(record);
    memory.hasReconciled = true;
  }

  #decide(observed) {
    const result = step(this.#memory.state, observed);
    if (!('ask' in result)) return [result, observed];
    if (result.ask === 'pods') {
      this.#memory.podsListedAt = observed.now;
      return this.#decide({ ...observed, pods: this.#listPods() });
    }
    const wait = this.switches.queue ? { why: { reason: 'RolloutCap', message: 'It is in line.' } } : undefined;
    return this.#decide({ ...observed, turn: { wait } });
  }

  #observe() {
    const workload = this.#workload;
    const { now, uid, generation, rollout, template, isJob, jobPhase } = workload;
    const { startedAt, hasReconciled, podsListedAt, refusal } = this.#memory;
    return {
      now,
      clockSkew: 0,
      settings,
      key,
      kind: isJob ? job : deployment,
      uid,
      policy: { ...this.#policy, mode: { action: this.mode } },
      pins: workload.copies?.observe(),
      template: {
        digest: `image-${template.image}`,
        fingerprint: template.fingerprint,
        seenAt: template.at > startedAt ? template.at : undefined,
      },
      generation,
      updatedAt: workload.updatedAt,
      rollout,
      run: isJob ? { phase: 'succeeded', suspended: false, mayOverlap: false } : undefined,
      launchedJob: jobPhase && { name: 'copy', phase: jobPhase },
      rewrittenAt: hasReconciled ? undefined : workload.rewrittenAt,
      consumption: this.#readSources(),
      pausedBy: () => (this.switches.pause ? 'all deliveries are paused' : undefined),
      podsListedAt,
      refusal: now < refusal?.retryAt ? refusal : undefined,
    };
  }

  #readSources() {
    const { edits } = this.#workload;
    const memory = this.#memory;
    const version = SOURCES.map((name) => edits[name].length).join();
    if (memory.sourcesVersion === version) return memory.consumption;
    const states = Object.fromEntries(
      references.map(({ source }) => {
        const { value, at } = edits[source.name].at(-1);
        const state = value && stateOfData(key, source, new Map([['value', value]]));
        const times = { writtenAt: wholeSecond(at), seenAt: at > memory.startedAt ? at : undefined };
        return [source.name, state && { ...state, ...times }];
      }),
    );
    memory.sourcesVersion = version;
    return (memory.consumption = consumptionOf(references, ({ name }) => states[name], 'shop'));
  }

  #listPods() {
    const workload = this.#workload;
    return workload.pods.map((pod) => {
      const startedAt = pod.reads.slice(-1).map(wholeSecond);
      const recoveredAt = pod.ready ? startedAt[0] : undefined;
      return {
        metadata: { name: pod.name, uid: pod.name, annotations: pod.annotations },
        createdAt: wholeSecond(pod.createdAt),
        startedAt,
        current: workload.isOfPresentTemplate(pod),
        copies: pod.copies && workload.copies.describe(pod.copies),
        terminating: false,
        scheduled: true,
        running: startedAt.length > 0,
        ready: pod.ready,
        readyChangedAt: wholeSecond(pod.readyChangedAt),
        failure: pod.crashedAt && { container: 'app', exitCode: 1, at: wholeSecond(pod.crashedAt), recoveredAt },
      };
    });
  }

  #touchPods(effect): void {
    const workload = this.#workload;
    if (effect.type === 'evict') {
      workload.pods = workload.pods.filter(({ name }) => name !== effect.pod.metadata.name);
      return;
    }
    for (const { pod: listed, progress, step } of effect.steps) {
      const pod = workload.pods.find(({ name }) => name === listed.metadata.name);
      let answer;
      if (step === 'call' && pod.isCrashing) answer = { unanswered: 'ECONNREFUSED', reached: false };
      else if (step === 'call') answer = workload.reload(pod) ? { accepted: true } : { rejected: 'HTTP 500' };
      else if (effect.delivery.action === 'refresh' && !pod.isCrashing) pod.ignoredRefresh = !workload.reload(pod);
      const noted = JSON.stringify(afterStep(progress, answer, workload.now));
      pod.annotations = { [FINGERPRINT]: progress.id, [PROGRESS]: noted };
    }
  }
}

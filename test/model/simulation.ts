// Plays a history, and checks knockon's two promises against what the pods really hold.
import { deliveryStateOf } from '../../src/delivery/workload-state/states.ts';
import { statusOf } from '../../src/delivery/workload-state/status.ts';
import { SOURCES } from './histories.ts';
import { SimulatedOperator } from './simulated-operator.ts';
import { SimulatedWorkload, wholeSecond } from './simulated-workload.ts';

const TICK = 250;

export class Simulation {
  readonly workload: SimulatedWorkload;
  readonly operator: SimulatedOperator;
  /** The states and reasons that came up, and how often each check applied. */
  readonly reached: Map<string, number>;
  /** What happened, for the report of a failure. */
  readonly trace: string[] = [];
  /** The spans of time in which a source had content that knockon never saw, or saw and lost before it was stored. */
  readonly #unseen = [];
  readonly #startedAt: number;
  /** For each source, how many of its edits the record knows of. */
  readonly #stored = {};
  #lastState;
  #lastNames;

  constructor(settings, reached = new Map<string, number>()) {
    this.workload = new SimulatedWorkload(settings.mode === 'rerun');
    this.operator = new SimulatedOperator(this.workload, settings);
    this.reached = reached;
    this.#startedAt = this.workload.now;
    this.operator.onBegin = (owed) => this.#checkIsNeeded(owed);
    this.#count('Adopting');
    this.pass(1000);
  }

  act(action): void {
    const { workload, operator } = this;
    const pod = workload.pods[action.pod % workload.pods.length];
    this.#note(JSON.stringify(action));
    if (action.do === 'edit' || action.do === 'deleteSource') this.#edit(action.source, action.value);
    else if (action.do in operator.switches) this.#turn(action.do, action.on);
    else if (action.do === 'crash') this.#loseMemory();
    else if (workload.isJob) return;
    else if (action.do === 'deletePod') workload.pods = workload.pods.filter((each) => each !== pod);
    else if (action.do === 'restartContainer' && pod) workload.startContainer(pod);
    else if (action.do === 'scale') Object.assign(workload, { replicas: action.replicas });
    else if (action.do === 'newImage') workload.setTemplate({ image: workload.now });
    else if (action.do === 'pauseRollout') workload.paused = action.on;
    // Pinning with notify is refused.
    else if (action.do === 'setMode')
      operator.mode = workload.copies && action.mode === 'notify' ? 'restart' : action.mode;
    else if (action.do === 'undo') {
      workload.undo();
      // The undo puts back an old record, and with knockon down nothing remembers the newer one.
      if (operator.switches.down) for (const source of SOURCES) this.#stored[source] = 0;
    } else if (action.do === 'restore') {
      this.#loseMemory();
      workload.restore();
    }
  }

  pass(milliseconds: number): void {
    const { workload, operator } = this;
    const end = workload.now + milliseconds;
    do {
      operator.tick();
      workload.tick();
      operator.tick();
      this.#noteState();
      const idleUntil = workload.isBusy ? 0 : Math.min(operator.dueAt, workload.now + 5000);
      workload.now = Math.min(end, Math.max(workload.now + TICK, idleUntil));
    } while (workload.now < end);
  }

  /** Until it is at rest, or has had time for its longest wait, which is the one for a source that flaps. */
  settle(): void {
    const { workload, operator } = this;
    this.pass(15_000);
    const limit = workload.now + (operator.state.hold?.reason === 'Flapping' ? 420_000 : 120_000);
    while ((workload.isBusy || operator.dueAt < Infinity) && workload.now < limit) this.pass(15_000);
  }

  get status() {
    return statusOf(this.operator.state);
  }

  /** Promise 1. */
  checkCurrentIsTrue(): void {
    const { workload, operator } = this;
    if (this.status.state !== 'Current') return;
    this.#count('checked Current');
    for (const pod of workload.pods) {
      const stale = SOURCES.filter((source) => pod.holds[source] !== workload.valueOf(source));
      // What an app makes of refreshed files cannot be known, and this one keeps its last good ones in silence.
      const isExcused = (source) => this.#readUnseen(pod, source) || (pod.ignoredRefresh && source !== 'env');
      if (!stale.every(isExcused)) this.fail(`Current, but ${pod.name} holds ${JSON.stringify(pod.holds)}`);
      // A crash long after a delivery, or under a later template, is not put down to it.
      const { last } = operator.state;
      const isBlamed =
        last?.baseTemplate === `image-${workload.template.image}` && pod.reads[0] < last.finishedAt + 110_000;
      if (pod.isCrashing && isBlamed && stale.length === 0) this.fail(`Current, but ${pod.name} is crashing`);
    }
  }

  /** After a rollback, no pinned pod is left on the content that was undone. */
  checkRollbackHolds(): void {
    const { workload, operator } = this;
    const { state, switches } = operator;
    if (state.name !== 'RolledBack' || workload.paused || Object.values(switches).includes(true)) return;
    const { good } = workload.copies.observe();
    const isUndone = (name) => good[name] && state.delivery.causes.some(({ source }) => source === name);
    this.#count('checked RolledBack');
    for (const pod of workload.pods) {
      for (const [name, { digest }] of Object.entries(workload.copies.describe(pod.copies ?? {})))
        if (isUndone(name) && digest !== good[name]) this.fail(`RolledBack, but ${pod.name} reads another ${name}`);
    }
  }

  /** Promise 2. */
  #checkIsNeeded({ action, causes }): void {
    const { workload } = this;
    this.#note(`begins ${action} for ${causes.map(({ source }) => source)}`);
    const allHoldIt = workload.pods.length > 0 && workload.pods.every((pod) => workload.holdsCurrentContent(pod));
    const nextPod = { copies: workload.copies?.admit(workload.template, false) };
    const nextLacksIt = SOURCES.some((source) => workload.valueFor(nextPod, source) !== workload.valueOf(source));
    if (workload.isJob || !allHoldIt || nextLacksIt) return this.#count('needed delivery');
    const sources = causes.map(({ source }) => source.split('/')[1]);
    if (!workload.pods.some((pod) => sources.some((source) => this.#cannotTell(pod, source))))
      this.fail('a delivery begins, though every pod holds the current content');
    this.#count('delivery in doubt');
  }

  /** The documented cases in which knockon cannot tell what a pod holds, and takes it to be stale. */
  #cannotTell(pod, source: string): boolean {
    const edits = this.workload.edits[source];
    const isTie = edits.some(({ at }) => wholeSecond(at) === wholeSecond(pod.createdAt));
    const hasReadAgain =
      pod.reads.length > 1 || pod.reads[0] > pod.createdAt || pod.annotations['knockon.dev/progress'];
    const missedSome = this.#unseen.some((span) => span.source === source);
    return isTie || hasReadAgain || missedSome;
  }

  #readUnseen(pod, source: string): boolean {
    const readAt = Math.max(...pod.reads, ...(source === 'env' ? [] : pod.reloads));
    return this.#unseen.some(({ from, to, ...span }) => span.source === source && from <= readAt && readAt <= to);
  }

  #edit(source: string, value: string | undefined): void {
    const { workload } = this;
    const before = workload.edits[source].at(-1);
    workload.edit(source, value);
    if (
      this.operator.switches.down &&
      workload.edits[source].at(-1) !== before &&
      workload.edits[source].length - 1 > this.#stored[source]
    )
      this.#unseen.push({ source, from: before.at, to: workload.now });
  }

  #turn(name: string, on: boolean): void {
    if (name === 'down' && on !== this.operator.switches.down) this.#loseMemory();
    this.operator.switches[name] = on;
  }

  #loseMemory(): void {
    for (const source of SOURCES) {
      const edits = this.workload.edits[source];
      for (const [index, { at }] of edits.slice(0, -1).entries())
        if (index >= this.#stored[source]) this.#unseen.push({ source, from: at, to: edits[index + 1].at });
    }
    this.operator.crash();
  }

  #noteState(): void {
    const { state, switches } = this.operator;
    const isInShortWait = state.noticed !== undefined && state.noticed.lastAt + 2000 >= this.workload.now;
    if (!switches.down && !switches.refuseWrites && !isInShortWait)
      for (const source of SOURCES) this.#stored[source] = this.workload.edits[source].length;
    if (state === this.#lastState) return;
    this.#lastState = state;
    const names = [state.name, deliveryStateOf(state).name, this.status.reason ?? 'Current'];
    if (names.join() === this.#lastNames) return;
    this.#lastNames = names.join();
    for (const name of new Set(names)) this.#count(name);
    this.#note(names.join(' '));
  }

  #count(what: string): void {
    this.reached.set(what, (this.reached.get(what) ?? 0) + 1);
  }

  #note(text: string): void {
    this.trace.push(`${(this.workload.now - this.#startedAt + 400) / 1000} ${text}`);
  }

  fail(why: string): never {
    const pods = this.workload.pods.map(
      ({ name, createdAt, holds }) => `${name} ${(createdAt - this.#startedAt + 400) / 1000} ${Object.values(holds)}`,
    );
    throw new Error([why, ...this.trace, ...pods, JSON.stringify(this.operator.state)].join('\n'));
  }
}

export function play({ actions, ...settings }, reached?: Map<string, number>): void {
  const simulation = new Simulation(settings, reached);
  for (const action of actions) {
    simulation.act(action);
    simulation.pass(action.then);
  }
  simulation.act({ do: 'down', on: false });
  simulation.settle();
  simulation.checkCurrentIsTrue();
  simulation.checkRollbackHolds();

  // With every obstacle gone and every source good, a last change must get through.
  for (const name of ['pause', 'queue', 'refuseRestarts', 'refuseWrites', 'pauseRollout'])
    simulation.act({ do: name, on: false });
  for (const source of SOURCES) simulation.act({ do: 'edit', source, value: 'fixed' });
  simulation.act({ do: 'scale', replicas: 2 });
  if (simulation.operator.mode === 'notify') simulation.act({ do: 'setMode', mode: 'restart' });
  simulation.settle();
  if (simulation.status.state !== 'Current') simulation.fail('the fix does not get through');
  simulation.checkCurrentIsTrue();
}

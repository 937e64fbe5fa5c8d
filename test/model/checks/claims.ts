// Checks what knockon says of a workload, and the content that it chooses, against what the pods hold.
import type { Action } from '../actions.ts';
import { faultOf, read } from '../app.ts';
import type { PodEvent, RunningPod } from '../cluster/kubelet.ts';
import type { Simulation } from '../simulation.ts';
import { pins, type Workload } from '../workload.ts';
import { isChange, TIME_TO_NOTICE } from './past.ts';

const isRollback = (reason) => reason === 'RollingBack' || reason === 'RolledBack';

export class ClaimChecks {
  readonly #simulation: Simulation;
  readonly #workload: Workload;
  /** Like `files.one=a`, for each value on which a pod has been ready, and `app:1` for each such image. */
  readonly #proven = new Set<string>();
  /** Whether a pod has failed on its content, or refused it, since the workload last became Current. */
  #hasFailed = false;
  /** The values that wait for a window, by key. */
  readonly #heldBack = new Map<string, string>();

  constructor(simulation: Simulation, workload: Workload) {
    this.#simulation = simulation;
    this.#workload = workload;
  }

  /** Call before the action is taken. */
  noteAction(action: Action): void {
    const [workload, { past }] = [this.#workload, this.#simulation];
    if (action.do !== 'edit') return isChange(action) || action.do === 'quota' ? this.#heldBack.clear() : undefined;
    const { key, value } = action as Record<string, string>;
    const waits = workload.policy('window') && ['restart', 'evict'].includes(workload.policy('on-change'));
    const isAtRest = workload.verdict === 'Current' && past.since(isChange) > TIME_TO_NOTICE && !past.wasBlind(0);
    const allPinned = workload.pods.every((pod) => pod.isPinned && pod.holds && pod.holds[key] !== value);
    const isHeld = !key.startsWith('secret') && workload.pins(key) && !past.wasIgnored(key) && workload.pods.length > 0;
    this.#heldBack.delete(key);
    if (waits && isAtRest && allPinned && isHeld && past.since(({ do: what }) => what === 'quota') === Infinity)
      this.#heldBack.set(key, value);
  }

  notePod(event: PodEvent, pod: RunningPod): void {
    if (event === 'failed' || event === 'rejected') this.#hasFailed = true;
    if (event === 'ready' || event === 'reloaded')
      for (const fact of [pod.spec.containers[0].image, ...factsOf(pod.holds)]) this.#proven.add(fact);
    if (event !== 'started' || !pod.isPinned) return;
    for (const [key, value] of this.#heldBack)
      this.#simulation.check(
        'each source has its own target',
        pod.holds[key] !== value,
        `${pod.name} got ${key} before its window`,
      );
  }

  /** Call when knockon's verdict has changed. */
  noteVerdict(): void {
    const [workload, { check, cluster, past }] = [this.#workload, this.#simulation];
    const { state, reason } = workload.status;
    if (state === 'Current') this.#hasFailed = workload.pods.some((pod) => pod.fault);
    if (!isRollback(reason) || past.since(({ do: what }) => what === 'undo') < 1000) return;
    const isWanted =
      past.since(({ verb }) => verb === 'rollback') < Infinity || workload.sourceContent['files.one'] === 'errors';
    const isAtFault =
      isWanted || this.#hasFailed || faultOf(workload.template.spec, workload.sourceContent) !== undefined;
    // Nothing tells a third exit for another cause from one that the content caused.
    const looksSo = cluster.kubelet.pods.some(({ innocentExits }) => innocentExits >= 3);
    check('blame needs evidence', isAtFault || looksSo, `${reason}, though no pod has failed on its content`);
    if (reason === 'RolledBack') this.#checkNoPodHasRejectedContent();
  }

  /** Call when nothing has been done for some minutes. */
  checkAtRest(): void {
    const { operator, cluster } = this.#simulation;
    if (!operator.isUp || cluster.api.refuses.writes) return;
    if (this.#workload.verdict === 'Current') this.#checkCurrent();
    if (this.#workload.status.reason !== 'RolledBack') return;
    this.#checkNoPodHasRejectedContent();
    this.#checkRolledBackToGoodContent();
    this.#checkSecretWentOut();
  }

  #checkCurrent(): void {
    const [workload, { check, past, policies }] = [this.#workload, this.#simulation];
    // What an app makes of a signal or of refreshed files cannot be known, and this one keeps its last good ones in silence.
    const mayRejectInSilence = policies.some((policy) => /^(signal|refresh)/.test(policy['on-change']));
    for (const pod of workload.pods) {
      const hasRejected = mayRejectInSilence && faultOf(pod.spec, { ...pod.holds, ...pod.files }) !== undefined;
      const stale = workload
        .staleKeysOf(pod)
        .filter((key) => !past.wasIgnored(key) && !(hasRejected && key in pod.files));
      const isUnknowable = stale.length > 0 && (past.missedContentOf(pod) || past.hasLostRecord);
      check('Current is true', stale.length === 0 || isUnknowable, `Current, but ${pod.name} holds another ${stale}`);
      if (pod.fault && !pod.isReady && this.#failsByChange(pod))
        check('Current is true', false, `Current, but ${pod.name} fails on ${pod.fault.key}`);
    }
  }

  /** A failure long after a change, or with an image that never worked, is not put down to the change. */
  #failsByChange(pod: RunningPod): boolean {
    const [workload, { past, cluster }] = [this.#workload, this.#simulation];
    const { key } = pod.fault;
    const change = past.actions.findLast(isChange);
    const isItsChange =
      change?.value === pod.holds[key] && (change.key ?? 'files.one') === key && !past.wasIgnored(key);
    const isSoonAfter = isItsChange && pod.createdAt >= change.at && pod.createdAt < change.at + 60_000;
    const isFirstTime = past.actions.filter(({ value }) => value === pod.holds[key]).length === 1;
    const isKnownImage = this.#proven.has(pod.spec.containers[0].image) && workload.isOfPresentTemplate(pod);
    return (
      isSoonAfter &&
      isFirstTime &&
      isKnownImage &&
      !past.wasBlind(change.at, cluster.clock.now) &&
      change.do !== 'newEnvVar'
    );
  }

  #checkNoPodHasRejectedContent(): void {
    const [workload, { check, cluster }] = [this.#workload, this.#simulation];
    const { sourceContent } = workload;
    for (const pod of workload.pods) {
      const key = pod.fault?.key;
      const isRejected = key && pod.holds[key] === sourceContent[key] && this.#wasAlwaysPinned(key);
      // Knockon may not have heard of a pod that has only just failed, and a new image may fail on the good content too.
      const isKnown = pod.readAt[0] < cluster.clock.now - 1000 && (pod.exits > 0 || pod.fault?.how === 'unready');
      const isImageAtFault = !this.#proven.has(pod.spec.containers[0].image);
      check(
        'RolledBack is true',
        !isRejected || !isKnown || isImageAtFault,
        `RolledBack, but ${pod.name} fails on ${key}`,
      );
    }
  }

  /** A source that came to be pinned later may have no good version to go back to. */
  #wasAlwaysPinned(key: string): boolean {
    const { policies, past } = this.#simulation;
    const [first, ...edits] = policies;
    const settings = [first, ...edits.filter((policy) => 'pin' in policy)];
    return settings.every((policy) => pins(policy, key)) && !past.wasIgnored(key);
  }

  #checkRolledBackToGoodContent(): void {
    const [workload, { check, cluster, past }] = [this.#workload, this.#simulation];
    const inSources = factsOf(workload.sourceContent);
    for (const pod of workload.pods.filter((each) => each.isPinned && workload.isOfPresentTemplate(each))) {
      const { content } = read(cluster.store, pod.spec);
      const { key } = faultOf(pod.spec, content) ?? {};
      const fact = `${key}=${content[key]}`;
      const isGood =
        !key || this.#proven.has(fact) || inSources.includes(fact) || past.wasIgnored(key) || !workload.pins(key);
      check('good is earned', isGood, `RolledBack to ${fact}, on which no pod was ever ready`);
    }
  }

  /** A Secret that is not pinned is never rolled back, and does not wait for a ConfigMap that was. */
  #checkSecretWentOut(): void {
    const [workload, { check, cluster, past, policies }] = [this.#workload, this.#simulation];
    const { api, store } = cluster;
    const isPaused = store.get('configmaps', 'knockon-pause', 'knockon').data !== undefined;
    const isHeld =
      isPaused || api.refuses.restarts || api.quota < Infinity || workload.waitsForPerson || workload.policy('window');
    const isPinned = policies.some(({ pin }) => pin?.includes('secrets'));
    const isDisturbed = past.since(({ do: what }) => ['undo', 'deleteSource', 'missWebhook'].includes(what)) < Infinity;
    const secretWorks = !faultOf(workload.template.spec, {
      ...workload.sourceContent,
      'files.one': 'fixed',
      'files.two': 'a',
      'env.one': 'a',
      'env.two': 'a',
    });
    if (isHeld || isPinned || isDisturbed || !secretWorks || !workload.pods.every(({ isReady }) => isReady)) return;
    for (const pod of workload.pods.filter((each) => !past.missedContentOf(each))) {
      const stale = workload.staleKeysOf(pod).filter((key) => key.startsWith('secret') && !past.wasIgnored(key));
      check('each source has its own target', stale.length === 0, `RolledBack, and ${pod.name} lacks the new ${stale}`);
    }
  }
}

function factsOf(content): string[] {
  return Object.entries(content).map((entry) => entry.join('='));
}

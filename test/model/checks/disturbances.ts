// Checks each restart, eviction, reload and re-run at the moment when knockon makes it.
import { isDeepStrictEqual } from 'node:util';
import type { Action } from '../actions.ts';
import type { RunningPod } from '../cluster/kubelet.ts';
import type { Simulation } from '../simulation.ts';
import { fingerprintOf, type Workload } from '../workload.ts';
import { isChange, TIME_TO_NOTICE } from './past.ts';

export class DisturbanceChecks {
  readonly #simulation: Simulation;
  readonly #workload: Workload;
  /** For each pod: when the pods that had its place before it were evicted. */
  readonly #evictedBefore = new Map<RunningPod, number[]>();
  /** The same for the places that an eviction has left empty. */
  readonly #vacancies: number[][] = [];
  /** Set while nothing has changed since a user took a delivery back. */
  #isUndone = false;
  /** When the workload was last Current and at rest. */
  #currentAt = 0;

  constructor(simulation: Simulation, workload: Workload) {
    this.#simulation = simulation;
    this.#workload = workload;
  }

  /** Call before the action is taken. It returns a function to call afterwards. */
  aroundAction(action: Action): () => void {
    const [workload, { past, cluster }] = [this.#workload, this.#simulation];
    if (isChange(action)) this.#isUndone = false;
    const isAtRest = past.since(isChange) > TIME_TO_NOTICE && !past.wasBlind(cluster.clock.now - past.since(isChange));
    if (isAtRest && workload.verdict === 'Current') this.#currentAt = cluster.clock.now;
    if (action.do !== 'undo') return () => undefined;
    const { template } = workload;
    const policy = () => ['on-change', 'pin', 'on-failure', 'ignore', 'window'].map((name) => workload.policy(name));
    const policyBefore = policy();
    const hadTheChange = workload.pods.some((pod) => workload.isOfPresentTemplate(pod) && this.#isUpToDate(pod));
    const isCalm = past.sinceEdit > TIME_TO_NOTICE && !past.wasBlind(cluster.clock.now - TIME_TO_NOTICE);
    return () => {
      const goesBack =
        fingerprintOf(template) !== fingerprintOf(workload.template) ||
        workload.pods.some((pod) => workload.isOfPresentTemplate(pod) && pod.isPinned && !this.#isUpToDate(pod));
      const hasMoved = !isDeepStrictEqual(template, workload.template);
      this.#isUndone = hasMoved && hadTheChange && isCalm && goesBack && isDeepStrictEqual(policy(), policyBefore);
    };
  }

  noteVerdict(): void {
    const { past } = this.#simulation;
    const isLastChange = past.since(({ do: what }) => what === 'undo') === past.since(isChange);
    if (this.#workload.status.reason === 'TakenBack' && isLastChange && past.sinceEdit > TIME_TO_NOTICE)
      this.#isUndone = true;
  }

  noteNewPod(pod: RunningPod): void {
    this.#evictedBefore.set(pod, this.#vacancies.shift() ?? []);
  }

  /** `template` is the one that a restart replaces. */
  check(how: 'restart' | 'evict' | 'reload' | 'rerun', { pod = undefined, template = undefined }): void {
    const [workload, { past, cluster, check }] = [this.#workload, this.#simulation];
    workload.disturbances.push({ how, at: cluster.clock.now, pod });
    const hasCause = past.actions.some(({ do: what, key }) => key || ['deleteSource', 'rename'].includes(what));
    check('no needless delivery', hasCause, `${how}, though no source has ever changed`);
    if (how === 'rerun') {
      const edits = past.actions.filter(({ do: what }) => ['edit', 'deleteSource'].includes(what));
      check('a pod is replaced once', workload.count(how) <= edits.length, 'there are more runs than edits');
    }
    if (how === 'reload' || how === 'rerun') return;

    // A pod of an older template says nothing of what the next pod would get.
    const isOfTemplate = (each) => (pod ? workload.isOfPresentTemplate(each) : workload.isOfTemplate(each, template));
    const targets = pod ? [pod] : workload.pods;
    const isWell = (each) => each.wasReady && isOfTemplate(each) && this.#isUpToDate(each);
    // Knockon may not have heard of a change of the last second.
    if (past.since(isChange) > 1000 && targets.length > 0) {
      const isWanted = past.since(({ do: what, value }) => what === 'request' || value === 'errors') < Infinity;
      const isNeedless = !isWanted && targets.every(isWell);
      const isInDoubt = isNeedless && targets.some((each) => past.leavesDoubt(each));
      this.#simulation.count(isInDoubt ? 'delivery in doubt' : 'delivery beyond doubt');
      check(
        'no needless delivery',
        !isNeedless || isInDoubt,
        `${how}, though the pods are ready on the sources' content`,
      );
    }
    if (this.#isUndone && !past.hasLostRecord) {
      const isRescue = pod ? !pod.wasReady : targets.some((each) => isOfTemplate(each) && each.fault);
      check('an undo is respected', isRescue, `${how} after an undo, though nothing has changed since`);
    }
    this.#checkIsNotRepeated(how, pod);
  }

  /** After the last change there may be its delivery and its rollback, and those of a change that was still under way. */
  #checkIsNotRepeated(how: string, pod: RunningPod | undefined): void {
    const { past, cluster, check } = this.#simulation;
    const { now } = cluster.clock;
    const restarts = this.#workload.disturbances.filter((each) => each.how === 'restart').map(({ at }) => at);
    const times = pod ? [...this.#evictedBefore.get(pod), now] : restarts;
    if (pod) this.#vacancies.push(times);
    const count = times.filter((time) => time >= now - past.since(isChange)).length;
    const isAlone = past.actions.filter((action) => isChange(action) && action.at >= this.#currentAt).length <= 1;
    check('a pod is replaced once', count <= (isAlone ? 2 : 4), `${how} number ${count} since the last change`);
  }

  #isUpToDate(pod: RunningPod): boolean {
    return pod.holds !== undefined && this.#workload.staleKeysOf(pod).length === 0;
  }
}

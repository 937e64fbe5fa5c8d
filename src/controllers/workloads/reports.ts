import type { Outcome } from '../../delivery/notifications/outcome.ts';
import { describeCauses } from '../../delivery/record.ts';
import { overruling } from '../../delivery/unstored-state.ts';
import { type Explanation, needsAttention } from '../../delivery/workload-state/reasons.ts';
import { REQUEST_ANNOTATIONS } from '../../delivery/workload-state/requests.ts';
import {
  type Action,
  type Condition,
  isRollback,
  VERBS,
  type WorkloadState,
} from '../../delivery/workload-state/state.ts';
import { deliveryCondition, statusOf } from '../../delivery/workload-state/status.ts';
import { labelOf } from '../../engine/view.ts';
import { sameJson } from '../../kube/json.ts';
import { keyOf } from '../../kube/objects.ts';
import type { Runtime } from '../controller.ts';
import { WEBHOOK_MISSED } from './observe/missed-pods.ts';
import { isNotFollowedWarning } from './observe/not-followed.ts';
import { hasArrived } from './decide/phases.ts';
import type { Undelivered } from './decide/undelivered.ts';
import { configurationOf, type Scope } from './managed.ts';
import { causesUnderWay, outcomesOf, waitOf } from './outcomes.ts';
import { describeContest } from './overlap.ts';
import { ReloaderReports } from './peers/reloader-reports.ts';
import type { Workload } from './workload.ts';

const BEGUN: Partial<Record<Action, [reason: string, doing: string]>> = {
  restart: ['Restarted', 'restarting'],
  refresh: ['Refreshed', "refreshing the pods' files"],
  http: ['Reloaded', 'reloading the pods by HTTP'],
  signal: ['Reloaded', 'reloading the pods by signal'],
  evict: ['Evicted', 'replacing the pods one at a time'],
  rerun: ['Launched', 'running it again'],
};

/** Tells of what was done, once it has been written: in Events, the log, metrics, notifications and Reloader's webhook. */
export class Reports {
  readonly #runtime: Runtime;
  readonly #scope: Scope;
  readonly #reloader: ReloaderReports;

  constructor(runtime: Runtime, scope: Scope) {
    this.#scope = scope;
    this.#runtime = runtime;
    this.#reloader = new ReloaderReports(runtime);
  }

  begun(workload: Workload, { causes, why, consumed }: Undelivered, action: Action): void {
    const { events, deliveries, settings } = this.#runtime;
    const [reason, doing] = BEGUN[action] ?? ['Delivered', action];
    const note = `${describeCauses(causes)} changed: ${settings.dryRun ? `dry run, so not ${doing}` : doing}${why ? `, since ${why}` : ''}`;
    events.normal(subjectOf(workload), settings.dryRun ? 'WouldDeliver' : reason, note);
    deliveries.count(labelOf(workload.kind), action, settings.dryRun ? 'dry-run' : 'success');
    if (!settings.dryRun)
      this.#reloader.delivered(
        workload,
        consumed.map(({ source }) => source),
      );
  }

  failed({ kind }: Workload, action: Action): void {
    this.#runtime.deliveries.count(labelOf(kind), action, 'failure');
    this.#reloader.failed();
  }

  /** Reports what is new in the state. The state before comes from the record, so a restart of knockon repeats nothing. */
  moved(
    workload: Workload,
    before: WorkloadState | undefined,
    after: WorkloadState,
    warnings: readonly string[],
  ): void {
    const { events, deliveries, notifier, clock, settings } = this.#runtime;
    const kind = labelOf(workload.kind);
    const subject = subjectOf(workload);
    if (after.warned !== before?.warned) this.warn(workload, warnings);
    const contest = describeContest(workload, settings.operatorNamespace);
    if (contest) events.warning(subject, 'InstallationsOverlap', contest);

    const told = conditionsOf(before);
    for (const { reason, message } of conditionsOf(after)) {
      const isTold = told.some((each) => each.reason === reason && each.message === message);
      if (isTold || ['Confirming', 'UnderWay', 'Soaking'].includes(reason)) continue;
      events[needsAttention(reason) ? 'warning' : 'normal'](subject, reason, message);
    }

    const [was, is] = [before?.delivery, after.delivery];
    const isSame = was?.id === is?.id;
    if (is?.trial === 'skipped' && !(isSame && was?.trial))
      events.warning(
        subject,
        'StageSkipped',
        `Its pods have not started, or fail for another cause, so the change to ${describeCauses(is.causes)} goes on to the next stage untried.`,
      );
    for (const verb of VERBS) {
      const answer = after.answers?.[verb];
      if (!answer || sameJson(answer, before?.answers?.[verb])) continue;
      if (answer.refusal)
        events.warning(subject, 'NotDone', `${REQUEST_ANNOTATIONS[verb]} is not acted on: ${answer.refusal}.`);
      else events.normal(subject, 'Requested', `${REQUEST_ANNOTATIONS[verb]} is acted on.`);
    }
    // A failure that is rolled back at once is never stored as one.
    const hasFailed = (delivery: typeof is): boolean =>
      delivery?.phase === 'Failed' || (!!delivery && isRollback(delivery));
    if (is && hasFailed(is) && !(hasFailed(was) && (isSame || isRollback(is))))
      this.failed(workload, is.rollbackOf?.action ?? is.action);
    if (is && BEGUN[is.action] && hasArrived(is) && was?.phase !== 'Undone' && !(isSame && was && hasArrived(was)))
      deliveries.observeLatency(kind, is.action, clock.now() - is.seenAt);

    notifier.setUnderWay(subject, causesUnderWay(after));
    for (const ending of outcomesOf(before, after)) {
      const outcome = { ...ending, subject, receiver: this.#receiverOf(workload) };
      notifier.tell(outcome, ending.outcome === 'blocked' ? blockVersion(workload, ending.reason) : undefined);
    }

    const { state, reason } = statusOf(after);
    deliveries.setState(kind, keyOf(workload.metadata), state, reason);
  }

  /** For a workload whose record cannot be written, and so cannot say that it is blocked. */
  blockedOutsideRecord(workload: Workload, { reason, message }: Explanation): void {
    const { events, deliveries, clock } = this.#runtime;
    events.warning(subjectOf(workload), reason, message, overruling(workload.storedRecord, clock.now()));
    deliveries.setState(labelOf(workload.kind), keyOf(workload.metadata), 'Blocked', reason);
    this.#tellBlocked(workload, { reason, message });
  }

  standingBack(workload: Workload, { reason, message }: Explanation): void {
    this.#runtime.events.warning(subjectOf(workload), reason, message);
    this.#runtime.deliveries.setState(labelOf(workload.kind), keyOf(workload.metadata), 'Blocked', reason);
    this.#tellBlocked(workload, { reason, message });
  }

  cannotPin(workload: Workload, message: string): void {
    this.#runtime.events.warning(subjectOf(workload), 'NotPinned', message);
  }

  webhookMissed(workload: Workload): void {
    this.#runtime.events.warning(subjectOf(workload), 'WebhookMissed', WEBHOOK_MISSED);
  }

  warn(workload: Workload, warnings: readonly string[]): void {
    for (const warning of warnings)
      this.#runtime.events.warning(
        subjectOf(workload),
        isNotFollowedWarning(warning) ? 'NotFollowed' : 'AnnotationSkipped',
        warning,
      );
  }

  forget({ kind, metadata }: Workload): void {
    this.#runtime.deliveries.forget(labelOf(kind), keyOf(metadata));
    this.#runtime.notifier.forget(labelOf(kind), keyOf(metadata));
  }

  /** A workload that its namespace opts in has a policy only together with that namespace's defaults. */
  #receiverOf(workload: Workload): string | undefined {
    return configurationOf(workload, this.#runtime.cache, this.#scope).policy?.receiver;
  }

  /** For a block that no record holds, and that is therefore found anew at each reconcile. */
  #tellBlocked(workload: Workload, why: Explanation): void {
    const { notifier } = this.#runtime;
    const subject = subjectOf(workload);
    notifier.setUnderWay(subject, []);
    notifier.tellUnlessTold(
      { outcome: 'blocked', ...why, causes: [], subject, receiver: this.#receiverOf(workload) },
      blockVersion(workload, why.reason),
    );
  }
}

/** A block is the same for as long as its reason and the workload's record are. */
function blockVersion({ ownRecord = '' }: Workload, reason: string | undefined): string {
  return `${reason} ${ownRecord}`;
}

/** That of the last delivery, and that of what waits behind it. */
function conditionsOf(state: WorkloadState | undefined): Condition[] {
  return [state && deliveryCondition(state), waitOf(state)].flatMap((condition) => condition ?? []);
}

function subjectOf({ kind, metadata }: Workload): Outcome['subject'] {
  return { resource: kind.resource, label: kind.label, metadata };
}

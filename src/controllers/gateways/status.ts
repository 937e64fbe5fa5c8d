import { newCondition, readiness, type Readiness, type StatusUpdate } from '../../engine/conditions.ts';
import type { Subject } from '../../engine/events.ts';
import { keyOf } from '../../kube/objects.ts';
import { shorten } from '../../kube/wording.ts';
import { OwnStatus } from '../own-status.ts';
import type { Report } from './keeper.ts';
import type { LoadedPlan } from './plan-loader.ts';
import type { Plan } from './plan.ts';
import type { CertificateProblem } from './problems.ts';
import { certificateTargets, type ProblemStatus, type TargetStatus } from './schema.ts';

export const MOST_PROBLEMS_LISTED = 100;

export const targetStatus = new OwnStatus(certificateTargets.resource, {
  SyncedWithProblems: 'Stale',
  RefusedByProxy: 'Stale',
  UnknownClass: 'Stale',
  EndpointUnreachable: 'Stale',
  NoEndpoints: 'Waiting',
  SecretUnreadable: 'Waiting',
});

export interface Summary {
  problems: CertificateProblem[];
  /** When the first of the certificates and CAs expires. */
  soonestExpiry: number | undefined;
  status: StatusUpdate<TargetStatus>;
}

/** The worst comes first. */
const ENDPOINT_VERDICTS: [Report['state'], Omit<Readiness, 'message'>][] = [
  ['Unsupported', { state: 'stalled', reason: 'DbLessKong' }],
  ['Failed', { state: 'stalled', reason: 'EndpointFailed' }],
  ['Unreachable', { state: 'reconciling', reason: 'EndpointUnreachable' }],
  ['Paused', { state: 'reconciling', reason: 'Paused' }],
  ['Syncing', { state: 'reconciling', reason: 'Pushing' }],
];

export function entryOf({ subject: { resource, metadata }, reason, message }: CertificateProblem): ProblemStatus {
  return { object: `${resource.kind} ${keyOf(metadata)}`, reason, message: shorten(message, 1000) };
}

/** `obstacle` is what keeps the whole target from its work, if anything does. */
export function summarise(
  target: Subject,
  plan: LoadedPlan,
  reports: ReadonlyMap<string, Report>,
  obstacle?: Readiness,
): Summary {
  const { certificates, authorities } = plan.desired;
  const problems = [...plan.problems, ...refusalsIn(reports, plan, target)];
  const entries = problems.slice(0, MOST_PROBLEMS_LISTED).map(entryOf);
  const expiries = certificates
    .map(({ secret, pair }) =>
      Math.min(
        pair?.expiresAt ?? Infinity,
        ...[...reports.values()].map(({ expiries }) => expiries?.get(secret) ?? Infinity),
      ),
    )
    .filter(Number.isFinite);
  const soonestExpiry = [...expiries, ...(authorities?.good ?? []).map(({ authority }) => authority.expiresAt)].reduce(
    (a, b) => Math.min(a, b),
    Infinity,
  );

  const [first] = entries;
  const trouble = first && `${count(problems.length, 'problem')}; the first is with ${first.object}: ${first.message}`;
  const synced = `${count(expiries.length, 'certificate')} on ${count(reports.size, 'endpoint')}`;
  const verdict =
    obstacle ??
    endpointVerdict(reports) ??
    pauseVerdict(plan) ??
    ownProblemVerdict(problems) ??
    readyVerdict(synced, trouble);
  const status: Summary['status'] = {
    // With a broken Secret it would cover content that only this process remembers, and a restart would rewrite it.
    fingerprint: plan.problems.length === 0 ? plan.fingerprint : undefined,
    certificates: expiries.length,
    endpoints: [...reports].map(([address, { state, message, expiries }]) => ({
      address,
      state,
      certificates: ['Synced', 'Incomplete'].includes(state) ? expiries?.size : undefined,
      message,
    })),
    problemCount: problems.length,
    problems: entries,
    conditions: [
      ...readiness(verdict.state, verdict.reason, verdict.message),
      newCondition('ResolvedRefs', !first, first?.reason ?? 'ResolvedRefs', trouble ?? 'every reference is resolved'),
    ],
  };
  return { problems, status, soonestExpiry: Number.isFinite(soonestExpiry) ? soonestExpiry : undefined };
}

/** A tenant's mistake leaves the target ready, since it must not fail the health checks of those who share it. */
function readyVerdict(synced: string, trouble: string | undefined): Readiness {
  return trouble
    ? { state: 'ready', reason: 'SyncedWithProblems', message: `${synced}, and ${trouble}` }
    : { state: 'ready', reason: 'Synced', message: synced };
}

function endpointVerdict(reports: ReadonlyMap<string, Report>): Readiness | undefined {
  for (const [state, verdict] of ENDPOINT_VERDICTS) {
    const found = [...reports].find(([, report]) => report.state === state);
    if (found) return { ...verdict, message: `endpoint ${found[0]}: ${found[1].message}` };
  }
  return undefined;
}

function pauseVerdict({ pausedBy }: LoadedPlan): Readiness | undefined {
  return pausedBy === undefined ? undefined : { state: 'reconciling', reason: 'Paused', message: pausedBy };
}

/** A problem stalls the target only if no referrer or CA Secret answers for it. */
function ownProblemVerdict(problems: readonly CertificateProblem[]): Readiness | undefined {
  const own = problems.find(({ subject }) => subject.resource === certificateTargets.resource);
  return own && { state: 'stalled', reason: own.reason, message: own.message };
}

/** One problem for each refusal and referrer, however many endpoints refused. */
function refusalsIn(reports: ReadonlyMap<string, Report>, { interested }: Plan, target: Subject): CertificateProblem[] {
  const refusals = new Map(
    [...reports.values()].flatMap(({ refused }) => refused.map((each) => [`${each.secret} ${each.message}`, each])),
  );
  return [...refusals.values()].flatMap(({ secret = '', message }) =>
    [...(interested.get(secret) ?? [target])].map((subject): CertificateProblem => ({
      subject,
      reason: 'RefusedByProxy',
      message,
    })),
  );
}

function count(amount: number, noun: string): string {
  return `${amount} ${noun}${amount === 1 ? '' : 's'}`;
}

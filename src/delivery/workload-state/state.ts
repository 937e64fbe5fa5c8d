// A workload's state, which is stored as it is in the annotation `knockon.dev/record`. This is format 2.
// Times are milliseconds since 1970. Those that are compared with a pod's times are by the API server's clock.
import * as z from 'zod';
import { causeSchema, sourceEntrySchema, sourceNameSchema as sourceName } from '../record.ts';
import { REASONS } from './reasons.ts';

const time = z.int().min(0).max(8e15);
const names = z.array(z.string());
const causes = z.array(causeSchema);
const flag = z.literal(true).optional();

/** For each source, the versions that it has had, oldest first, each with the second in which it was written. */
const historySchema = z.record(sourceName, z.array(z.object({ digest: z.string(), since: time })).max(100));

/** The message holds nothing that changes by itself, since each change is a write. */
const conditionSchema = z.object({ reason: z.enum(REASONS), message: z.string(), since: time });

const failureSchema = z.object({
  type: z.enum([
    'exits',
    'cannot-start',
    'pod-ended',
    'unready',
    'rejected',
    'deadline',
    'aborted',
    'controller',
    'job',
    'alert',
    'requested',
    'other',
  ]),
  reason: z.enum(['RolloutFailed', 'PodFailing', 'ConfigRejected', 'AlertFired']),
  since: time,
  pod: z.string().optional(),
  container: z.string().optional(),
  exitCode: z.int().optional(),
  /** The kubelet's reason, the app's HTTP status, an alert's name, or a sentence. It is never anything that a container wrote. */
  detail: z.string().optional(),
  /** Why the change is not blamed for it. Absent if it is blamed. */
  notBlamed: z.enum(['other-cause', 'shared', 'new-spec']).optional(),
  /** Why a workload that asks for a rollback does not get one. */
  noRollback: z.enum(['not-blamed', 'not-pinned', 'no-good-version', 'paused', 'dry-run']).optional(),
});

const pendingSchema = z.object({
  seenAt: time,
  /** Every source and key that has changed during the wait, also those that have changed back. */
  causes,
  /** The versions that came after those in `sources`. */
  history: historySchema,
  /** The pod template has changed too, so the user's own rollout may bring the change. */
  withTemplate: flag,
  /** Absent in the operator's own short quiet period, which is not worth a write. */
  wait: conditionSchema.optional(),
  /** What a request to deliver this must name. */
  version: z.string().optional(),
  /** Someone has asked for it to go now. That holds for this content, and until this time. */
  requested: z.object({ content: z.string(), until: time, pastCheck: flag }).optional(),
  /** The sources among them that the workload's check has failed on. */
  failedCheck: z.array(sourceName).optional(),
});

export const VERBS = ['deliver', 'rollback'] as const;

const checkResultSchema = z.object({ job: z.string(), exitCode: z.int() });

/** `rollout`: left to a rollout that someone else began. `none`: the change was missed before we came. */
const actionSchema = z.enum(['restart', 'refresh', 'http', 'signal', 'evict', 'rerun', 'rollout', 'none']);

export const PHASES = [
  'Progressing',
  'Soaking',
  'Succeeded',
  'Failed',
  'Undone',
  'RollingBack',
  'RollbackFailed',
  'RolledBack',
] as const;

const pastDeliverySchema = z.object({
  startedAt: time,
  action: actionSchema,
  causes,
  /** The field managers that wrote the sources. */
  by: names.optional(),
  /** For pinned ConfigMaps: the copies with the version before it, and with its own. */
  copies: z.record(sourceName, z.object({ from: z.string().optional(), to: z.string() })).optional(),
  /** What a person asked for: that it begin, that it be taken back, or both. */
  requests: z.array(z.enum(VERBS)).max(2).optional(),
  /** `Delivered`, `Superseded`, or the reason that it ended with. */
  outcome: z.string(),
});

/** A version that pods of one spec were ready on. `place` is where that spec names the source, whatever its name. */
const workingVersionSchema = z.object({ copy: z.string(), spec: z.string(), place: z.int(), since: time });

const deliverySchema = pastDeliverySchema.omit({ outcome: true }).extend({
  phase: z.enum(PHASES),
  /** Names this delivery on the pods that have had it. For a restart it is the fingerprint. */
  id: z.string(),
  /** When we first saw the change, and when the content changed. */
  seenAt: time,
  changedAt: time,
  /** Only pods that were created until then are evicted, so that no replacement is ever replaced. */
  cutoff: time,
  finishedAt: time.optional(),
  /** The digests of the pod template and of the pod spec that it is for. */
  template: z.string().optional(),
  spec: z.string().optional(),
  /** The workload's generation once the delivery was written. */
  generation: z.int().optional(),
  /** For a restart: the fingerprint of the revision before it, which is empty for none. */
  previousFingerprint: z.string().optional(),
  /** For each pinned source: the version that was good when this began. */
  goodBefore: z.record(sourceName, workingVersionSchema).optional(),
  /** For each source whose later stages wait for this delivery: its stage, and a digest of the content. */
  stages: z.record(sourceName, z.object({ number: z.int().min(1).max(32), version: z.string() })).optional(),
  /** Set once they no longer wait: a pod has stayed ready on the change, or none could show anything. */
  trial: z.enum(['passed', 'skipped']).optional(),
  /** For a reload: the `on-change` that it uses. */
  mode: z.string().optional(),
  /** For a rollback: the delivery that it takes back. */
  rollbackOf: pastDeliverySchema.pick({ startedAt: true, action: true }).optional(),
  /** Pods were failing before the change, so no failure is blamed on it. */
  wasFailing: flag,
  /** The uids of pods that have exited on the change. Some controllers replace a pod that exits, which hides a crash loop. */
  exitedPods: names.optional(),
  /** For each immutable source, the nodes whose kubelet may still have its old content. `*` is any node. */
  cachedOn: z.record(z.string(), names).optional(),
  /** When every pod had it, if it is being soaked. */
  soakingSince: time.optional(),
  /** What there is to say of its progress. */
  condition: conditionSchema.optional(),
  failure: failureSchema.optional(),
});

const verdictSchema = z.object({
  /** What a rollback goes back to. */
  good: workingVersionSchema.optional(),
  /** It takes the place of `good` once its pods have stayed ready for long enough. */
  candidate: workingVersionSchema.optional(),
  /** The version in `sources` has failed on this pod spec. */
  bad: z.object({ spec: z.string(), changedAt: time, failure: failureSchema }).optional(),
  /** Why the pods are kept on an earlier version than the one in `sources`. */
  revertedBy: z.enum(['rollback', 'undo']).optional(),
});

/** One object of a SecretProviderClass. The driver overwrites its versions, so what they were is kept here. */
const classObjectSchema = z.object({
  id: z.string(),
  /** A digest of its version. Absent while the provider gives none. */
  version: z.string().optional(),
  /** The same, when it was first seen. */
  first: z.string().optional(),
  /** The second of the last rotation that was taken in, or 0. Earlier ones are old news. */
  at: time,
  /** Rises when a pod rotates to this version from one that was never recorded. */
  returns: z.int().optional(),
  /** How many rotations in a row no second pod has confirmed, and the uid of the pod that made the last. */
  unconfirmed: z.object({ count: z.int(), pod: z.string() }).optional(),
  /** Set while its rotations are not followed: a digest of the version that a lone pod has reached, or else empty. */
  held: z.string().optional(),
});

/** What the pods showed when a template had last been rolled out in full. */
const rolledOutSchema = z.object({
  template: z.string(),
  spec: z.string(),
  /** How long a pod took to turn ready. */
  readyIn: time.optional(),
  /** The references that an admission webhook adds to its pods. */
  injected: z
    .array(
      causeSchema.extend({
        optional: z.boolean(),
        live: z.boolean(),
        route: z.string(),
        container: z.string().optional(),
      }),
    )
    .optional(),
  /** On opting in, some pods were older than the last write to these sources. */
  olderPods: z.object({ sources: z.array(sourceName), writtenAt: time }).optional(),
});

export const stateSchema = z.object({
  v: z.literal(2),
  /** The id of the key that made the digests. */
  key: z.string(),
  /** The object that this was written for, and the namespace of the installation that keeps it. */
  uid: z.string().optional(),
  namespace: z.string().optional(),
  operator: z.string().optional(),
  /** The pod template as we last saw or wrote it: its digest, that of its pod spec, and our fingerprint. */
  template: z.string().optional(),
  spec: z.string().optional(),
  fingerprint: z.string().optional(),
  rolledOut: rolledOutSchema.optional(),

  /** The newest version of each source that is not waiting to be delivered. */
  sources: z.record(z.string(), sourceEntrySchema),
  /** The versions that pods may still hold, ending in that one. A source is dropped once every pod has it. */
  history: historySchema.optional(),
  verdicts: z.record(sourceName, verdictSchema).optional(),
  /** For each pinned source: the name of the copy that holds the version which its pods are to have. */
  targets: z.record(sourceName, z.string()).optional(),
  /** The newest versions that its pods have shown, by the name of their SecretProviderClass. */
  classes: z.record(sourceName, z.array(classObjectSchema)).optional(),
  /** A digest of the patterns by which sources were matched, if any were. */
  patterns: z.string().optional(),

  /** These three are independent: a change can wait while the last delivery goes on, and either can be blocked. */
  pending: pendingSchema.optional(),
  delivery: deliverySchema.optional(),
  blocked: conditionSchema.optional(),

  /** The checks that have ended while the present change waits, by a digest of what each checked. */
  checks: z.record(z.string(), checkResultSchema).optional(),
  /** The last request of each kind, so that it is answered once, and why it was refused if it was. */
  answers: z.partialRecord(z.enum(VERBS), z.object({ request: z.string(), refusal: z.string().optional() })).optional(),
  /** The few deliveries before the last, oldest first. */
  past: z.array(pastDeliverySchema).optional(),
  /** When the last few restarts began, and how far they are being spaced out. */
  restarts: z.object({ times: z.array(time), slowed: z.int().min(0).max(64) }).optional(),
  /** A digest of the Warnings last raised about its annotations, so that they are raised once. */
  warned: z.string().optional(),
  /** Rises when we take back a record that someone else wrote, which the write must change in order to own. */
  reclaimed: z.int().optional(),
});

export type WorkloadState = z.infer<typeof stateSchema>;
export type Pending = z.infer<typeof pendingSchema>;
export type Delivery = z.infer<typeof deliverySchema>;
export type PastDelivery = z.infer<typeof pastDeliverySchema>;
export type Condition = z.infer<typeof conditionSchema>;
export type Failure = z.infer<typeof failureSchema>;
export type Verdict = z.infer<typeof verdictSchema>;
export type History = z.infer<typeof historySchema>;
export type ClassObject = z.infer<typeof classObjectSchema>;
export type CheckResult = z.infer<typeof checkResultSchema>;
export type Verb = (typeof VERBS)[number];
export type Action = Delivery['action'];
export type Phase = Delivery['phase'];

/** Stands for a version that was not recorded, and so equals no other. */
export const UNKNOWN = 'unknown';

/** Whether the last delivery has come to an end, so that its pods are no longer waited for. */
export function isSettled(delivery: Delivery | undefined): boolean {
  return !delivery || delivery.phase === 'Succeeded' || delivery.phase === 'RolledBack';
}

export function isRollback({ phase }: Delivery): boolean {
  return phase === 'RollingBack' || phase === 'RollbackFailed' || phase === 'RolledBack';
}

/** The sources whose pods are kept on an earlier version, for this reason or for any. */
export function revertedSources({ verdicts = {} }: WorkloadState, by?: Verdict['revertedBy']): string[] {
  return Object.keys(verdicts).filter((source) => {
    const revertedBy = verdicts[source]?.revertedBy;
    return revertedBy !== undefined && revertedBy === (by ?? revertedBy);
  });
}

/** The sources whose present content has made this workload fail. */
export function badSources({ verdicts = {} }: WorkloadState): string[] {
  return Object.keys(verdicts).filter((source) => verdicts[source]?.bad);
}

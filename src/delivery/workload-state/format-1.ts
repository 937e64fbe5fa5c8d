// Reads a record of format 1 as a state. Nothing else knows that format's fields.
import { createHash } from 'node:crypto';
import * as z from 'zod';
import { cutName } from '../../kube/objects.ts';
import { REASONS } from './reasons.ts';
import {
  type Condition,
  type Delivery,
  type Failure,
  type History,
  stateSchema,
  UNKNOWN,
  type Verdict,
  type WorkloadState,
} from './state.ts';

/** What format 2 stores and format 1 did not. A reader that only wants the status can leave it out. */
export interface WorkloadFacts {
  uid: string;
  namespace: string;
  /** Its present pod template, and the sources in the order in which that names them. */
  template: { digest: string; spec: string; sources: readonly string[] };
  isPinned(source: string): boolean;
}

const { shape } = stateSchema;
const pendingShape = shape.pending.unwrap().shape;
const deliverySchema = shape.delivery.unwrap();
const hold = z.object({ reason: z.enum(REASONS), message: z.string(), since: pendingShape.seenAt }).optional();
const [time, flag] = [pendingShape.seenAt, z.literal(true).optional()];

export const format1Schema = stateSchema
  .pick({ key: true, uid: true, operator: true, template: true, fingerprint: true, sources: true, classes: true })
  .extend({
    ...stateSchema.pick({ patterns: true, past: true, restarts: true, warned: true, reclaimed: true }).shape,
    v: z.literal(1),
    hold,
    pending: z
      .object({ seenAt: time, changedAt: time, causes: pendingShape.causes, history: shape.history, hold })
      .optional(),
    delivery: deliverySchema
      .pick({ action: true, causes: true, id: true, seenAt: true, changedAt: true, startedAt: true, by: true })
      .extend({
        ...deliverySchema.pick({ generation: true, template: true, mode: true, cachedOn: true }).shape,
        ...{ soakingSince: time.optional(), finishedAt: time.optional(), rolledBackAt: time.optional() },
        ...{ baseTemplate: z.string().optional(), fallback: z.string().optional() },
        ...{ suspects: z.array(z.string()).optional(), history: shape.history, hold, failed: flag, takenBack: flag },
      })
      .optional(),
  });

type Format1 = z.infer<typeof format1Schema>;
type OldDelivery = NonNullable<Format1['delivery']>;

const BLOCKS = ['MissingSource', 'InvalidAnnotation', 'InvalidTemplate', 'RequestRefused', 'WriteAltered'];

export function migrate(record: Format1, facts?: WorkloadFacts): WorkloadState {
  const { hold, pending, delivery, ...kept } = record;
  const blocked = hold && BLOCKS.includes(hold.reason) ? hold : undefined;
  const isOpen = delivery !== undefined && delivery.finishedAt === undefined;
  const spec = facts && facts.template.digest === record.template ? facts.template.spec : UNKNOWN;
  const migrated = delivery && migrateDelivery(delivery, blocked || pending ? delivery.hold : hold, record, spec);
  const rolledOut = isOpen ? delivery.baseTemplate : record.template;
  const verdicts = verdictsOf(record, migrated, spec, facts);
  const rolledBack = Object.entries(verdicts).filter(([, { revertedBy }]) => revertedBy === 'rollback');
  return {
    ...kept,
    v: 2,
    // A record at rest on another object may have been copied from another namespace, and holds nothing worth keeping.
    namespace: (record.uid ?? facts?.uid) === facts?.uid || pending || isOpen ? facts?.namespace : undefined,
    spec,
    rolledOut: { template: rolledOut ?? UNKNOWN, spec: rolledOut === record.template ? spec : UNKNOWN },
    history: isOpen ? (delivery.history ?? historyBefore(delivery, record)) : undefined,
    verdicts: Object.keys(verdicts).length > 0 ? verdicts : undefined,
    targets:
      rolledBack.length > 0
        ? Object.fromEntries(rolledBack.map(([source]) => [source, lastGoodCopy(source, record)]))
        : undefined,
    pending: pending && {
      seenAt: pending.seenAt,
      causes: pending.causes,
      history:
        pending.history ??
        Object.fromEntries(
          pending.causes.map(({ source }) => [source, [{ digest: UNKNOWN, since: pending.changedAt }]]),
        ),
      wait: blocked ? undefined : (pending.hold ?? hold),
    },
    delivery: migrated && { ...migrated, failure: migrated.phase === 'RolledBack' ? undefined : migrated.failure },
    blocked,
  };
}

function migrateDelivery(old: OldDelivery, hold: Condition | undefined, record: Format1, spec: string): Delivery {
  const { baseTemplate, fallback, rolledBackAt, suspects, history, hold: own, failed, takenBack, ...kept } = old;
  const template = old.template ?? record.template;
  const delivery = { ...kept, template, spec, cutoff: rolledBackAt ?? old.startedAt, previousFingerprint: fallback };
  const failure = failed && failureFrom(hold, old);
  if (old.finishedAt !== undefined) return { ...delivery, phase: 'Succeeded' };
  if (rolledBackAt !== undefined)
    return { ...delivery, phase: 'RolledBack', finishedAt: hold?.since ?? rolledBackAt, failure };
  if (takenBack) return { ...delivery, phase: 'Undone', condition: hold };
  if (failure) return { ...delivery, phase: 'Failed', failure };
  return { ...delivery, phase: old.soakingSince === undefined ? 'Progressing' : 'Soaking', condition: hold };
}

/** Format 1 stored a failure as a message, which went on with advice. */
function failureFrom(hold: Condition | undefined, { startedAt }: OldDelivery): Failure {
  const [detail] = (hold?.message ?? '').split(/ (?:Look at|Fix the source|It is not rolled back|It was rolled back)/);
  const reason = hold?.reason === 'ConfigRejected' || hold?.reason === 'PodFailing' ? hold.reason : 'RolloutFailed';
  return { type: 'other', reason, since: hold?.since ?? startedAt, detail };
}

function verdictsOf(
  record: Format1,
  delivery: Delivery | undefined,
  spec: string,
  facts: WorkloadFacts | undefined,
): Record<string, Verdict> {
  const old = record.delivery;
  const isCause = (name: string): boolean => old?.causes.some(({ source }) => source === name) === true;
  const verdicts = Object.keys(record.sources).map((source): [string, Verdict] => {
    const isPinned = facts?.isPinned(source) ?? source.startsWith('configmap/');
    const place = facts?.template.sources.indexOf(source) ?? -1;
    const good = facts && isPinned ? { copy: lastGoodCopy(source, record), spec, place, since: 0 } : undefined;
    const isBad = old?.finishedAt === undefined && (old?.failed ? isCause(source) : old?.suspects?.includes(source));
    const failure = old && isBad ? (delivery?.failure ?? failureFrom(undefined, old)) : undefined;
    const bad = old && failure && { spec, changedAt: old.changedAt, failure };
    const phase = isPinned && isCause(source) ? delivery?.phase : undefined;
    const revertedBy = phase === 'RolledBack' ? 'rollback' : phase === 'Undone' && facts ? 'undo' : undefined;
    return [source, { good, bad, revertedBy }];
  });
  return Object.fromEntries(verdicts.filter(([, { good, bad, revertedBy }]) => good ?? bad ?? revertedBy));
}

/** With no history, a record says only that pods made before `changedAt` lack the change. */
function historyBefore({ causes, changedAt }: OldDelivery, { sources }: Format1): History {
  const versions = (source: string): History[string] => [
    { digest: UNKNOWN, since: 0 },
    { digest: sources[source]?.digest ?? UNKNOWN, since: changedAt },
  ];
  return Object.fromEntries(causes.map(({ source }) => [source, versions(source)]));
}

/** Format 1 kept the last good content in a copy of this name, if it had any. */
function lastGoodCopy(source: string, { uid }: Format1): string {
  const name = source.slice(source.lastIndexOf('/') + 1);
  const hash = createHash('sha256').update(`${uid}/last-good/${name}`).digest('hex').slice(0, 10);
  return `${cutName(name, 200)}-good-${hash}-0`;
}

// The writes to a workload: its record, and the one that begins a delivery.
import { FINGERPRINT, RECORD } from '../../../delivery/record.ts';
import type { Client, WriteOptions } from '../../../kube/client.ts';
import { SECOND } from '../../../kube/clock.ts';
import { ExplainedError, unlessStatus } from '../../../kube/errors.ts';
import { formatTime, type KubeObject } from '../../../kube/objects.ts';
import { jobs } from '../../../kube/resources.ts';
import type { Managed } from '../managed.ts';
import type { Delivery } from '../../../delivery/workload-state/states.ts';
import type { Workload } from '../workload.ts';
import { launchedJobName } from '../decide/rerun.ts';

/** The server accepted a write, and stored something else. Only a mutating admission policy or webhook does that. */
export class AlteredWriteError extends ExplainedError {
  /** The record that the workload has after that write, if it was one that carried a record. */
  readonly storedRecord: string | undefined;

  constructor(what: string, storedRecord?: string) {
    super(
      `The API server accepted a write from knockon, but dropped or changed ${what}. Exempt it from your mutating admission policy or webhook. knockon keeps trying.`,
    );
    this.storedRecord = storedRecord;
  }
}

/** One small patch, which fails if the workload has changed since we decided. A null value removes the annotation. */
export function patchWorkload(
  client: Client,
  { kind, metadata }: Workload,
  annotations: Record<string, string | null> | undefined,
  spec?: object,
  options: WriteOptions = { metadataOnly: true },
): Promise<KubeObject> {
  const patch = { metadata: { resourceVersion: metadata.resourceVersion, annotations }, spec };
  return client.patch(kind.resource, metadata, patch, options);
}

/**
 * Begins a delivery and stores its record, and returns the record that the workload has then. Where that takes two
 * writes, the first does nothing when it is repeated. With `tryFirst`, a restart is made only if a dry run shows that it sticks.
 */
export async function beginDelivery(
  client: Client,
  managed: Managed,
  delivery: Delivery,
  record: string,
  tryFirst: boolean,
): Promise<string | undefined> {
  const { workload } = managed;
  const annotations = { [RECORD]: record };
  if (delivery.action === 'restart') return restartWith(client, managed, delivery.id, record, tryFirst);
  if (delivery.action === 'rerun') await launchJob(client, workload, delivery);
  // Pods of the second in which the source changed may lack the change too.
  const evictBefore = formatTime(
    Math.max(delivery.changedAt + SECOND, client.transport.serverTime(delivery.startedAt)),
  );
  const spec = delivery.action === 'evict' ? workload.kind.evictionPatch?.(evictBefore) : undefined;
  return (await patchWorkload(client, workload, annotations, spec)).metadata.annotations?.[RECORD];
}

/** Stores the record of a rollback. For a restart, the same write puts the earlier fingerprint back. */
export async function beginRollback(
  client: Client,
  managed: Managed,
  { action, fallback }: Delivery,
  record: string,
): Promise<string | undefined> {
  if (action === 'restart') return restartWith(client, managed, fallback || undefined, record, false);
  return (await patchWorkload(client, managed.workload, { [RECORD]: record })).metadata.annotations?.[RECORD];
}

async function restartWith(
  client: Client,
  { workload, holder }: Managed,
  fingerprint: string | undefined,
  record: string,
  tryFirst: boolean,
): Promise<string | undefined> {
  const annotations = { [RECORD]: record };
  if (tryFirst) await writeFingerprint(client, holder, fingerprint, undefined, { dryRun: true });
  const stored = await writeFingerprint(client, holder, fingerprint, holder === workload ? annotations : undefined, {});
  return (holder === workload ? stored : await patchWorkload(client, workload, annotations)).metadata.annotations?.[
    RECORD
  ];
}

async function writeFingerprint(
  client: Client,
  holder: Workload,
  id: string | undefined,
  annotations: Record<string, string> | undefined,
  options: WriteOptions,
): Promise<KubeObject> {
  const { kind, metadata } = holder;
  const path = kind.described?.annotationPath ?? ['spec', 'template', 'metadata', 'annotations', FINGERPRINT];
  const mark = path.reduceRight<unknown>((value, field) => ({ [field]: value }), id ?? null) as Partial<KubeObject>;
  const merged = mark.metadata ? { ...annotations, ...mark.metadata.annotations } : annotations;
  const patch = { ...mark, metadata: { resourceVersion: metadata.resourceVersion, annotations: merged } };
  const stored = await client.patch(kind.resource, metadata, patch, options);
  if (holder.kind.partsOf(stored).template?.metadata?.annotations?.[FINGERPRINT] === id) return stored;
  const storedRecord = annotations && stored.metadata.annotations?.[RECORD];
  throw new AlteredWriteError(
    `the annotation ${path.at(-1)}${mark.metadata ? '' : ' on the pod template'}`,
    storedRecord,
  );
}

async function launchJob(client: Client, { kind, metadata }: Workload, delivery: Delivery): Promise<void> {
  const whole = await client.get(kind.resource, metadata);
  const job = whole && kind.nextJob?.(whole);
  if (!job) return;
  const name = { name: launchedJobName(metadata.name, delivery), namespace: metadata.namespace };
  const manifest = {
    apiVersion: jobs.apiVersion,
    kind: jobs.kind,
    metadata: { ...job.metadata, ...name },
    spec: job.spec,
  };
  await unlessStatus(client.create(jobs, manifest, { metadataOnly: true }), 409);
}

// The writes to a workload: its record, and the one that begins a delivery.
import { FINGERPRINT, RECORD } from '../../../delivery/record.ts';
import type { Delivery } from '../../../delivery/workload-state/state.ts';
import type { Client, WriteOptions } from '../../../kube/client.ts';
import { ExplainedError, unlessStatus } from '../../../kube/errors.ts';
import type { KubeObject } from '../../../kube/objects.ts';
import { jobs } from '../../../kube/resources.ts';
import { launchedJobName } from '../decide/rerun.ts';
import type { Managed } from '../managed.ts';
import type { Workload } from '../workload.ts';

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

/**
 * One small patch, which fails if the workload has changed since we decided. A null value removes the annotation. Where
 * the kind allows, it goes through the status, so that no webhook which edits templates can turn it into a rollout.
 */
export function annotateWorkload(
  client: Client,
  { kind, metadata }: Workload,
  annotations: Record<string, string | null>,
  precondition: object = { resourceVersion: metadata.resourceVersion },
): Promise<KubeObject> {
  const subresource = kind.statusStoresAnnotations && 'status';
  const options = { metadataOnly: true, ...(subresource && { subresource }) };
  return client.patch(kind.resource, metadata, { metadata: { ...precondition, annotations } }, options);
}

/**
 * Writes the fingerprint and the record, and returns the record that the workload has then. With `tryFirst`, that is
 * done only if a dry run shows that the fingerprint sticks.
 */
export async function restart(
  client: Client,
  { workload, holder }: Managed,
  fingerprint: string | undefined,
  annotations: Record<string, string | null>,
  tryFirst: boolean,
): Promise<string | undefined> {
  if (tryFirst) await writeFingerprint(client, holder, fingerprint, undefined, { dryRun: true });
  const stored = await writeFingerprint(client, holder, fingerprint, holder === workload ? annotations : undefined, {});
  if (holder === workload) return stored.metadata.annotations?.[RECORD];
  // Argo writes to a Rollout as soon as its borrowed template changes, and the record must follow the restart anyway.
  const borrower = await annotateWorkload(client, workload, annotations, { uid: workload.metadata.uid });
  return borrower.metadata.annotations?.[RECORD];
}

async function writeFingerprint(
  client: Client,
  holder: Workload,
  id: string | undefined,
  annotations: Record<string, string | null> | undefined,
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

/** It does nothing when it is repeated. */
export async function launchJob(client: Client, { kind, metadata }: Workload, delivery: Delivery): Promise<void> {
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

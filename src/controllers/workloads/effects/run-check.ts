// Starts a check's Job if it does not exist, and says how far it has got. The Job is named after the check, so this may
// be repeated.
import type { Job } from 'kubernetes-types/batch/v1.js';
import { ownerReferenceTo } from '../../../engine/owned.ts';
import type { Client } from '../../../kube/client.ts';
import { isRefusal, messageOf, unlessStatus } from '../../../kube/errors.ts';
import { controllerOf, cutName, type Stored } from '../../../kube/objects.ts';
import { jobs, pods } from '../../../kube/resources.ts';
import { shorten } from '../../../kube/wording.ts';
import type { Managed } from '../managed.ts';
import type { CheckAnswer, CheckRequest } from '../observe/observed.ts';
import { CannotCheckError, checkJobSpec, DEADLINE_SECONDS } from './check-job.ts';

/** The container could not start, the command is not there or not executable, or it was killed. */
const CANNOT_RUN_FROM = 126;
/** What container runtimes report for a container that they could not start. Above it, a signal ended the command. */
const START_ERROR = 128;
/** A Job that has passed goes soon. One that could not run goes a little later, and is then made again. */
const KEEP_SECONDS = { passed: 20, cannotRun: 300 };

export async function runCheck(client: Client, managed: Managed, request: CheckRequest): Promise<CheckAnswer> {
  const { name: owner, namespace = '' } = managed.workload.metadata;
  const name = `${cutName(owner, 40)}-check-${request.id.slice(0, 10)}`;
  try {
    const job = (await client.get(jobs, { namespace, name })) ?? (await createJob(client, managed, name, request));
    if (!job) return { job: name };
    if (controllerOf(job.metadata)?.uid !== managed.workload.metadata.uid)
      throw new CannotCheckError(`job/${name} is not knockon's; delete it`);
    const answer = await readResult(client, job);
    const hasPassed = 'exitCode' in answer && answer.exitCode === 0;
    const ttlSecondsAfterFinished = hasPassed ? KEEP_SECONDS.passed : 'cannotRun' in answer && KEEP_SECONDS.cannotRun;
    if (ttlSecondsAfterFinished && job.spec?.ttlSecondsAfterFinished !== ttlSecondsAfterFinished)
      await client.patch(jobs, job.metadata, { spec: { ttlSecondsAfterFinished } }, { metadataOnly: true });
    return answer;
  } catch (error) {
    if (!isRefusal(error) && !(error instanceof CannotCheckError)) throw error;
    return { job: name, cannotRun: shorten(messageOf(error), 400).replace(/\.$/, '') };
  }
}

async function createJob(
  client: Client,
  { workload, holder, policy }: Managed,
  name: string,
  { copies }: CheckRequest,
): Promise<Stored<Job> | undefined> {
  const whole = await client.get(holder.kind.resource, holder.metadata);
  // If its template has changed, so has the check, and the watch is about to tell us.
  if (!whole || !policy.check || whole.metadata.generation !== holder.metadata.generation) return undefined;
  const metadata = {
    name,
    namespace: workload.metadata.namespace,
    ownerReferences: [ownerReferenceTo({ resource: workload.kind.resource, metadata: workload.metadata })],
  };
  const spec = checkJobSpec(holder.kind.partsOf(whole).template, policy.check, copies);
  return unlessStatus(client.create(jobs, { apiVersion: jobs.apiVersion, kind: jobs.kind, metadata, spec }), 409);
}

/** The pod has its exit code some seconds before the Job has its condition. */
async function readResult(client: Client, { metadata, spec, status }: Stored<Job>): Promise<CheckAnswer> {
  const job = metadata.name;
  const holds = (...types: string[]): { reason?: string } | undefined =>
    status?.conditions?.find((condition) => types.includes(condition.type) && condition.status === 'True');
  if (holds('Complete')) return { job, exitCode: 0 };
  const failure = holds('Failed', 'FailureTarget');
  const selected = await client.list(pods, { namespace: metadata.namespace, labels: spec?.selector });
  const pod = selected.find((each) => controllerOf(each.metadata)?.uid === metadata.uid);
  const { terminated } =
    pod?.status?.containerStatuses?.find(({ name }) => name === spec?.template.spec?.containers[0]?.name)?.state ?? {};
  const wasStopped = failure?.reason === 'DeadlineExceeded' || pod?.metadata.deletionTimestamp || pod?.status?.reason;
  if (terminated && !wasStopped && terminated.exitCode < CANNOT_RUN_FROM) return { job, exitCode: terminated.exitCode };
  if (!failure && !terminated) return { job };

  const look = `Run "kubectl describe -n ${metadata.namespace} job/${job}"`;
  if (failure?.reason === 'DeadlineExceeded')
    return { job, cannotRun: `it did not end within ${DEADLINE_SECONDS} s. ${look}` };
  if (!terminated || wasStopped) return { job, cannotRun: `its pod was stopped. ${look}` };
  return { job, cannotRun: explainExit(terminated.exitCode, job, metadata.namespace) };
}

/** The Job does not show why its pod ended. A shell says so in the log, and the container runtime in the pod's status. */
function explainExit(exitCode: number, job: string, namespace = ''): string {
  const describePod = `Run "kubectl describe pod -n ${namespace} -l job-name=${job}"`;
  if (exitCode > START_ERROR) return `the command was killed (exit code ${exitCode}). ${describePod}`;
  if (exitCode === START_ERROR)
    return `the command could not start (exit code ${exitCode}). It must be in the image, and is run with no shell. ${describePod}`;
  return `a command was not found, or cannot be executed (exit code ${exitCode}). Run "kubectl logs -n ${namespace} job/${job}"`;
}

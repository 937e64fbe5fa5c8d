// `knockon deliver` and `knockon rollback`. Each sets an annotation on the workload, and waits for knockon's answer.
import { ALLOWED, PAUSE_CONFIG_MAP, pauseKey, withAllowed } from '../delivery/pause.ts';
import { RECORD } from '../delivery/record.ts';
import { parseState } from '../delivery/workload-state/index.ts';
import { formatRequest, REQUEST_ANNOTATIONS, versionToRequest } from '../delivery/workload-state/requests.ts';
import type { Verb, WorkloadState } from '../delivery/workload-state/state.ts';
import { statusOf } from '../delivery/workload-state/status.ts';
import { displayName, idOf } from '../inspect/dependents.ts';
import { findDependent } from '../inspect/status.ts';
import { survey } from '../inspect/survey.ts';
import type { Client } from '../kube/client.ts';
import { MINUTE, SECOND, sleep, systemClock as clock } from '../kube/clock.ts';
import { ExplainedError, unlessStatus } from '../kube/errors.ts';
import type { Metadata } from '../kube/objects.ts';
import { configMaps } from '../kube/resources.ts';
import { connect } from './connect.ts';
import type { ClusterFlags } from './inspect-flags.ts';
import { plain, print } from './output.ts';

const EXPIRES_AFTER = 10 * MINUTE;
const WAIT_FOR_ANSWER = 20 * SECOND;

export async function request(verb: Verb, text: string, flags: ClusterFlags): Promise<void> {
  const connection = await connect(flags);
  const { client, namespace } = connection;
  const surveyed = await survey(connection, { only: [text] });
  const dependent = findDependent(text, surveyed, namespace);
  const { resource } = dependent.kind.watch;
  if (resource.kind === 'FleetRegistration')
    return (await import('./fleet-request.ts')).requestOfRegistration(verb, client, dependent.object);
  const { metadata } = dependent.object;
  const name = displayName(idOf(dependent));
  const read = async (): Promise<WorkloadState | undefined> =>
    parseState((await client.get(resource, metadata, { metadataOnly: true }))?.metadata.annotations?.[RECORD]);
  const before = dependent.kind.dependentStatus?.(dependent.object, surveyed.view)?.deliveries && (await read());
  if (!before)
    throw new ExplainedError(`"knockon ${verb}" is for workloads that have opted in; "knockon why ${name}" says more`);
  const version = versionToRequest(before, verb);
  if (verb === 'deliver' && statusOf(before).state === 'Current') return print(`Nothing waits for ${name}.`);
  if (!version) throw new ExplainedError(`nothing has been delivered to ${name}, and nothing waits`);

  // Two requests in one second must differ, since each is answered once.
  const expiresAt = client.transport.serverTime(clock.now()) + EXPIRES_AFTER;
  const isRepeat = formatRequest(version, expiresAt) === before.answers?.[verb]?.request;
  const value = formatRequest(version, expiresAt + (isRepeat ? SECOND : 0));
  await allowThroughPause(client, surveyed.operator.settings.operatorNamespace, metadata, value);
  const annotations = { [REQUEST_ANNOTATIONS[verb]]: value };
  await client.patch(resource, metadata, { metadata: { uid: metadata.uid, annotations } }, { metadataOnly: true });

  const giveUpAt = clock.now() + WAIT_FOR_ANSWER;
  for (let state = await read(); clock.now() < giveUpAt; state = await read()) {
    const answer = state?.answers?.[verb];
    // knockon's refusal for a pause is not final, but this user can do nothing about it.
    const isHeld = answer?.request === '' && clock.now() > giveUpAt - WAIT_FOR_ANSWER + 3 * SECOND;
    if (state && (answer?.request === value || isHeld)) {
      if (isHeld)
        await client.patch(resource, metadata, { metadata: { annotations: { [REQUEST_ANNOTATIONS[verb]]: null } } });
      return report(
        name,
        state,
        isHeld ? `${answer.refusal}. Only someone who may do that can go past the pause` : answer?.refusal,
      );
    }
    await sleep(clock, 200);
  }
  throw new ExplainedError(
    `knockon has not answered. The request stands for 10 minutes; see whether knockon runs with "knockon status ${name}"`,
  );
}

/** Does nothing for a user who may not write the pause, whose request knockon then holds. */
async function allowThroughPause(client: Client, namespace: string, workload: Metadata, value: string): Promise<void> {
  const pause = await unlessStatus(client.get(configMaps, { namespace, name: PAUSE_CONFIG_MAP }), 403);
  if (!pause || ![undefined, workload.namespace].some((each) => pauseKey(each) in (pause.data ?? {}))) return;
  const annotations = { [ALLOWED]: withAllowed(pause, workload.uid, value) };
  const metadata = { resourceVersion: pause.metadata.resourceVersion, annotations };
  if (await unlessStatus(client.patch(configMaps, pause.metadata, { metadata }), 403))
    print('Deliveries are paused. This one is let through, and the pause stays.');
}

function report(name: string, state: WorkloadState, refusal: string | undefined): void {
  if (refusal) throw new ExplainedError(`nothing was done to ${name}: ${plain(refusal)}`);
  const { state: shown, reason, message = '' } = statusOf(state);
  const summary = plain(`${name} is ${shown}${reason ? ` (${reason})` : ''}. ${message}`.trim());
  if (shown === 'Blocked') throw new ExplainedError(summary);
  print(summary);
}

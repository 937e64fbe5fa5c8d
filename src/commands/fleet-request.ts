// `knockon deliver` and `knockon rollback` for a FleetRegistration.
import { DELIVER, ROLLBACK } from '../controllers/fleet/requests.ts';
import { fleetRegistrations, type Registration } from '../controllers/fleet/schema.ts';
import type { Verb } from '../delivery/workload-state/state.ts';
import { findCondition } from '../engine/conditions.ts';
import type { Client } from '../kube/client.ts';
import { SECOND, sleep, systemClock as clock } from '../kube/clock.ts';
import { ExplainedError } from '../kube/errors.ts';
import { plain, print } from './output.ts';

const WAIT_FOR_ANSWER = 20 * SECOND;

export async function requestOfRegistration(verb: Verb, client: Client, registration: Registration): Promise<void> {
  const { resource } = fleetRegistrations;
  const { metadata, status: { revision, history = [], inputs } = {} } = registration;
  const name = `fleetregistration/${metadata.name}`;
  // The first rollout changes every input, the spec included, and has nothing before it.
  const isFirst =
    history.length === 0 || (history.length === 1 && history[0]?.changed.length === Object.keys(inputs ?? {}).length);
  if (verb === 'rollback' && (!revision || isFirst))
    throw new ExplainedError(`${name} has no earlier content to go back to`);

  const annotations =
    verb === 'rollback'
      ? { [ROLLBACK]: revision }
      : { [DELIVER]: new Date(clock.now()).toISOString(), [ROLLBACK]: null };
  await client.patch(resource, metadata, { metadata: { uid: metadata.uid, annotations } }, { metadataOnly: true });

  let said = 'knockon has said nothing about it';
  for (const giveUpAt = clock.now() + WAIT_FOR_ANSWER; clock.now() < giveUpAt; await sleep(clock, 200)) {
    const now = await client.get(resource, metadata);
    const ready = now && findCondition(now, 'Ready');
    if (!ready) continue;
    said = plain(`${name} is ${ready.reason}: ${ready.message}`);
    if (verb === 'rollback' ? ready.reason === 'RolledBack' : now.status?.revision !== revision) return print(said);
  }
  throw new ExplainedError(`the request stands, but nothing has come of it yet; ${said}`);
}

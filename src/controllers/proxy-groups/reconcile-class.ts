import { finding, readiness, writeStatus } from '../../engine/conditions.ts';
import type { CustomObject } from '../../engine/custom-kind.ts';
import type { Outcome, Pass } from '../../engine/loop.ts';
import type { Resource } from '../../kube/resources.ts';
import type { Runtime } from '../controller.ts';
import { proxyClasses } from './class-schema.ts';

/** Only tells the class's author. Each group checks its class for itself, and does not wait for this. */
export async function reconcileClass(
  { events, clock }: Runtime,
  proxyClass: CustomObject,
  { client }: Pass,
): Promise<Outcome> {
  const resource: Resource<CustomObject> = proxyClasses.resource;
  const { problem } = proxyClasses.parseSpec(proxyClass);
  const [reason, message] = problem ? ['ProxyClassInvalid', problem] : ['ProxyClassValid', 'groups can use it'];
  if (problem) events.warning({ resource, metadata: proxyClass.metadata }, reason, message);
  const conditions = [
    ...readiness(problem ? 'stalled' : 'ready', reason, message),
    finding('ProxyClassReady', !problem, reason, message),
  ];
  await writeStatus(client, resource, proxyClass, { conditions }, clock.now());
  return undefined;
}

// A replica whose device is deleted or tagged on the control server stays healthy in its own eyes, and its pod stays
// ready. Only the server knows, so it is asked once in every resync period, and told when `spec.tags` changes.
import { isNotReady } from '../../engine/not-ready.ts';
import { formatConfig } from './config-secret.ts';
import { type DeviceFault, faultOf, findFaults, hasOutdatedTags } from './device-faults.ts';
import type { GroupSpec, ProxyGroup } from './group-schema.ts';
import { configSecretName } from './names.ts';
import type { Observed, Replica } from './observe.ts';
import { hasOwnDevice, identityOf } from './own-device.ts';
import { owned } from './watches.ts';
import type { Work } from './work.ts';

interface Check {
  /** In `clock.elapsed()`. */
  dueAt: number;
  faults: DeviceFault[];
}

export class DeviceChecks {
  /** By the group's name. */
  readonly #groups = new Map<string, Check>();

  /** After a restart of knockon, the status remembers. */
  faults({ metadata, status }: ProxyGroup): DeviceFault[] {
    const recorded = (status?.devices ?? []).filter(({ missing, extraTags }) => missing ?? extraTags);
    return this.#groups.get(metadata.name)?.faults ?? recorded;
  }

  async run(work: Work, { replicas }: Observed, spec: GroupSpec): Promise<void> {
    const { clock, settings, events } = work.runtime;
    const known = this.faults(work.group);
    const check = {
      // The first check waits a period too, so that a start of knockon sends the server no burst of calls.
      dueAt: this.#groups.get(work.name)?.dueAt ?? clock.elapsed() + settings.resyncPeriod,
      // A replica that joins again may get the same id, and must not inherit its fault.
      faults: replicas.flatMap((replica) => faultOf(replica, known) ?? []),
    };
    this.#groups.set(work.name, check);
    const joined = replicas.filter(
      ({ ordinal, state, config }) =>
        ordinal < spec.replicas && state.deviceId && state.failedKey === undefined && !config.key,
    );
    // After a write, `joined` may be out of date. Another reconcile follows.
    if (joined.length === 0 || work.wrote) return;
    for (const replica of joined) if (hasOutdatedTags(replica, spec.tags)) await retag(work, replica, spec.tags, check);
    if (settings.dryRun) return;
    if (clock.elapsed() >= check.dueAt) {
      const devices = await work.control.read((api) => api.listDevices());
      // An outage of the server does not stop the proxies, so it leaves the group as it was.
      if (isNotReady(devices)) events.warning(work.subject, 'DeviceCheckFailed', devices.message);
      else check.faults = findFaults(joined, spec.tags, devices);
      check.dueAt = clock.elapsed() + settings.resyncPeriod;
    }
    work.requeueAfter(check.dueAt - clock.elapsed());
  }

  forget(group: string): void {
    this.#groups.delete(group);
  }
}

async function retag(work: Work, replica: Replica, tags: readonly string[], check: Check): Promise<void> {
  const { name, ordinal, state, config } = replica;
  const device = identityOf(state);
  if (!device || faultOf(replica, check.faults)?.missing) return;
  const tagged = await work.ask(`set the tags of ${name}`, async (api) => {
    const isOurs = await hasOwnDevice(api, device);
    if (isOurs) await api.setTags(device.id, tags);
    return isOurs;
  });
  if (!tagged) return;
  check.faults = check.faults.filter((fault) => fault.replica !== ordinal);
  if (!tagged.result) {
    check.faults.push({ replica: ordinal, id: device.id, missing: true });
    return;
  }
  await work.apply(owned.secrets, configSecretName(work.name, ordinal), formatConfig({ ...config, tags }));
  work.runtime.events.normal(work.subject, 'DeviceTagged', `${name} now has the tags ${tags.join(', ')}`);
}

import { findCondition, readiness } from '../../engine/conditions.ts';
import type { ConditionUpdate } from '../../engine/types.ts';
import { listSome } from '../../kube/wording.ts';
import { EMPTY_SELECTION } from './holds.ts';
import type { Hold } from './pairs.ts';
import { ROLLBACK_REQUESTED } from './requests.ts';
import type { Counts, Installation } from './schema.ts';
import { type Member, type MemberState, stateOf } from './waves.ts';

export function countStates(members: readonly Member[]): Counts {
  const counts = { total: members.length, current: 0, updating: 0, waiting: 0, failed: 0, unreachable: 0 };
  for (const member of members) counts[stateOf(member)]++;
  return counts;
}

/** A registration's conditions. `leaving` are its installations on clusters that it no longer selects. */
export function summarise(
  members: readonly Member[],
  leaving: readonly Installation[],
  hold?: Hold,
): ConditionUpdate[] {
  const { total, current, updating, waiting, failed, unreachable } = countStates(members);
  const progress = `${current} of ${total} clusters are current`;
  const detail = (state: MemberState): string => {
    const named = members
      .filter((member) => stateOf(member) === state)
      .map(({ cluster, installation }) => (installation ? describeInstallation(installation) : cluster));
    return `${progress}; ${state}: ${listSome(named.sort(), 3)}`;
  };
  if (hold === EMPTY_SELECTION) return readiness('stalled', hold.reason, hold.message);
  const isRolledBack = members.some(
    (member) => stateOf(member) === 'failed' && member.installation?.status?.rolledBack,
  );
  if (hold === ROLLBACK_REQUESTED && (isRolledBack || waiting > 0))
    return readiness('stalled', hold.reason, `${progress}; ${hold.message}`);
  if (isRolledBack) return readiness('stalled', 'RolledBack', detail('failed'));
  if (failed > 0) return readiness('stalled', 'ClustersFailed', detail('failed'));
  if (hold && waiting + leaving.length > 0)
    return readiness('reconciling', hold.reason, `${progress}; ${hold.message}`);
  if (updating > 0) return readiness('reconciling', 'RollingOut', detail('updating'));
  if (unreachable > 0) return readiness('reconciling', 'ClustersUnreachable', detail('unreachable'));
  const blocked = members.flatMap(({ installation }) =>
    installation && findCondition(installation, 'Ready')?.reason === 'AwaitingDependency'
      ? describeInstallation(installation)
      : [],
  );
  if (blocked.length > 0)
    return readiness('reconciling', 'AwaitingDependency', `${progress}; waiting: ${listSome(blocked.sort(), 3)}`);
  if (waiting > 0) return readiness('reconciling', 'RollingOut', progress);
  if (leaving.length > 0) return removing(leaving);
  const altered = members.filter(({ installation }) => installation?.status?.asWritten === false).length;
  const remark = altered > 0 ? `; on ${altered}, the next change corrects text that an earlier knockon altered` : '';
  return readiness('ready', 'Current', total > 0 ? progress + remark : 'no FleetCluster matches');
}

export function removing(installations: readonly Installation[]): ConditionUpdate[] {
  const named = installations.map(
    (installation) => `${installation.spec.registrationRef.name} from ${describeInstallation(installation)}`,
  );
  return readiness('reconciling', 'Removing', `removing ${listSome(named.sort(), 3)}`);
}

function describeInstallation(installation: Installation): string {
  const ready = findCondition(installation, 'Ready');
  const { name } = installation.spec.clusterRef;
  return ready?.status === 'False' ? `${name} (${ready.message})` : name;
}

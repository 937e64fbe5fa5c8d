// Builds the input of `step` for unit tests: one Deployment that reads configmap/app.
import { operatorRunWith } from '../../src/controllers/flags.ts';
import { judgeDelivery } from '../../src/controllers/workloads/decide/judge.ts';
import { step } from '../../src/controllers/workloads/decide/step.ts';
import { deployment } from '../../src/controllers/workloads/kinds/deployment.ts';
import { policyFollowing } from '../../src/controllers/workloads/policy/policy.ts';
import { consumptionOf } from '../../src/sources/consumption.ts';
import { stateOfData } from '../../src/sources/content.ts';
import { DigestKey } from '../../src/sources/key.ts';

export const key = new DigestKey(Buffer.alloc(32, 1));
export const CHANGED_AT = 100_000;
const { settings } = operatorRunWith([]);
const source = { kind: 'ConfigMap', namespace: 'shop', name: 'app' };

export function observed(
  data = {},
  { references = [{}], state = {}, action = 'restart', rollout = {}, template = {}, now = 200_000, ...rest } = {},
) {
  const found = { ...stateOfData(key, source, new Map(Object.entries(data))), writtenAt: CHANGED_AT, ...state };
  const all = references.map((each) => ({ source, optional: false, live: false, route: 'env', ...each }));
  return {
    key,
    now,
    serverNow: now,
    settings,
    kind: deployment,
    uid: 'web',
    namespace: 'shop',
    policy: { ...policyFollowing('all'), mode: { action } },
    template: { digest: 'old', spec: 'old', references: all, ...template },
    generation: 1,
    updatedAt: 0,
    rollout: { phase: 'done', observedGeneration: 1, replicas: 1, readyReplicas: 1, ...rollout },
    consumption: consumptionOf(all, () => found, 'shop'),
    pausedBy: () => undefined,
    ...rest,
  };
}

/** By default it is healthy, and older than any change. Its container `app` reads the source. */
export function pod(name: string, extra = {}) {
  const healthy = { scheduled: true, running: true, ready: true, readyChangedAt: extra.createdAt ?? 0 };
  return {
    metadata: { name, uid: name },
    createdAt: 0,
    startedAt: [],
    current: true,
    ...healthy,
    ...{ failures: [], unreadyContainers: [], initContainers: [], references: [], namedPorts: new Map() },
    reads: { 'configmap/app': { containers: ['app'] } },
    ...extra,
  };
}

/** Calls `step` with its questions answered: by default there is one old pod, and nothing to wait for. */
export function stepWith(state, given) {
  return step(state, { pods: [pod('old')], sourceUsers: [], ...given });
}

export const adopted = (data, options?) => stepWith(undefined, observed(data, options)).state;

/** A state with a delivery of configmap/app, which changed at 10 s. */
export function delivering(action: string, delivery = {}) {
  const history = {
    'configmap/app': [
      { digest: 'before', since: 0 },
      { digest: 'after', since: 10_000 },
    ],
  };
  const times = { changedAt: 10_000, startedAt: 10_000, cutoff: 10_000 };
  return {
    sources: { 'configmap/app': { digest: 'after' } },
    history,
    delivery: { phase: 'Progressing', action, id: 'd1', causes: [{ source: 'configmap/app' }], ...times, ...delivery },
  };
}

/** What the pods show of that delivery. */
export function judge(state, options) {
  return judgeDelivery(state, state.delivery, observed({}, { action: state.delivery.action, ...options }));
}

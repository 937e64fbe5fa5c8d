// Builds the input of `step` for unit tests: one Deployment that reads configmap/app.
import { operatorRunWith } from '../../src/controllers/flags.ts';
import { deployment } from '../../src/controllers/workloads/kinds/deployment.ts';
import { policyFollowing } from '../../src/controllers/workloads/policy/policy.ts';
import { step } from '../../src/controllers/workloads/decide/step.ts';
import { consumptionOf } from '../../src/sources/consumption.ts';
import { stateOfData } from '../../src/sources/content.ts';
import { DigestKey } from '../../src/sources/key.ts';

export const key = new DigestKey(Buffer.alloc(32, 1));
export const CHANGED_AT = 100_000;
const { settings } = operatorRunWith([]);
const source = { kind: 'ConfigMap', namespace: 'shop', name: 'app' };

export function observed(data = {}, { references = [{}], state = {}, action = 'restart', rollout = {}, ...rest } = {}) {
  const found = { ...stateOfData(key, source, new Map(Object.entries(data))), writtenAt: CHANGED_AT, ...state };
  return {
    key,
    now: 200_000,
    clockSkew: 0,
    settings,
    kind: deployment,
    uid: 'web',
    policy: { ...policyFollowing('all'), mode: { action } },
    template: { digest: 'old' },
    generation: 1,
    updatedAt: 0,
    rollout: { phase: 'done', observedGeneration: 1, replicas: 1, readyReplicas: 1, ...rollout },
    consumption: consumptionOf(
      references.map((each) => ({ source, optional: false, live: false, route: 'env', ...each })),
      () => found,
      'shop',
    ),
    pausedBy: () => undefined,
    ...rest,
  };
}

/** By default it is healthy, and older than any change. */
export function pod(name: string, extra = {}) {
  const healthy = { scheduled: true, running: true, ready: true, readyChangedAt: 0 };
  return {
    metadata: { name },
    createdAt: 0,
    startedAt: [],
    current: true,
    ...healthy,
    namedPorts: new Map(),
    ...extra,
  };
}

/** Calls `step` with its questions answered: by default there is one old pod, and nothing to wait for. */
export function stepWith(state, given) {
  return step(state, { pods: [pod('old')], sourceUsers: [], turn: {}, ...given });
}

export const adopted = (data, options?) => stepWith({ name: 'Adopting' }, observed(data, options)).state;

/** An open delivery of configmap/app, which changed at 10 s. */
export function openDelivery(name: string, action: string) {
  const history = {
    'configmap/app': [
      { digest: 'before', since: 0 },
      { digest: 'after', since: 10_000 },
    ],
  };
  const causes = [{ source: 'configmap/app' }];
  return { name, delivery: { action, id: 'd1', causes, changedAt: 10_000, startedAt: 10_000, history } };
}

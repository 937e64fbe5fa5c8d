// The Job that runs a check. It has one container of the workload, with its image, env and mounts, and can do nothing
// else: no Service selects it, it takes no port, and it reaches no volume that holds data.
import type { JobSpec } from 'kubernetes-types/batch/v1.js';
import type { Container, PodSpec, PodTemplateSpec, Volume } from 'kubernetes-types/core/v1.js';
import { ExplainedError } from '../../../kube/errors.ts';
import { nameSome } from '../../../kube/wording.ts';
import { sourcePlaces } from '../../../sources/source-places.ts';
import type { Check } from '../policy/policy.ts';

export class CannotCheckError extends ExplainedError {}

export const DEADLINE_SECONDS = 120;
/** A Job that has failed stays this long, for its log. */
const KEEP_SECONDS = 24 * 60 * 60;

const NO_MESH = {
  labels: {
    'sidecar.istio.io/inject': 'false',
    'istio.io/dataplane-mode': 'none',
    'kuma.io/sidecar-injection': 'disabled',
  },
  annotations: {
    'linkerd.io/inject': 'disabled',
    'consul.hashicorp.com/connect-inject': 'false',
    'appmesh.k8s.aws/sidecarInjectorWebhook': 'disabled',
  },
};

/** What is not named here is left out, so a field that Kubernetes adds later is too. */
const POD_FIELDS = [
  'automountServiceAccountToken',
  'dnsConfig',
  'dnsPolicy',
  'enableServiceLinks',
  'hostAliases',
  'hostUsers',
  'imagePullSecrets',
  'nodeSelector',
  'os',
  'runtimeClassName',
  'securityContext',
  'serviceAccountName',
  'tolerations',
] as const;
const CONTAINER_FIELDS = [
  'name',
  'image',
  'imagePullPolicy',
  'workingDir',
  'env',
  'envFrom',
  'securityContext',
] as const;
const CONFIG_VOLUMES = ['configMap', 'secret', 'projected', 'downwardAPI', 'image'];
const RESOURCES = ['cpu', 'memory', 'ephemeral-storage'];

/** `copies` has the copy to read in place of a source, by a name like `configmap/app`. */
export function checkJobSpec(
  template: PodTemplateSpec | undefined,
  check: Check,
  copies: ReadonlyMap<string, string>,
): JobSpec {
  const given = structuredClone(template?.spec) ?? { containers: [] };
  const container = chooseContainer(
    given,
    check.container ?? template?.metadata?.annotations?.['kubectl.kubernetes.io/default-container'],
  );
  const { volumeMounts = [], resources: { requests = {}, limits = {} } = {} } = container;
  const volumeFor = (name: string): Volume => {
    const volume = given.volumes?.find((each) => each.name === name);
    const isConfig =
      volume && (CONFIG_VOLUMES.some((type) => type in volume) || volume.csi?.driver === 'secrets-store.csi.k8s.io');
    return isConfig ? volume : { name, emptyDir: {} };
  };
  const nodeAffinity = given.affinity?.nodeAffinity;
  const spec: PodSpec = {
    ...pick(given, POD_FIELDS),
    ...(nodeAffinity && { affinity: { nodeAffinity } }),
    restartPolicy: 'Never',
    terminationGracePeriodSeconds: 1,
    containers: [
      {
        ...pick(container, CONTAINER_FIELDS),
        name: container.name,
        command: [...check.command],
        resources: { requests: pick(requests, RESOURCES), limits: pick(limits, RESOURCES) },
        volumeMounts: volumeMounts.map(({ mountPropagation, ...mount }) => mount),
      },
    ],
    volumes: [...new Set(volumeMounts.map(({ name }) => name))].map(volumeFor),
  };
  for (const { kind, name, holder, field } of sourcePlaces(spec)) {
    const copy = copies.get(`${kind.toLowerCase()}/${name}`);
    if (copy) holder[field] = copy;
  }
  return {
    backoffLimit: 0,
    activeDeadlineSeconds: DEADLINE_SECONDS,
    ttlSecondsAfterFinished: KEEP_SECONDS,
    template: { metadata: NO_MESH, spec },
  };
}

function chooseContainer({ containers, initContainers = [] }: PodSpec, name: string | undefined): Container {
  const all = [...containers, ...initContainers];
  const found = name === undefined ? all[0] : all.find((each) => each.name === name);
  if (found) return found;
  throw new CannotCheckError(
    `the pod has no container named ${name}. Set knockon.dev/check-container to one of ${nameSome(all.map((each) => each.name))}`,
  );
}

function pick<T extends object>(object: T, fields: readonly string[]): T {
  return Object.fromEntries(Object.entries(object).filter(([field]) => fields.includes(field))) as T;
}

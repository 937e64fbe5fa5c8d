import type * as apps from 'kubernetes-types/apps/v1.js';
import type * as batch from 'kubernetes-types/batch/v1.js';
import type * as coordination from 'kubernetes-types/coordination/v1.js';
import type * as core from 'kubernetes-types/core/v1.js';
import type * as policy from 'kubernetes-types/policy/v1.js';
import type * as rbac from 'kubernetes-types/rbac/v1.js';
import type { KubeObject, ObjectName, Stored } from './objects.ts';

/** A collection on the API server, whose objects have type `T`. */
export interface Resource<T extends KubeObject = KubeObject> {
  readonly apiVersion: string;
  readonly group: string;
  readonly kind: string;
  readonly plural: string;
  readonly namespaced: boolean;
  /** Never set: it only carries `T`. */
  readonly objectType?: T;
}

export function defineResource<T>(
  apiVersion: string,
  kind: string,
  plural: string,
  scope: 'Namespaced' | 'Cluster' = 'Namespaced',
): Resource<Stored<T>> {
  return { apiVersion, group: groupOf(apiVersion), kind, plural, namespaced: scope === 'Namespaced' };
}

export function groupOf(apiVersion: string): string {
  return apiVersion.slice(0, Math.max(0, apiVersion.indexOf('/')));
}

/** As kubectl and RBAC errors spell it: `deployments.apps`. */
export function resourceName({ plural, group }: Resource): string {
  return group ? `${plural}.${group}` : plural;
}

export function apiPath(apiVersion: string): string {
  return apiVersion.includes('/') ? `/apis/${apiVersion}` : `/api/${apiVersion}`;
}

export function pathOf(resource: Resource, { namespace, name }: Partial<ObjectName>, subresource?: string): string {
  const scope = resource.namespaced && namespace ? `/namespaces/${segment(namespace)}` : '';
  const object = name === undefined ? '' : `/${segment(name)}`;
  return `${apiPath(resource.apiVersion)}${scope}/${resource.plural}${object}${subresource ? `/${subresource}` : ''}`;
}

function segment(name: string): string {
  if (name === '' || name === '.' || name === '..') throw new Error(`"${name}" is not a valid object name`);
  return encodeURIComponent(name);
}

export const configMaps = defineResource<core.ConfigMap>('v1', 'ConfigMap', 'configmaps');
export const secrets = defineResource<core.Secret>('v1', 'Secret', 'secrets');
export const pods = defineResource<core.Pod>('v1', 'Pod', 'pods');
export const services = defineResource<core.Service>('v1', 'Service', 'services');
export const serviceAccounts = defineResource<core.ServiceAccount>('v1', 'ServiceAccount', 'serviceaccounts');
export const namespaces = defineResource<core.Namespace>('v1', 'Namespace', 'namespaces', 'Cluster');
export const deployments = defineResource<apps.Deployment>('apps/v1', 'Deployment', 'deployments');
export const statefulSets = defineResource<apps.StatefulSet>('apps/v1', 'StatefulSet', 'statefulsets');
export const daemonSets = defineResource<apps.DaemonSet>('apps/v1', 'DaemonSet', 'daemonsets');
export const replicaSets = defineResource<apps.ReplicaSet>('apps/v1', 'ReplicaSet', 'replicasets');
export const controllerRevisions = defineResource<apps.ControllerRevision>(
  'apps/v1',
  'ControllerRevision',
  'controllerrevisions',
);
export const jobs = defineResource<batch.Job>('batch/v1', 'Job', 'jobs');
export const cronJobs = defineResource<batch.CronJob>('batch/v1', 'CronJob', 'cronjobs');
export const disruptionBudgets = defineResource<policy.PodDisruptionBudget>(
  'policy/v1',
  'PodDisruptionBudget',
  'poddisruptionbudgets',
);
export const roles = defineResource<rbac.Role>('rbac.authorization.k8s.io/v1', 'Role', 'roles');
export const roleBindings = defineResource<rbac.RoleBinding>(
  'rbac.authorization.k8s.io/v1',
  'RoleBinding',
  'rolebindings',
);
export const leases = defineResource<coordination.Lease>('coordination.k8s.io/v1', 'Lease', 'leases');
export const events = defineResource<KubeObject>('events.k8s.io/v1', 'Event', 'events');

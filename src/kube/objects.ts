import type { ObjectMeta, OwnerReference } from 'kubernetes-types/meta/v1.js';

export interface ObjectName {
  name: string;
  namespace?: string | undefined;
}

/** The metadata that every stored object has. */
export interface Metadata extends ObjectMeta {
  name: string;
  uid: string;
  resourceVersion: string;
}

export interface KubeObject {
  metadata: Metadata;
}

/** A type from `kubernetes-types`, as the server returns it. */
export type Stored<T> = Omit<T, 'metadata'> & KubeObject;

/** An object as it is written or sent: it may not exist yet. */
export interface Manifest {
  apiVersion: string;
  kind: string;
  metadata: ObjectMeta & { name: string };
  [field: string]: unknown;
}

/** `namespace/name`, or `name` for a cluster-scoped object. */
export function keyOf({ namespace, name }: ObjectName): string {
  return namespace ? `${namespace}/${name}` : name;
}

export function nameFromKey(key: string): ObjectName {
  const slash = key.indexOf('/');
  return slash < 0 ? { name: key } : { namespace: key.slice(0, slash), name: key.slice(slash + 1) };
}

/** The least that a cache can keep of an object. */
export function bareMetadata({ name, namespace, uid, resourceVersion }: Metadata): Metadata {
  return { name, namespace, uid, resourceVersion };
}

/** The start of a name, fit to have a suffix joined on. */
export function cutName(name: string, length: number): string {
  return name.slice(0, length).replace(/[.-]+$/, '');
}

export function controllerOf(metadata: ObjectMeta): OwnerReference | undefined {
  return metadata.ownerReferences?.find((owner) => owner.controller);
}

export function isDnsLabel(text: string): boolean {
  return /^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/.test(text);
}

export function isObjectName(text: string): boolean {
  return text.length <= 253 && text.split('.').every((part) => /^[a-z0-9]([-a-z0-9]*[a-z0-9])?$/.test(part));
}

/** Compares versions of one resource type. They are integers of any length, so never `Number`. */
export function versionReached(current: string, wanted: string): boolean {
  return current.length === wanted.length ? current >= wanted : current.length > wanted.length;
}

/** Kubernetes' Time: whole seconds. */
export function formatTime(time: number): string {
  return new Date(time).toISOString().replace(/\.\d+Z$/, 'Z');
}

/** Kubernetes' MicroTime, which insists on six fractional digits. */
export function formatMicroTime(time: number): string {
  return new Date(time).toISOString().replace('Z', '000Z');
}

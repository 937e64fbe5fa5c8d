// Tells a referrer that was moved to another class from one that a mistyped class name has cut off from its target.
import { labelsWatchOf, type View } from '../../engine/view.ts';
import type { Resource } from '../../kube/resources.ts';
import { gatewayClasses } from './gateway-api.ts';
import { type Owner, type Owners, referrerKey } from './owners.ts';
import {
  classesServed,
  gatewayWatch,
  ingressClassWatch,
  ingresses,
  ingressWatch,
  NO_CLASS,
  type Referrer,
  REFERRER_WATCHES,
  serves,
} from './referrers.ts';
import { certificateTargets, type TargetSpec } from './schema.ts';

export const gatewayClassWatch = labelsWatchOf(gatewayClasses, { optional: true });

/** A referrer that has hosts and no longer matches the target's class, in a way that looks like a slip. */
export interface Unmatched {
  referrer: Referrer;
  /** The class under which it was served. */
  className: string | undefined;
  /** Whose class name looks wrong. */
  mistypedIn: 'target' | 'referrer';
  message: string;
}

function classFieldOf(resource: Resource): 'ingressClassName' | 'gatewayClassName' {
  return resource === ingresses ? 'ingressClassName' : 'gatewayClassName';
}

export function classNameFor(spec: TargetSpec, resource: Resource): string | undefined {
  return spec[classFieldOf(resource)];
}

/** Whether any referrer of this kind has the target's class. A ListenerSet counts as a Gateway. */
export function isClassInUse(spec: TargetSpec, resource: Resource, view: View): boolean {
  const watch = resource === ingresses ? ingressWatch : gatewayWatch;
  return classesServed(spec, watch.resource, view).some((term) => view.list(watch, { term }).length > 0);
}

export function unmatchedOwners(owners: Owners, spec: TargetSpec, view: View): Unmatched[] {
  const byReferrer = new Map([...owners.values()].map((owner) => [referrerKey(owner), owner]));
  return [...byReferrer.values()].flatMap((owner) => {
    const watch = REFERRER_WATCHES.find(({ resource }) => resource.kind === owner.kind);
    const referrer = watch && view.get(watch, owner);
    return (referrer && !serves(spec, referrer, view) && unmatched(referrer, owner, spec, view)) || [];
  });
}

function unmatched(referrer: Referrer, { className }: Owner, spec: TargetSpec, view: View): Unmatched | undefined {
  const { resource, parent } = referrer;
  const field = classFieldOf(resource);
  const classes = (parent ? view.get(gatewayWatch, parent) : referrer)?.classes ?? [];
  const [first] = classes;
  if (spec[field] === undefined || first === undefined) return undefined;

  if (className !== spec[field]) {
    if (isClassInUse(spec, resource, view)) return undefined;
    const message = `spec.${field}: nothing has the class "${spec[field]}", so the certificates of the class before it keep serving; correct it, or remove the field to drop them`;
    return { referrer, className, mistypedIn: 'target', message };
  }
  if (classes.some((name) => classExists(name, resource, view))) return undefined;
  const fault = first === NO_CLASS ? 'it has no class, and none is the default' : `the class "${first}" does not exist`;
  const message = `spec.${field}${parent ? ' of its Gateway' : ''}: ${fault}, so its certificates keep serving in the class "${className}"; correct it, or create the class to move it`;
  return { referrer, className, mistypedIn: 'referrer', message };
}

function classExists(name: string, resource: Resource, view: View): boolean {
  if (name === NO_CLASS) return view.list(ingressClassWatch).some(({ isDefault }) => isDefault);
  const found = resource === ingresses ? view.get(ingressClassWatch, { name }) : view.get(gatewayClassWatch, { name });
  return (
    found !== undefined ||
    view
      .list(certificateTargets.watch)
      .some((target) => certificateTargets.parseSpec(target).spec?.[classFieldOf(resource)] === name)
  );
}

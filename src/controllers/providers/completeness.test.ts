import { expect, test } from 'vitest';
import { checkComplete, countKinds } from './completeness.ts';

const [role, service, deployment, webhooks] = [
  { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'Role' },
  { apiVersion: 'v1', kind: 'Service' },
  { apiVersion: 'apps/v1', kind: 'Deployment' },
  { apiVersion: 'admissionregistration.k8s.io/v1', kind: 'ValidatingWebhookConfiguration' },
];
const whole = [role, role, service, deployment, webhooks];
const check = (before, now, obsolete, isSameVersion) => () =>
  checkComplete({ obsolete }, { before: countKinds(before), now: countKinds(now), isSameVersion });

test.for([
  ['the same version with one object fewer', check(whole, whole.slice(1), [role], true), '(Role)'],
  ['an upgrade without its last object', check(whole, whole.slice(0, -1), [webhooks], false), '(Validating'],
  ['a first install that ends before its Deployment', check([], [role, service], [], false), 'no Deployment'],
])('%s is refused', ([, attempt, message]) => {
  expect(attempt).toThrow(message);
});

test.for([
  ['an upgrade that drops Roles and a Service', check(whole, [deployment, webhooks], [role, role, service], false)],
  ['a renamed Deployment', check(whole, whole, [deployment], true)],
  ['an object that moves to the additional manifests', check(whole, whole.slice(1), [], true)],
])('%s is accepted', ([, attempt]) => {
  expect(attempt).not.toThrow();
});

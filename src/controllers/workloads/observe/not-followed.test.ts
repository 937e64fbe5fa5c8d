import { expect, test } from 'vitest';
import { workload } from '../../../../test/support/workloads.ts';
import { operatorRunWith } from '../../flags.ts';
import { workloadWatches } from '../workload.ts';
import { isNotFollowedWarning, notFollowedWarnings } from './not-followed.ts';

test('a mounted pod certificate or trust bundle gets a Warning, and no other projection does', () => {
  const { settings } = operatorRunWith([]);
  const sources = {
    identity: { podCertificate: { signerName: 'example.com/pods' } },
    roots: { clusterTrustBundle: { name: 'roots' } },
    token: { serviceAccountToken: {} },
    unmounted: { clusterTrustBundle: { name: 'roots' } },
  };
  const volumes = Object.entries(sources).map(([name, source]) => ({ name, projected: { sources: [source] } }));
  const volumeMounts = ['identity', 'roots', 'token'].map((name) => ({ name, mountPath: `/${name}` }));
  const [deployments] = workloadWatches(settings).values();
  const trimmed = deployments.trim(workload('web', { pod: { volumes }, container: { volumeMounts } }));
  const managed = { workload: trimmed, template: trimmed.template, policy: trimmed.annotations.policy };
  const warnings = notFollowedWarnings(managed, undefined, settings);
  expect(warnings.filter(isNotFollowedWarning).map((text) => text.split(':')[0])).toEqual([
    'volume/identity is not followed',
    'volume/roots is not followed',
  ]);
});

import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { configMap, secret, uses, workload } from '../../../../test/support/workloads.ts';
import { operatorRunWith } from '../../flags.ts';
import { Snapshot } from '../../../inspect/snapshot.ts';
import { configMaps, secrets } from '../../../kube/resources.ts';
import { sourceMetadata } from '../../../sources/metadata.ts';
import { sourceName } from '../../../sources/reference.ts';
import { defaultWorkloadSettings } from '../settings.ts';
import { policyOf } from './annotations.ts';
import { workloadDependents } from '../dependents.ts';
import { findKind } from '../kinds/catalog.ts';
import { reloaderHash } from '../peers/markers.ts';
import { alertFor } from '../peers/reloader-reports.ts';

const R = 'reloader.stakater.com';
const policy = (own, { kind = 'Deployment', template = {} } = {}) =>
  policyOf({ kind: findKind(kind), namespace: 'shop', own, template }, defaultWorkloadSettings);

/** The sources whose change restarts a Deployment that refers to configmap/app and secret/app, and not to the others. */
function followed(annotations, { podAnnotations = undefined, onSource = {}, flags = [] } = {}) {
  const kind = workloadDependents(operatorRunWith(flags).settings).find(
    ({ watch }) => watch.resource.kind === 'Deployment',
  );
  if (!kind) return '';
  const view = new Snapshot([kind.watch, sourceMetadata.ConfigMap, sourceMetadata.Secret]);
  for (const name of ['app', 'a.b', 'a-b', 'other-b', 'zz'])
    view.put(configMaps, configMap(name, {}, { namespace: 'shop', annotations: onSource }));
  view.put(secrets, secret('app', {}, { namespace: 'shop' }));
  const manifest = workload('web', { annotations, podAnnotations, ...uses.both('app') });
  const object = kind.watch.trim({ ...manifest, metadata: { ...manifest.metadata, namespace: 'shop' } });
  const counting = kind
    .references(object, view)
    .filter((each) => each.keys?.length !== 0 && kind.effect(object, [each], view).action === 'restart');
  return [...new Set(counting.map(({ source }) => sourceName(source, 'shop').replace('configmap', 'cm')))]
    .sort()
    .join(' ');
}
const BOTH = 'cm/app secret/app';
const matching = { onSource: { [`${R}/match`]: 'true' } };

describe("Reloader's rules", () => {
  test.for([
    ...['1', 't', 'T', 'true', 'True', 'TRUE'].map((value) => [
      `auto is true for "${value}"`,
      { [`${R}/auto`]: value },
      {},
      BOTH,
    ]),
    ...['yes', ' true', 'tRUE', 'false', ''].map((value) => [
      `auto is false for "${value}"`,
      { [`${R}/auto`]: value },
      {},
      '',
    ]),
    ['typed auto, for ConfigMaps', { [`configmap.${R}/auto`]: 'true' }, {}, 'cm/app'],
    ['typed auto, for Secrets', { [`secret.${R}/auto`]: '1' }, {}, 'secret/app'],
    ['auto on the template', {}, { podAnnotations: { [`${R}/auto`]: 'true' } }, BOTH],
    [
      'a named source need not be referred to, and entries are trimmed',
      { [`configmap.${R}/reload`]: ' zz , absent,' },
      {},
      'cm/absent cm/zz',
    ],
    ['a pattern is anchored', { [`configmap.${R}/reload`]: 'p+' }, {}, ''],
    ['a dot matches any character', { [`configmap.${R}/reload`]: 'a.b' }, {}, 'cm/a-b cm/a.b'],
    ['no group is added', { [`configmap.${R}/reload`]: 'ap|-b' }, {}, 'cm/a-b cm/app cm/other-b'],
    ['a pattern is case-sensitive', { [`configmap.${R}/reload`]: 'APP' }, {}, ''],
    ['a comma breaks a repetition', { [`configmap.${R}/reload`]: 'z{1,2}' }, {}, ''],
    ['a bad pattern is skipped', { [`configmap.${R}/reload`]: '(, zz' }, {}, 'cm/zz'],
    ['search needs match on a source that is referred to', { [`${R}/search`]: 'true' }, matching, 'cm/app'],
    ['search must be exactly true', { [`${R}/search`]: 'True' }, matching, ''],
    ['match must be exactly true', { [`${R}/search`]: 'true' }, { onSource: { [`${R}/match`]: 'True' } }, ''],
    [
      'ignore on a source beats everything',
      { [`${R}/auto`]: 'true', [`configmap.${R}/reload`]: 'zz' },
      { onSource: { [`${R}/ignore`]: 'true' } },
      'secret/app',
    ],
    ['ignore must be exactly true', { [`${R}/auto`]: 'true' }, { onSource: { [`${R}/ignore`]: '1' } }, BOTH],
    ['ignore on a workload does nothing', { [`${R}/auto`]: 'true', [`${R}/ignore`]: 'true' }, {}, BOTH],
    [
      'an exclude list beats a named list',
      { [`configmap.${R}/reload`]: 'app,zz', [`configmaps.exclude.${R}/reload`]: 'x, zz' },
      {},
      'cm/app',
    ],
    ['an exclude list has no patterns', { [`${R}/auto`]: 'true', [`secrets.exclude.${R}/reload`]: 'a.*' }, {}, BOTH],
    [
      'an exclude list is for its own kind',
      { [`${R}/auto`]: 'true', [`secrets.exclude.${R}/reload`]: 'app' },
      {},
      'cm/app',
    ],
    [
      'an exclude list on the template does nothing',
      { [`${R}/auto`]: 'true' },
      { podAnnotations: { [`secrets.exclude.${R}/reload`]: 'app' } },
      BOTH,
    ],
    [
      'any value on the workload hides the template',
      { [`${R}/search`]: '' },
      { podAnnotations: { [`${R}/auto`]: 'true' } },
      '',
    ],
    [
      'but only for that kind of source',
      { [`secret.${R}/auto`]: 'false' },
      { podAnnotations: { [`${R}/auto`]: 'true' } },
      'cm/app',
    ],
    ['auto false leaves a named list on', { [`${R}/auto`]: 'false', [`configmap.${R}/reload`]: 'zz' }, {}, 'cm/zz'],
    [
      'auto false leaves search and typed auto on',
      { [`${R}/auto`]: 'false', [`${R}/search`]: 'true', [`secret.${R}/auto`]: 'true' },
      matching,
      BOTH,
    ],
    ['auto and search are a union', { [`${R}/auto`]: 'true', [`${R}/search`]: 'true' }, {}, BOTH],
    ['--auto-reload-all covers an absent auto', {}, { flags: ['--auto-reload-all'] }, BOTH],
    ['--auto-reload-all covers an empty auto', { [`${R}/auto`]: '' }, { flags: ['--auto-reload-all=true'] }, BOTH],
    [
      '--auto-reload-all yields to false',
      { [`secret.${R}/auto`]: 'false' },
      { flags: ['--auto-reload-all'] },
      'cm/app',
    ],
    ['an ignored workload type', { [`${R}/auto`]: 'true' }, { flags: ['--ignored-workload-types=deployments'] }, ''],
    ['--auto-annotation', { 'my/auto': 'true' }, { flags: ['--auto-annotation=my/auto'] }, BOTH],
    [
      'a renamed annotation replaces the usual one',
      { [`${R}/auto`]: 'true' },
      { flags: ['--auto-annotation=my/auto'] },
      '',
    ],
    [
      'the typed auto flags',
      { c: 'true', s: 'true' },
      { flags: ['--configmap-auto-annotation=c', '--secret-auto-annotation=s'] },
      BOTH,
    ],
    [
      'the list flags',
      { c: 'zz', s: 'app' },
      { flags: ['--configmap-annotation=c', '--secret-annotation=s'] },
      'cm/zz secret/app',
    ],
    [
      'the search flags',
      { s: 'true' },
      { onSource: { m: 'true' }, flags: ['--auto-search-annotation=s', '--search-match-annotation=m'] },
      'cm/app',
    ],
    [
      '--ignore-annotation',
      { [`${R}/auto`]: 'true' },
      { onSource: { i: 'true' }, flags: ['--ignore-annotation=i'] },
      'secret/app',
    ],
    ['our on-change wins', { [`${R}/auto`]: 'true', 'knockon.dev/on-change': 'never' }, {}, ''],
    ['--compat wave', { [`${R}/auto`]: 'true' }, { flags: ['--compat=wave'] }, ''],
  ])('%s', ([, annotations, options, expected]) => expect(followed(annotations, options)).toBe(expected));

  test("rollout-strategy counts on a Rollout's own metadata only", () => {
    const [auto, strategy] = [{ [`${R}/auto`]: 'true' }, (value) => ({ [`${R}/rollout-strategy`]: value })];
    const policies = [
      policy({ ...auto, ...strategy('restart') }, { kind: 'Rollout' }),
      policy({ ...auto, ...strategy('other') }, { kind: 'Rollout' }),
      policy(auto, { kind: 'Rollout', template: strategy('restart') }),
      policy({ ...auto, ...strategy('restart') }),
    ];
    expect(policies.map(({ mode }) => mode.action)).toEqual(['evict', 'restart', 'restart', 'restart']);
  });

  test("pause-period counts from the first change, on a Deployment's own metadata only", () => {
    const [auto, pause] = [{ [`${R}/auto`]: 'true' }, { [`deployment.${R}/pause-period`]: '1h30m' }];
    const policies = [
      policy({ ...auto, ...pause }),
      policy(auto, { template: pause }),
      policy({ ...auto, ...pause }, { kind: 'StatefulSet' }),
    ];
    expect(policies.map(({ quiet }) => quiet)).toEqual([{ period: 5_400_000, limit: 5_400_000 }, undefined, undefined]);
    expect(policy({ ...auto, [`deployment.${R}/paused-at`]: '2026-01-01T00:00:00Z' }).warnings).toEqual([
      expect.stringContaining('rollout resume'),
    ]);
  });

  test.for([
    `secretproviderclass.${R}/auto`,
    `secretproviderclass.${R}/reload`,
    `secretproviderclasses.exclude.${R}/reload`,
  ])('%s gets a Warning', (name) => {
    expect(policy({ [name]: 'true' }).warnings).toEqual([expect.stringContaining('not supported')]);
  });

  test('no pattern can hang it', () => {
    const { patterns, warnings } = policy({
      [`secret.${R}/reload`]: `(a+)+b, ((a{1000}){1000}){1000}, ${'a{1000}'.repeat(70)}`,
    });
    expect([patterns.map(({ matches }) => matches('a'.repeat(253))), warnings.length]).toEqual([[false], 2]);
  });

  test("its hash of a Secret is of the raw bytes, and of a ConfigMap's binary data in base64", () => {
    expect(reloaderHash({ kind: 'Secret' }, secret('a', { b: '2', a: '1' }))).toBe(
      'f83e99e324ba68ccc373a58ef1eb42f8ab88646a',
    );
    expect(reloaderHash({ kind: 'ConfigMap' }, { binaryData: { a: 'MQ==' } })).toBe(
      reloaderHash({ kind: 'ConfigMap' }, { data: { a: 'MQ==' } }),
    );
  });

  test.for([
    ['teams', /^\{"text":"knockon .*\*db\*/],
    ['gchat', /^\{"text":/],
    ['', /^knockon [^*]* db of type SECRET[^*]*$/],
  ])('the alert for sink "%s"', ([sink, body]) => {
    expect(
      alertFor({ sink }, { kind: findKind('Deployment'), metadata: { name: 'web' } }, [{ kind: 'Secret', name: 'db' }])
        .body,
    ).toMatch(body);
  });
});

describe("Wave's rules", () => {
  const on = { 'wave.pusher.com/update-on-config-change': 'true' };
  test.for([
    ['the opt-in', on, {}, BOTH],
    ['only exactly true', { 'wave.pusher.com/update-on-config-change': 'True' }, {}, ''],
    ['not on the template', {}, { podAnnotations: on }, ''],
    [
      'extras',
      { ...on, 'wave.pusher.com/extra-configmaps': 'zz, shop/a-b', 'wave.pusher.com/extra-secrets': 'far/db' },
      {},
      'cm/a-b cm/app cm/zz secret/app',
    ],
    [
      "another namespace's, on request",
      { ...on, 'wave.pusher.com/extra-secrets': 'far/db' },
      { flags: ['--allow-cross-namespace'] },
      `${BOTH} secret/far/db`,
    ],
    ['--compat reloader', on, { flags: ['--compat=reloader'] }, ''],
  ])('%s', ([, annotations, options, expected]) => expect(followed(annotations, options)).toBe(expected));
});

describe('our own annotations', () => {
  const ours = (annotations) =>
    policy(
      Object.fromEntries(
        Object.entries({ 'on-change': 'restart', ...annotations }).map(([name, value]) => [
          `knockon.dev/${name}`,
          value,
        ]),
      ),
    );

  test('as people type them mean what the clean ones do', () => {
    const clean = ours({
      'on-change': 'signal:SIGHUP',
      also: 'secret/a, configmap/b',
      ignore: 'configmap/b:Key',
      after: 'deployment/db',
      'quiet-period': '90s',
    });
    const typed = ours({
      'on-change': '\ufeff Signal: hup\r\n',
      also: 'Secrets / A,\r\n CM/b,',
      ignore: 'ConfigMap/b : Key',
      after: 'deploy/DB',
      'quiet-period': '1M 30s',
    });
    expect([typed, clean.problems]).toEqual([clean, []]);
  });

  test.for([
    ['on-change', 'http://other.host:80/', /no host/],
    ['on-change', 'http://:80/a b', /a port and a path/],
    ['on-change', 'http://:80@other/', /a port and a path/],
    ['on-change', 'http://:70000/', /a port and a path/],
    ['on-change', 'signal:KILL', /must be one of SIGHUP/],
    ['also', 'db', /"db"; write it like "secret\/a, configmap\/b"/],
    ['ignore', 'pod/a', /"pod\/a"/],
    ['after', 'db', /write it like "deployment\/db/],
    ['quiet-period', '30', /with its unit/],
    ['check', 'nginx -t && echo ok', /no shell/],
    ['check', "sh -c 'nginx -t", /quote in it is not closed/],
    ['check', '["nginx", "-t"]', /not as a list/],
    ['fail-on-alerts', 'Errors,'.repeat(21), /at most 20/],
    ['window', 'nightly', /a cron expression, a length and a time zone/],
  ])('%s "%s" is refused with the fix', ([name, value, problem]) => {
    expect(ours({ [name]: value }).problems).toEqual([expect.stringMatching(problem)]);
  });

  test('of any text give a policy whose messages fit an Event', () => {
    const names = [
      ...['on-change', 'also', 'ignore', 'after', 'window', 'quiet-period'].map((name) => `knockon.dev/${name}`),
      `secret.${R}/reload`,
      `deployment.${R}/pause-period`,
      'wave.pusher.com/extra-secrets',
    ];
    const text = fc.oneof(
      fc.string({ unit: 'binary', size: 'large' }),
      fc
        .array(fc.constantFrom('secret/', 'http://:', 'signal:', '* ', '0 ', '1h ', '@', '(', ':', ',', 'a', '80', '/'))
        .map((parts) => parts.join('')),
    );
    const property = fc.property(fc.dictionary(fc.constantFrom(...names), text), (own) => {
      const { problems = [], warnings = [] } =
        policy({ [`${R}/auto`]: 'true', 'wave.pusher.com/update-on-config-change': 'true', ...own }) ?? {};
      for (const message of [...problems, ...warnings]) expect(message.length).toBeLessThan(1000);
    });
    fc.assert(property, { seed: 2, numRuns: 500 });
  });
});

test('--on-failure=rollback is the default wherever it can work, unless a workload says otherwise', () => {
  const { workloads } = operatorRunWith(['--on-failure=rollback', '--operator-namespace=knockon']).settings;
  const rollsBack = (settings, { kind = 'Deployment', namespace = 'shop' } = {}) => {
    const entries = Object.entries({ 'on-change': 'restart', ...settings });
    const own = Object.fromEntries(entries.map(([name, value]) => [`knockon.dev/${name}`, value]));
    const found = policyOf({ kind: findKind(kind), namespace, own, template: {} }, workloads);
    expect(found.warnings).toEqual([]);
    return found.rollsBack && found.pin.includes('ConfigMap');
  };
  expect([rollsBack({}), rollsBack({ pin: 'secrets' }, { kind: 'StatefulSet' })]).toEqual([true, true]);
  for (const settings of [{ 'on-failure': 'hold' }, { pin: 'none' }, { 'on-change': 'notify' }])
    expect(rollsBack(settings)).toBe(false);
  for (const where of [{ kind: 'CronJob' }, { namespace: 'kube-system' }, { namespace: 'knockon' }])
    expect(rollsBack({}, where)).toBe(false);
});

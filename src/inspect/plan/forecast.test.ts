import { describe, expect, test } from 'vitest';
import {
  asYaml,
  certificate,
  custom,
  externalSecret,
  helmRelease,
  outcomes,
  reads,
  sealedSecret,
  sopsSecret,
  vaultSecret,
} from '../../../test/support/producers.ts';
import { configMap, secret, uses, workload } from '../../../test/support/workloads.ts';
import { manifestsIn, parseDocuments } from '../../kube/manifests.ts';
import { compareManifests } from './compare-manifests.ts';
import { forecast } from './forecast.ts';

async function plan(before, after, unchanged = []) {
  const read = (objects) =>
    manifestsIn(parseDocuments(asYaml([...[objects].flat(), ...unchanged]))).map((each) => ({ ...each, file: 'f' }));
  return forecast(await compareManifests(read(before), read(after), { operator: undefined }));
}

/** Each case also checks that neither side differs from itself. */
const cases = (unchanged, table) =>
  test.for(table)('%s', async ([, before, after, expected]) => {
    expect(outcomes(await plan(before, after, unchanged))).toEqual(expected.toSorted());
    for (const side of [before, after]) expect(outcomes(await plan(side, side, unchanged))).toEqual([]);
  });

const readers = [reads('user'), reads('password'), workload('all', uses.secret('db'))];
const mayAll = ['may all', 'may password', 'may user'];
const mayPassword = ['may all', 'may password'];
const willPassword = ['will all', 'will password'];
const breaksAll = ['breaks all', 'breaks password', 'breaks user'];

describe('an ExternalSecret', () => {
  const keys = { user: 'u', password: 'p' };
  const [base, moved] = [
    (spec?, metadata?) => externalSecret(keys, spec, metadata),
    (spec?) => externalSecret({ ...keys, password: 'q' }, spec),
  ];
  const from = (key) => ({ dataFrom: [{ extract: { key } }] });
  const template = (data, more = {}) => ({ target: { template: { data, ...more } } });
  const both = template({ user: '{{ .user }}', password: '{{ index . "password" | b64enc }}' });
  const store = (server) => custom('external-secrets.io/v1', 'SecretStore', 'vault', { provider: { server } });
  const generated = { dataFrom: [{ sourceRef: { generatorRef: { kind: 'Password', name: 'p' } } }] };
  const fromMap = template(
    {},
    { mergePolicy: 'Merge', templateFrom: [{ configMap: { name: 't', items: [{ key: 'password' }] } }] },
  );
  const version = (v) => ({ labels: { v } });
  const everywhere = ({ spec }) =>
    custom('external-secrets.io/v1', 'ClusterExternalSecret', 'db', {
      namespaces: ['default'],
      externalSecretSpec: spec,
    });
  const orphan = { target: { creationPolicy: 'Orphan' } };
  const ignoring = template({}, { metadata: { annotations: { 'knockon.dev/ignore-keys': 'password' } } });
  cases(readers, [
    ['with another path for one key', base(), moved(), mayPassword],
    ['of the older version', { ...base(), apiVersion: 'external-secrets.io/v1beta1' }, moved(), mayPassword],
    ['with a key more', base(), externalSecret({ ...keys, host: 'h' }), ['will all']],
    ['with a key less', base(), externalSecret({ user: 'u' }), ['breaks password', 'will all']],
    ['with a default spelt out', base(), base({ secretStoreRef: { name: 'vault', kind: 'SecretStore' } }), []],
    ['with another interval and label', base(), base({ refreshInterval: '5m' }, version('2')), []],
    ['that is told to sync', base(), base({}, { annotations: { 'force-sync': '1' } }), mayAll],
    ['whose store changes', [base(), store('a')], [base(), store('b')], mayAll],
    ['with another target', base(), base({ target: { name: 'other' } }), [...breaksAll, 'unknown other']],
    ['that is deleted', base(), [], breaksAll],
    ['that is deleted, and leaves its Secret', base(orphan), [], []],
    ['that syncs only once', base({ refreshPolicy: 'CreatedOnce' }), moved({ refreshPolicy: 'CreatedOnce' }), []],
    ['with no interval', base({ refreshInterval: '0s' }), moved({ refreshInterval: '0s' }), []],
    [
      'with another dataFrom',
      externalSecret({ user: 'u' }, from('a')),
      externalSecret({ user: 'u' }, from('b')),
      mayPassword,
    ],
    [
      'that leaves a key to dataFrom',
      base(from('a')),
      externalSecret({ user: 'u' }, from('a')),
      [...mayPassword, 'unknown password'],
    ],
    [
      'with a generator and a new label',
      externalSecret({ user: 'u' }, generated, version('1')),
      externalSecret({ user: 'u' }, generated, version('2')),
      mayPassword,
    ],
    ['whose templates name their keys', base(both), moved(both), mayPassword],
    [
      'whose template reads all keys',
      base(template({ user: '{{ toJson . }}', password: 'x' })),
      moved(template({ user: '{{ toJson . }}', password: 'x' })),
      ['may all', 'may user'],
    ],
    [
      'with another literal',
      base(template({ user: 'a', password: 'a' })),
      base(template({ user: 'a', password: 'b' })),
      willPassword,
    ],
    [
      'whose template replaces its keys',
      base(),
      base(template({ user: '{{ .user }}' })),
      ['breaks password', 'may user', 'will all'],
    ],
    [
      'whose template is in a ConfigMap',
      [base(fromMap), configMap('t', { password: 'a' })],
      [base(fromMap), configMap('t', { password: 'b' })],
      mayPassword,
    ],
    ['that has a key ignored', base(ignoring), moved(ignoring), []],
    [
      'that merges into a Secret from elsewhere',
      [],
      externalSecret({ password: 'p' }, { target: { creationPolicy: 'Merge' } }),
      mayPassword,
    ],
    ['that takes over a Secret from elsewhere', [], base(), mayAll],
    ['that takes over a plain Secret', secret('db', keys), base(), mayAll],
    ['in a ClusterExternalSecret', everywhere(base()), everywhere(moved()), mayPassword],
    ['that cannot be read', base(), base({ data: 'x' }), ['unknown db']],
  ]);

  test('that syncs only once says why an edit does nothing', async () => {
    const once = { refreshPolicy: 'CreatedOnce' };
    expect((await plan(base(once), moved(once), readers)).notes).toEqual([expect.stringContaining('is CreatedOnce')]);
  });

  test('names no key that only the store knows', async () => {
    const { deliveries } = await plan(externalSecret({}, from('a')), externalSecret({}, from('b')), [readers[2]]);
    expect(deliveries[0].causes).toEqual([{ source: 'secret/db', producer: 'externalsecret/db' }]);
  });
});

describe('a SealedSecret', () => {
  const keys = { user: 'AgA', password: 'AgB' };
  const url = { template: { data: { user: 'x:{{ index . "password" }}' } } };
  const wide = { annotations: { 'sealedsecrets.bitnami.com/namespace-wide': 'true' } };
  const copy = (metadata?) => [sealedSecret(keys, {}, metadata), sealedSecret(keys, {}, { ...metadata, name: 'copy' })];
  cases(readers, [
    ['with one key sealed again', sealedSecret(keys), sealedSecret({ ...keys, password: 'AgC' }), mayPassword],
    ['with a template', sealedSecret({ password: 'AgB' }, url), sealedSecret({ password: 'AgC' }, url), mayAll],
    ['with a key less', sealedSecret(keys), sealedSecret({ user: 'AgA' }), ['breaks password', 'will all']],
    [
      'with a value run into its key',
      sealedSecret(keys),
      sealedSecret(keys, { template: { data: { 'a:hunter2': null } } }),
      ['unknown db'],
    ],
    ['that is copied to another name', sealedSecret(keys), copy(), ['breaks copy', 'unknown copy']],
    ['that is copied within its scope', sealedSecret(keys, {}, wide), copy(wide), ['unknown copy']],
  ]);
});

describe.for(['data', 'stringData'])('a Secret whose %s SOPS encrypts', (field) => {
  const sops = (user, password) => sopsSecret({ user, password }, field);
  cases(readers, [
    ['with one key edited', sops('a', 'b'), sops('a', 'c'), willPassword],
    ['that is encrypted again', sops('a', 'b'), sops('c', 'd'), mayAll],
    ['with a longer value', sops('a', 'b'), sops('c', 'dd'), ['may user', ...willPassword]],
    ['with a key less', sops('a', 'b'), sopsSecret({ user: 'a' }, field), ['breaks password', 'will all']],
    ['for the first time', secret('db', { user: 'a', password: 'b' }), sops('a', 'b'), mayAll],
  ]);
});

describe('a Certificate', () => {
  const renamed = (rotationPolicy?) => certificate({ dnsNames: ['c.test'], privateKey: { rotationPolicy } });
  cases(
    ['tls.crt', 'tls.key', 'ca.crt'].map((key) => reads(key)),
    [
      ['with another name', certificate(), renamed(), ['may tls-key', 'will tls-crt']],
      ['that always rotates its key', certificate(), renamed('Always'), ['will tls-crt', 'will tls-key']],
      ['that never rotates its key', certificate(), renamed('Never'), ['will tls-crt']],
      [
        'with another issuer',
        certificate(),
        certificate({ issuerRef: { name: 'b' } }),
        ['may ca-crt', 'may tls-key', 'will tls-crt'],
      ],
      ['with its names in another order', certificate(), certificate({ dnsNames: ['b.test', 'a.test'] }), []],
      ['with a duration for the first time', certificate(), certificate({ duration: '24h' }), []],
      ['with a duration spelt otherwise', certificate({ duration: '1h' }), certificate({ duration: '60m0s' }), []],
      ['with an earlier renewal', certificate(), certificate({ renewBefore: '900h' }), ['may tls-crt', 'may tls-key']],
      ['that is deleted', certificate(), [], []],
    ],
  );

  test('has a further format only if it asks for it', async () => {
    const der = certificate({ additionalOutputFormats: [{ type: 'DER' }] });
    expect(outcomes(await plan(der, certificate(), [reads('key.der')]))).toEqual(['breaks key-der']);
  });
});

describe("the Vault operator's", () => {
  const [kv, dynamic, pki] = ['Static', 'Dynamic', 'PKI'].map(
    (kind) => (spec?) => vaultSecret(`Vault${kind}Secret`, spec),
  );
  const willAll = ['will all', 'will password', 'will user'];
  const only = (templates) =>
    kv({
      destination: { name: 'db', create: true, transformation: { excludeRaw: true, excludes: ['.*'], templates } },
    });
  const text = { text: '{{ .Secrets.x }}' };
  const plain = reads('other', { annotations: {} });
  const restarts = { rolloutRestartTargets: [{ kind: 'Deployment', name: 'other' }] };
  cases(readers, [
    ['static secret with another path', kv(), kv({ path: 'b' }), mayAll],
    ['static secret with another interval', kv(), kv({ refreshAfter: '1m' }), []],
    [
      'static secret with a template less',
      only({ user: text, password: text }),
      only({ user: text }),
      ['breaks password', 'will all'],
    ],
    ['dynamic secret with any edit', dynamic(), dynamic({ renewalPercent: 50 }), willAll],
    [
      'static role with any edit',
      dynamic({ allowStaticCreds: true }),
      dynamic({ allowStaticCreds: true, renewalPercent: 50 }),
      [],
    ],
    ['PKI secret with any edit', pki(), pki({ ttl: '1h' }), willAll],
    ['own restarts', [kv(restarts), plain], [kv({ ...restarts, path: 'b' }), plain], [...mayAll, 'rollouts other']],
  ]);
});

describe('what cannot be judged:', () => {
  const application = (targetRevision) =>
    custom('argoproj.io/v1alpha1', 'Application', 'shop', { source: { targetRevision } });
  const [old, next] = [secret('db', { a: '1' }), secret('db', { a: '2' })];
  const web = workload('web', uses.secret('db'));
  const beside = (spec, metadata?) => {
    const other = custom('example.test/v1', 'Thing', 'thing', spec, metadata);
    return [
      [old, web, other],
      [next, web, other],
    ];
  };
  const runner = (image) => custom('example.test/v1', 'Runner', 'runner', { template: { containers: [{ image }] } });
  cases(
    [],
    [
      ['a HelmRelease', helmRelease({ values: { a: 1 } }), helmRelease({ values: { a: 2 } }), ['unknown shop']],
      ['a HelmRelease that is removed', helmRelease({}), [], ['unknown shop']],
      ['an Application', application('1'), application('2'), ['unknown shop']],
      ['a custom resource with pods', runner('a'), runner('b'), ['unknown runner']],
      ['a source that nothing uses', old, next, ['unknown db']],
      ['a source that nothing uses, removed', old, [], ['unknown db']],
      ['not a source that goes with its user', [old, web], [], []],
      ['not a label on a source', old, secret('db', { a: '1' }, { labels: { a: 'b' } }), []],
      ['a name in a field', ...beside({ tls: { secretName: 'db' } }), ['unknown thing', 'will web']],
      ['a name in a list', ...beside({ secrets: ['db'] }), ['unknown thing', 'will web']],
      ['a name beside a kind', ...beside({ from: [{ kind: 'Secret', name: 'db' }] }), ['unknown thing', 'will web']],
      [
        'a name with its namespace',
        ...beside({ secretRef: { name: 'db', namespace: 'default' } }, { namespace: 'b' }),
        ['unknown thing', 'will web'],
      ],
      ['not a name in another namespace', ...beside({ secretName: 'db' }, { namespace: 'b' }), ['will web']],
      ['not a name of something else', ...beside({ host: 'db', configMapRef: { name: 'db' } }), ['will web']],
      ['a definition that a later one overrides', [old, old, web], [next, old, web], ['unknown db']],
    ],
  );

  test('other objects that change are named in a note', async () => {
    const service = (port) => custom('v1', 'Service', 'web', { ports: [{ port }] });
    expect(await plan(service(80), service(81))).toMatchObject({
      unknown: [],
      notes: [expect.stringContaining('service/web')],
    });
  });
});

describe('an annotation', () => {
  const onWorkload = (name, value) => workload('web', { annotations: { [name]: value } });
  const onSource = (name, value) => ({ annotations: { [name]: value } });
  test.for([
    [onWorkload('knockon.dev/on-change', 'restrat'), 'it must be restart'],
    [onWorkload('knockon.dev/on-change', 'htp://:80/reload'), 'http://:PORT/PATH'],
    [onWorkload('knockon.dev/onchange', 'restart'), 'Did you mean knockon.dev/on-change?'],
    [onWorkload('knokon.dev/on-change', 'restart'), 'Did you mean knockon.dev/on-change?'],
    [onWorkload('reloader.stakater.com/auto', 'yes'), 'counts as false'],
    [onWorkload('reloader.stakater.io/auto', 'true'), 'Did you mean reloader.stakater.com/auto?'],
    [
      onWorkload('wave.pusher.com/update-on-config-changes', 'true'),
      'Did you mean wave.pusher.com/update-on-config-change?',
    ],
    [configMap('app', {}, onSource('knockon.dev/ignore-key', 'a')), 'Did you mean knockon.dev/ignore-keys?'],
    [configMap('app', {}, onSource('reloader.stakater.com/match', 'True')), 'unless it is "true"'],
    [sealedSecret({}, { template: { metadata: onSource('knockon.dev/urgent', 'yes') } }), 'unless it is "true"'],
  ])('is reported, also where it was there before: %#', async ([object, text]) => {
    const expected = [
      { kind: object.kind, namespace: 'default', name: object.metadata.name, message: expect.stringContaining(text) },
    ];
    for (const before of [[], object]) expect((await plan(before, object)).invalid).toEqual(expected);
  });
});

test('a Rollout follows the Deployment whose template it uses', async () => {
  const rollout = custom('argoproj.io/v1alpha1', 'Rollout', 'canary', {
    workloadRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web' },
  });
  const web = (image) => workload('web', { container: { image } });
  expect(outcomes(await plan(web('a'), web('b'), [rollout]))).toEqual(['rollouts canary', 'rollouts web']);
});

test('a pattern follows a source that is new', async () => {
  const web = workload('web', { annotations: { 'secret.reloader.stakater.com/reload': 'd.*' } });
  expect(outcomes(await plan([], secret('db', { a: '1' }), [web]))).not.toContain('unknown db');
  expect(outcomes(await plan(sealedSecret({ a: 'A' }), sealedSecret({ a: 'B' }), [web]))).toEqual(['may web']);
});

describe('a workload', () => {
  const web = (source, more = {}) => workload('web', { ...uses.key(source, 'level'), ...more });
  const app = (level, annotations = {}) => ({ ...configMap('app', { level }), metadata: { name: 'app', annotations } });
  const plain = web('app', { annotations: {} });
  const versioned = { 'kapp.k14s.io/versioned': '' };
  const canary = custom('flagger.app/v1beta1', 'Canary', 'web', { targetRef: { kind: 'Deployment', name: 'web' } });

  test.for([
    [
      'that now refers to a source that neither set has',
      [app('a'), web('app')],
      [app('a'), web('ap')],
      ['rollouts web', 'unknown web'],
    ],
    ['that is new, and refers to such a source', [app('a')], [app('a'), web('ap')], ['unknown web']],
    ['that referred to such a source before', web('outside'), web('outside', { spec: { replicas: 2 } }), []],
    ["that refers to the cluster's CA", [], web('kube-root-ca.crt'), []],
    ['whose key is left with no value', [app('a'), web('app')], [app(null), web('app')], ['breaks web']],
    ['that nothing rolls', [app('a'), plain], [app('b'), plain], ['undelivered web']],
    ['whose source kapp renames', [app('a', versioned), plain], [app('b', versioned), plain], ['unknown web']],
    ['that Flagger looks after', [app('a'), plain, canary], [app('b'), plain, canary], ['unknown web']],
  ])('%s', async ([, before, after, expected]) => expect(outcomes(await plan(before, after))).toEqual(expected));

  test('that rolls is told with the fields that cause it, and none of their values', async () => {
    const version = (value, replicas) =>
      workload('web', {
        container: { env: [{ name: 'A', value }] },
        podAnnotations: { sum: value },
        spec: { replicas },
      });
    const { rollouts } = await plan(version('hunter1', 1), version('hunter2', 2));
    expect(rollouts[0].fields).toEqual([
      'spec.template.metadata.annotations.sum',
      'spec.template.spec.containers[app].env[A].value',
    ]);
  });

  test("that Vault's operator restarts may be an Argo Rollout", async () => {
    const rolloutRestartTargets = [{ kind: 'argo.Rollout', name: 'web' }];
    const at = (path) => vaultSecret('VaultStaticSecret', { path, rolloutRestartTargets });
    expect((await plan(at('a'), at('b'))).rollouts).toMatchObject([{ kind: 'Rollout', name: 'web' }]);
  });
});

test('a delivery shows its stage and its check, and one that the operator refuses is not promised', async () => {
  const on = (settings) => ({
    ...uses.volume({ configMap: { name: 'app' } }),
    annotations: { 'knockon.dev/on-change': 'restart', ...settings },
  });
  const onHost = on({ 'knockon.dev/on-change': 'http://:80/reload' });
  const workloads = [
    workload('admin', { ...on({}), spec: { strategy: { type: 'Recreate' } } }),
    workload('web', on({ 'knockon.dev/check': 'nginx -t' })),
    workload('agent', { ...onHost, pod: { ...onHost.pod, hostNetwork: true } }),
  ];
  const { deliveries, undelivered } = await plan(configMap('app', { a: '1' }), configMap('app', { a: '2' }), workloads);
  expect(deliveries.map(({ name, stage, check }) => [name, stage, check])).toEqual([
    ['admin', 2, undefined],
    ['web', 1, 'nginx -t'],
  ]);
  expect(undelivered).toMatchObject([{ name: 'agent', why: expect.stringContaining('hostNetwork') }]);
});

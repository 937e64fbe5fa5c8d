import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { consumptionOf } from '../../sources/consumption.ts';
import { stateOfData } from '../../sources/content.ts';
import { DigestKey } from '../../sources/key.ts';
import { controller } from './controller.ts';
import { checkInputs, emptyList } from './inputs.ts';
import { deploymentOf } from './manifests.ts';
import { configText, planRefresh, planRestart } from './plan.ts';
import { referencesOf } from './references.ts';
import { oauth2Proxies } from './schema.ts';

const name = { namespace: 'shop', name: 'login' };
const key = new DigestKey(Buffer.alloc(32));
const GOOD = 'x'.repeat(16);
const from = (name, key) => ({ secretKeyRef: { name, key } });
const envFromExistingSecret = { secretRef: { name: 'env' } };

function inputsOf(spec, sources = {}, digestKey = key) {
  return checkInputs(name, oauth2Proxies.parseSpec({ spec }).spec, (source) => {
    if (!sources[source.name]) return undefined;
    const data = new Map(Object.entries(sources[source.name]).map(([key, value]) => [key, Buffer.from(value)]));
    return { data, state: stateOfData(digestKey, source, data) };
  });
}

const plan = (inputs, deployment, digestKey = key) =>
  planRestart(digestKey, name, inputs, { deployment, config: deployment && configs.get(deployment) });
const configs = new WeakMap();

function deployed(inputs, live?, digestKey = key) {
  const deployment = deploymentOf(name, inputs, plan(inputs, live, digestKey));
  configs.set(deployment, configText(inputs.configFiles));
  return deployment;
}

describe("a line break at the end of the client's id or secret", () => {
  const env = { OAUTH2_PROXY_CLIENT_SECRET: 'hush\n' };

  test.for([
    [{ envFromExistingSecret }, env, 'spec.envFromExistingSecret: key OAUTH2_PROXY_CLIENT_SECRET of secret/env'],
    [{ envFromExistingSecret }, { OAUTH2_PROXY_CLIENT_ID: 'id\r\n' }, 'key OAUTH2_PROXY_CLIENT_ID of secret/env'],
    [{ config: 'client_secret = "hush\\n"' }, {}, 'spec.config: client_secret'],
  ])('is refused: %j %j', ([spec, env, where]) => {
    expect(() => inputsOf(spec, { env })).toThrow(`${where} ends in a line break`);
  });

  test('does not count in a value that the proxy does not use', () => {
    const spec = { envFromExistingSecret, clientSecret: from('c', 'k') };
    expect(() => inputsOf(spec, { env, c: { k: 'good' } })).not.toThrow();
  });
});

describe('the cookie secret', () => {
  const env = (variables) => [{ envFromExistingSecret }, { env: variables }];

  test.for([
    ['nowhere', [{}], true],
    ['empty', env({ OAUTH2_PROXY_COOKIE_SECRET: '' }), true],
    ['in a table that the proxy does not read', [{ config: `[a]\ncookie_secret = "${GOOD}"` }], true],
    ['by reference', [{ cookieSecret: from('c', 'k'), config: 'cookie_secret = "short"' }, { c: { k: GOOD } }], false],
    ['by variable', env({ OAUTH2_PROXY_COOKIE_SECRET: GOOD }), false],
    ['by a variable that names a file', env({ OAUTH2_PROXY_COOKIE_SECRET_FILE: '/a' }), false],
    ['in the config', [{ config: `COOKIE_SECRET = "${GOOD}"` }], false],
    ['by a setting that names a file', [{ config: 'cookie_secret_file = "/a"' }], false],
  ])('given %s', ([, given, generated]) => {
    expect(inputsOf(...given).origins.generatedCookie !== undefined).toBe(generated);
  });

  test.for([
    [[{ config: 'cookie_secret = "short"' }], 'spec.config (cookie_secret) is 5 bytes long'],
    [[{ config: 'cookie_secret = 1234567890123456' }], 'put cookie_secret in quotes'],
    [env({ OAUTH2_PROXY_COOKIE_SECRET: Buffer.alloc(32, 0xff) }), 'is not text'],
    [[{ cookieSecret: from('c', 'k') }, { c: { k: '' } }], 'spec.cookieSecret (key k of secret/c) is 0 bytes long'],
  ])('is refused: %#', ([given, message]) => {
    expect(() => inputsOf(...given)).toThrow(message);
  });

  test('is owed a restart, which a pause can hold, when it enters or leaves the env Secret', () => {
    const generated = { 'login-cookie': { 'cookie-secret': GOOD } };
    const without = inputsOf({ envFromExistingSecret }, { env: {}, ...generated });
    const within = inputsOf(...env({ OAUTH2_PROXY_COOKIE_SECRET: GOOD }));
    for (const [before, after] of [
      [without, within],
      [within, without],
    ]) {
      const live = deployed(before);
      expect(plan(after, live).causes).toEqual([{ source: 'secret/env', keys: ['OAUTH2_PROXY_COOKIE_SECRET'] }]);
      expect(plan(after, deployed(after, live)).causes).toEqual([]);
    }
  });
});

test('a file whose immutable source was made again as a mutable one needs a restart for its next change', () => {
  const inputsAt = (hash, immutable) => {
    const inputs = inputsOf({ htpasswd: from('users', 'list') }, { users: { list: `sam:{SHA}${hash}` } });
    const contentOf = (source) => {
      const content = inputs.contentOf(source);
      return content && { ...content, state: { ...content.state, immutable } };
    };
    return { ...inputs, contentOf };
  };
  let live = deployed(inputsAt('a', true));
  const restarts = ['a', 'a', 'b', 'b', 'c'].map((hash) => {
    const { causes } = plan(inputsAt(hash, false), live);
    live = deployed(inputsAt(hash, false), live);
    return causes.length > 0;
  });
  expect(restarts).toEqual([false, false, true, false, false]);
});

describe('a proxy with every source', () => {
  const spec = {
    envFromExistingSecret,
    cookieSecret: from('cookie', 'value'),
    clientSecret: from('env', 'client'),
    htpasswd: from('users', 'htpasswd'),
    authenticatedEmails: { configMapKeyRef: { name: 'emails', key: 'list' } },
  };
  const inputsAt = (state, digestKey = key) =>
    inputsOf(
      { ...spec, config: `a = ${state.config}` },
      {
        env: { ID: `${state.env}`, client: `${state.client}`, OAUTH2_PROXY_COOKIE_SECRET: `${state.overridden}` },
        cookie: { value: `${state.cookie}`.repeat(16), other: `${state.unread}` },
        users: { htpasswd: `sam:{SHA}${state.htpasswd}` },
        emails: { list: '' },
      },
      digestKey,
    );
  const start = { config: 0, env: 0, cookie: 0, client: 0, htpasswd: 0, overridden: 0, unread: 0 };

  test('restarts exactly when the config, a variable or the cookie secret changes, and refreshes for files', () => {
    const step = fc.tuple(fc.constantFrom(...Object.keys(start), 'key'), fc.integer({ min: 0, max: 2 }));
    const filesAt = (inputs) =>
      consumptionOf(
        referencesOf(inputs.origins).filter(({ live }) => live),
        (source) => inputs.contentOf(source).state,
        name.namespace,
      );
    fc.assert(
      fc.property(fc.array(step, { maxLength: 20 }), (steps) => {
        let [state, digestKey, live] = [start, key, deployed(inputsAt(start))];
        let files = planRefresh(key, undefined, filesAt(inputsAt(start)), 0);
        for (const [what, value] of steps) {
          const changed = state[what] !== value;
          state = { ...state, [what]: value };
          if (what === 'key') digestKey = new DigestKey();
          const inputs = inputsAt(state, digestKey);
          const next = deployed(inputs, live, digestKey);
          const rolled = JSON.stringify(next.spec.template) !== JSON.stringify(live.spec.template);
          expect(rolled).toBe(changed && ['config', 'env', 'cookie'].includes(what));
          files = planRefresh(digestKey, { ...files, pending: undefined }, filesAt(inputs), 0);
          expect(files.pending !== undefined).toBe(changed && ['client', 'htpasswd'].includes(what));
          live = next;
        }
      }),
      { seed: 4 },
    );
  });

  test('gets the pod template that it has always had, or an upgrade would restart it', () => {
    const inputs = inputsAt(start);
    const revision = { ...plan(inputs, undefined), config: { kind: 'ConfigMap', ...name } };
    expect(deploymentOf(name, inputs, revision).spec.template).toMatchSnapshot();
  });

  test('tells the read-only commands what each change would cause', () => {
    const [dependent] = controller.dependents();
    const effects = (proxy) =>
      dependent.references(proxy).map((each) => `${each.source.name} ${dependent.effect(proxy, [each]).action}`);
    expect(effects({ metadata: name, spec })).toEqual([
      'env restart',
      'cookie restart',
      'env refresh',
      'emails refresh',
      'users refresh',
    ]);
    const status = { generatedCookieSecret: 'login-cookie' };
    expect(effects({ metadata: name, status })).toEqual(['login-cookie restart']);
    expect(effects({ metadata: name, spec: { size: 'many' } })).toEqual([]);
  });
});

describe('a list of e-mail addresses', () => {
  const authenticatedEmails = { configMapKeyRef: { name: 'emails', key: 'list' } };
  const given = (config, env = {}, list = 'ada@example.com') =>
    inputsOf({ config, authenticatedEmails, envFromExistingSecret }, { env, emails: { list } });

  test.for([
    ['email_domains = [ "*" ]', {}],
    ['Email_Domains = ["example.com", "*"]', {}],
    ['email_domains = "*"', {}],
    ['email_domains = ["example.com"]', { OAUTH2_PROXY_EMAIL_DOMAINS: 'example.com,*' }],
  ])('is refused beside %s %j', ([config, env]) => {
    expect(() => given(config, env)).toThrow(/email_domains.* has "\*"/i);
  });

  test('is refused beside "*" also where the config names the file', () => {
    expect(() => inputsOf({ config: 'email_domains = ["*"]\nauthenticated_emails_file = "/a"' })).toThrow('has "*"');
  });

  test('may have other domains beside it, and "*" may stand alone', () => {
    expect(() => given('email_domains = ["*.example.com"]')).not.toThrow();
    expect(() => given('email_domains = ["*"]', { OAUTH2_PROXY_EMAIL_DOMAINS: 'example.com' })).not.toThrow();
    expect(() => inputsOf({ config: 'email_domains = ["*"]' })).not.toThrow();
  });

  test('that is empty is reported, unless a domain lets people in', () => {
    expect(emptyList(given('', {}, '# staff\n \n')).message).toContain('key list of configmap/emails names nobody');
    expect([emptyList(given('')), emptyList(given('email_domains = ["a.com"]', {}, ''))]).toEqual([
      undefined,
      undefined,
    ]);
  });
});

describe('an extra volume', () => {
  const mounting = (volume, mount = {}) => ({
    extraVolumes: [{ name: 'extra', ...volume }],
    extraVolumeMounts: [{ name: 'extra', mountPath: '/etc/extra', ...mount }],
  });
  const ca = { configMap: { name: 'ca' } };

  test.for([
    ['a whole ConfigMap', mounting(ca), ['ca.crt', 'other']],
    ['listed keys', mounting({ secret: { secretName: 'ca', items: [{ key: 'ca.crt', path: 'a' }] } }), ['ca.crt']],
    ['a subPath', mounting({ projected: { sources: [ca] } }, { subPath: 'other' }), ['other']],
    ['no mount', { ...mounting(ca), extraVolumeMounts: [] }, []],
  ])('with %s restarts for the keys that the proxy can read', ([, spec, keys]) => {
    const data = { 'ca.crt': 'a', other: 'a' };
    const live = deployed(inputsOf(spec, { ca: data }));
    const restarts = (key) => plan(inputsOf(spec, { ca: { ...data, [key]: 'b' } }), live).causes.length > 0;
    expect(Object.keys(data).filter(restarts)).toEqual(keys);
  });

  test('may lack an optional source, and restarts when that comes', () => {
    const spec = mounting({ configMap: { name: 'ca', optional: true } });
    expect(plan(inputsOf(spec, { ca: { a: 'b' } }), deployed(inputsOf(spec))).causes).toHaveLength(1);
  });

  test.for([
    [mounting(ca), 'spec.extraVolumes: configmap/ca does not exist'],
    [mounting({ name: 'config' }, { name: 'config' }), 'knockon has a volume named config'],
    [mounting({}, { name: 'typo' }), 'has no volume named typo'],
    [mounting({}, { mountPath: '/etc//oauth2-proxy/' }), "overlaps knockon's own files"],
    [{ ...mounting({}), config: 'htpasswd_file = "/etc/extra/users"' }, 'use spec.htpasswd'],
    [{ podLabels: { 'app.kubernetes.io/instance': 'a' } }, 'knockon sets app.kubernetes.io/instance'],
    [{ podAnnotations: { 'knockon.dev/fingerprint': 'a' } }, "knockon.dev/fingerprint is knockon's"],
  ])('or other addition is refused: %#', ([spec, message]) => {
    expect(() => inputsOf(spec)).toThrow(message);
  });
});

test('adding, editing and removing an alpha config each give the pods another Secret', () => {
  let live = deployed(inputsOf({}));
  const moves = ['a: 1', 'a: 1', 'a: 2', undefined, ' '].map((alphaConfig) => {
    const before = live.spec.template.spec.volumes[0].secret.secretName;
    live = deployed(inputsOf({ alphaConfig }), live);
    return live.spec.template.spec.volumes[0].secret.secretName !== before;
  });
  expect(moves).toEqual([true, false, true, true, false]);
});

import { Stalled } from '../../engine/index.ts';
import type { ObjectName } from '../../kube/objects.ts';
import type { SourceContent } from '../../sources/content.ts';
import { sameSource, type SourceId, sourceName, splitList } from '../../sources/reference.ts';
import { renderAlphaConfig } from './alpha-config.ts';
import { type Config, parseConfig } from './config.ts';
import { COOKIE_SECRET_VARIABLE, cookieSecretFault } from './cookie-secret.ts';
import { credentialFault, hotFileFault, namesNobody } from './hot-files.ts';
import { ALPHA_CONFIG_KEY, CONFIG_KEY, type HotField } from './layout.ts';
import { checkPodExtras, isInExtraMount } from './pod-extras.ts';
import { type Origins, originsOf, referencesOf, type SourceKey } from './references.ts';
import type { ProxySpec } from './schema.ts';

export type ContentOf = (source: SourceId) => Pick<SourceContent, 'data' | 'state'> | undefined;

/** All that a user has given a proxy, known to be complete and well formed. */
export interface Inputs {
  spec: ProxySpec;
  config: Config;
  /** What goes in the revision's Secret. */
  configFiles: Record<string, string>;
  /** Tells one cookie secret of the user's from another. Absent if they give none. */
  givenCookie: Buffer | undefined;
  origins: Origins;
  contentOf: ContentOf;
}

/** Throws `Stalled` for anything that a person must fix. Its message never quotes a source's content. */
export function checkInputs(proxy: ObjectName, spec: ProxySpec, contentOf: ContentOf): Inputs {
  const config = parseConfig(spec.config);
  const configFiles = {
    [CONFIG_KEY]: config.text,
    ...(spec.alphaConfig?.trim() && {
      [ALPHA_CONFIG_KEY]: renderAlphaConfig(spec.alphaConfig, spec.clientSecret !== undefined),
    }),
  };
  checkPodExtras(proxy, spec);
  const given = originsOf(proxy, spec, false);
  checkPresent(given, contentOf);
  checkFiles(given, contentOf);
  checkClientCredentials(given, config, contentOf);
  checkListDecides(given, config, contentOf);
  checkUsersAreSeen(spec, given, config, contentOf);
  const cookie = givenCookieSecret(given, config, contentOf);
  if (cookie?.where) checkCookieSecret(cookie.where, cookie.value);
  return { spec, config, configFiles, givenCookie: cookie?.value, origins: originsOf(proxy, spec, !cookie), contentOf };
}

export function withContent(inputs: Inputs, source: SourceId, content: ReturnType<ContentOf>): Inputs {
  return { ...inputs, contentOf: (each) => (sameSource(each, source) ? content : inputs.contentOf(each)) };
}

export function checkCookieSecret(where: string, value: Buffer): void {
  const fault = cookieSecretFault(value);
  if (fault) throw new Stalled('InvalidValue', `the cookie secret in ${where} ${fault}`);
}

export function describeKey({ source, key }: SourceKey): string {
  return `key ${key} of ${sourceName(source, source.namespace)}`;
}

/** Undefined if the field is not set, or its source or key is missing. */
export function fileText({ files }: Origins, field: HotField, contentOf: ContentOf): string | undefined {
  const file = files.find((each) => each.field === field);
  return file && contentOf(file.source)?.data.get(file.key)?.toString();
}

/** An empty list is delivered like any other, since it may be meant. But it may be a slip, so it is never Ready. */
export function emptyList({ origins, config, contentOf }: Inputs): Stalled | undefined {
  const hasDomains = emailDomains(origins, config, contentOf).domains.length > 0;
  const empty = origins.files.find(
    ({ field }) =>
      (field === 'htpasswd' || (field === 'authenticatedEmails' && !hasDomains)) &&
      namesNobody(fileText(origins, field, contentOf) ?? ''),
  );
  if (!empty) return undefined;
  const how = empty.field === 'htpasswd' ? 'with a password' : 'through the provider';
  return new Stalled(
    'EmptyList',
    `spec.${empty.field}: ${describeKey(empty)} names nobody, so nobody can log in ${how}; add someone, or remove the field`,
  );
}

/** A setting as the proxy sees it: a variable that is not empty beats the config. */
function settingOf(
  name: string,
  { env }: Origins,
  { settings }: Config,
  contentOf: ContentOf,
): { where: string; value: unknown } {
  const key = `OAUTH2_PROXY_${name.toUpperCase()}`;
  const variable = env && contentOf(env)?.data.get(key)?.toString();
  return variable
    ? { where: `spec.envFromExistingSecret: ${describeKey({ source: env, key })}`, value: variable }
    : { where: `spec.config: ${name}`, value: settings.get(name) };
}

/** The proxy takes a list, or one text that it splits. */
function emailDomains(origins: Origins, config: Config, contentOf: ContentOf): { where: string; domains: string[] } {
  const { where, value } = settingOf('email_domains', origins, config, contentOf);
  const texts = [value].flat().filter((each) => typeof each === 'string');
  return { where, domains: texts.flatMap((text) => splitList(text)) };
}

function checkListDecides(origins: Origins, config: Config, contentOf: ContentOf): void {
  const { where, domains } = emailDomains(origins, config, contentOf);
  const hasList =
    origins.files.some(({ field }) => field === 'authenticatedEmails') ||
    Boolean(settingOf('authenticated_emails_file', origins, config, contentOf).value);
  if (!hasList || !domains.includes('*')) return;
  throw new Stalled(
    'InvalidConfig',
    `${where} has "*", which lets in everyone whom the provider knows, whatever the list of e-mail addresses says; remove it. Pods that already run with it go on doing so`,
  );
}

function checkUsersAreSeen(spec: ProxySpec, origins: Origins, config: Config, contentOf: ContentOf): void {
  const { where, value } = settingOf('htpasswd_file', origins, config, contentOf);
  if (spec.htpasswd || typeof value !== 'string' || !isInExtraMount(spec, value)) return;
  throw new Stalled(
    'InvalidConfig',
    `${where} names a file in spec.extraVolumes, and a user who is removed from that would stay logged in; use spec.htpasswd`,
  );
}

function checkPresent(origins: Origins, contentOf: ContentOf): void {
  const faults = referencesOf(origins).flatMap(({ source, optional, requiredKeys = [], route }) => {
    if (optional) return [];
    const name = sourceName(source, source.namespace);
    const data = contentOf(source)?.data;
    if (!data) return `${route}: ${name} does not exist; create it`;
    return requiredKeys.filter((key) => !data.has(key)).map((key) => `${route}: ${name} has no key ${key}; add it`);
  });
  if (faults.length > 0) throw new Stalled('MissingSource', faults.join('. '));
}

function checkFiles({ files }: Origins, contentOf: ContentOf): void {
  for (const file of files) {
    const fault = hotFileFault(file.field, contentOf(file.source)?.data.get(file.key)?.toString() ?? '');
    if (fault) throw new Stalled('InvalidValue', `spec.${file.field}: ${describeKey(file)} ${fault}`);
  }
}

/** Checks only the value that the proxy would use: a field of the spec beats a variable, which beats the config. */
function checkClientCredentials(origins: Origins, config: Config, contentOf: ContentOf): void {
  const isOverridden = origins.files.some(({ field }) => field === 'clientSecret');
  for (const name of isOverridden ? ['client_id'] : ['client_id', 'client_secret']) {
    const { where, value } = settingOf(name, origins, config, contentOf);
    const fault = typeof value === 'string' && credentialFault(value);
    if (fault) throw new Stalled('InvalidValue', `${where} ${fault}`);
  }
}

/** Follows the proxy's own order, in which an empty value is none. For a file, `value` is its path, and there is no `where`. */
function givenCookieSecret(
  origins: Origins,
  config: Config,
  contentOf: ContentOf,
): { where?: string; value: Buffer } | undefined {
  const { cookie, env } = origins;
  if (cookie) {
    return {
      where: `spec.cookieSecret (${describeKey(cookie)})`,
      value: contentOf(cookie.source)?.data.get(cookie.key) ?? Buffer.alloc(0),
    };
  }
  const variables = env && contentOf(env)?.data;
  const value = variables?.get(COOKIE_SECRET_VARIABLE);
  if (env && value?.length) {
    return {
      where: `spec.envFromExistingSecret (${describeKey({ source: env, key: COOKIE_SECRET_VARIABLE })})`,
      value,
    };
  }
  const setting = config.settings.get('cookie_secret') ?? '';
  if (typeof setting !== 'string') throw new Stalled('InvalidConfig', 'spec.config: put cookie_secret in quotes');
  if (setting) return { where: 'spec.config (cookie_secret)', value: Buffer.from(setting) };
  const path = settingOf('cookie_secret_file', origins, config, contentOf).value;
  return typeof path === 'string' && path ? { value: Buffer.from(path) } : undefined;
}

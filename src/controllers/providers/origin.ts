import { registryAt } from '../../bundles/download/registry.ts';
import { Stalled } from '../../engine/not-ready.ts';
import type { LabelSelector } from '../../kube/selectors.ts';
import type { ProviderSpec, ProviderType } from './schema.ts';
import { wellKnownLocation } from './well-known.ts';

export interface GithubOrigin {
  from: 'github';
  /** `owner/name`. */
  repository: string;
  /** Absent for `latest`. */
  tag: string | undefined;
  file: string;
}

export interface OciOrigin {
  from: 'oci';
  /** Scheme, host and port. */
  registry: string;
  repository: string;
  tag: string | undefined;
  digest: string | undefined;
}

export type RemoteOrigin = GithubOrigin | OciOrigin;

/** Where a provider's releases are. */
export type Origin = RemoteOrigin | { from: 'configmaps'; selector: LabelSelector };

const GITHUB_PATH = /^\/([\w.-]+\/[\w.-]+)\/releases\/(?:download\/)?([\w.+-]+)\/(?:download\/)?([\w.+-]+)$/;
const OCI_REFERENCE =
  /^(?:(https?|oci):\/\/)?([^/@\s?#\\]+)\/((?:[a-z0-9][\w.-]*\/)*[a-z0-9][\w.-]*)(?::(\w[\w.-]{0,127}))?(?:@(sha256:[0-9a-f]{64}))?$/i;

export function originOf(type: ProviderType, name: string, { fetchConfig = {} }: ProviderSpec): Origin {
  const { url, oci, selector } = fetchConfig;
  if ([url, oci, selector].filter(Boolean).length > 1) refuse('', 'set only one of url, oci and selector');
  if (selector) return { from: 'configmaps', selector };
  if (url) return githubOrigin(url);
  if (oci) return ociOrigin(oci);
  const [repository, file = `${type}-components.yaml`] =
    wellKnownLocation(type, name) ??
    refuse('', `${name} is not a well-known ${type} provider; set url, oci or selector`);
  return { from: 'github', repository, tag: undefined, file };
}

function githubOrigin(text: string): GithubOrigin {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (/^gitlab[.-]/.test(url?.host ?? '')) refuse('.url', 'GitLab is not supported; use oci or selector');
  const [, repository, tag, file] = GITHUB_PATH.exec(url?.pathname ?? '') ?? [];
  if (url?.origin !== 'https://github.com' || url.username || url.password || !repository || !file) {
    refuse('.url', 'write it as https://github.com/OWNER/REPOSITORY/releases/latest/FILE, or with a tag for latest');
  }
  return { from: 'github', repository, tag: tag === 'latest' ? undefined : tag, file };
}

function ociOrigin(text: string): OciOrigin {
  const [, scheme, host, repository, tag, digest] = OCI_REFERENCE.exec(text) ?? [];
  const address = `${scheme?.toLowerCase() === 'http' ? 'http' : 'https'}://${host}`;
  if (!repository || !URL.canParse(address)) {
    refuse('.oci', 'write it as HOST/REPOSITORY, with :TAG or @sha256:DIGEST if you like, and no credentials');
  }
  const registry = registryAt(address);
  return { from: 'oci', registry, repository, tag, digest: digest?.toLowerCase() };
}

function refuse(field: string, problem: string): never {
  throw new Stalled('FetchConfigValidationError', `spec.fetchConfig${field}: ${problem}`);
}

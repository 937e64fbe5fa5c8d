// Downloads a packaged chart from an OCI registry or a chart repository.
import { FAILSAFE_SCHEMA, load } from 'js-yaml';
import * as z from 'zod';
import { OciRepository, refusal, registryAt, verify } from '../../../bundles/download/registry.ts';
import { downloadFailure, follow, type Web } from '../../../bundles/download/web.ts';
import { parseJson, valueAt } from '../../../kube/json.ts';
import type { SourceData } from '../../../sources/content.ts';
import type { RemoteChart } from './chart.ts';

const CHART_LAYER = 'application/vnd.cncf.helm.chart.content.v1.tar+gzip';
const FIELDS = { credentials: 'pullSecret', location: 'repository, chart and version' };

export type Login = Record<'username' | 'password', string | undefined>;

const optionalText = z.string().optional();
const dockerConfigSchema = z.object({
  auths: z.record(z.string(), z.object({ username: optionalText, password: optionalText, auth: optionalText })),
});
const versionsSchema = z.array(z.object({ version: z.string(), urls: z.array(z.string()), digest: optionalText }));

/** Fails with `Waiting` or `Stalled`. */
export function downloadChart(web: Web, chart: RemoteChart, login: Login | undefined): Promise<Buffer> {
  return chart.isOci ? fromRegistry(web, chart, login) : fromRepository(web, chart, login);
}

/** What a pull Secret has for this repository's host. */
export function loginIn(secret: SourceData, repository: string): Login | undefined {
  // Trimmed, since `echo` and editors end a value with a line feed.
  const read = (key: string): string | undefined => secret.get(key)?.toString().trim();
  if (read('username')) return { username: read('username'), password: read('password') };
  const hostOf = (address: string): string | undefined =>
    /^(?:\w+:\/\/)?([^/]*)/.exec(address)?.[1]?.replace(/^(index|registry-1)\.docker\.io$/, 'docker.io');
  const { auths = {} } = dockerConfigSchema.safeParse(parseJson(read('.dockerconfigjson') ?? '')).data ?? {};
  const found = Object.entries(auths).find(([address]) => hostOf(address) === hostOf(repository))?.[1];
  if (!found) return undefined;
  const [, username, password] = /^([^:]*):(.*)$/s.exec(Buffer.from(found.auth ?? '', 'base64').toString()) ?? [];
  return { username: found.username ?? username, password: found.password ?? password };
}

async function fromRegistry(web: Web, wanted: RemoteChart, login: Login | undefined): Promise<Buffer> {
  const { repository: address, chart, version, digest } = wanted;
  const credentials = {
    username: undefined,
    password: undefined,
    ...login,
    accessToken: undefined,
    refreshToken: undefined,
  };
  const repository = new URL(address).pathname.slice(1) + chart;
  const artifacts = new OciRepository(web, { registry: registryAt(address), repository, credentials, fields: FIELDS });
  // A tag cannot hold the `+` of a version. The tag is what is asked for, so that an old digest cannot outvote a new version.
  const layers = await artifacts.layersOf(version.replace('+', '_'), digest);
  const layer = layers.find(({ mediaType }) => mediaType === CHART_LAYER);
  if (!layer) throw downloadFailure(`${repository}:${version} is not a Helm chart`);
  return artifacts.blob(layer, 'chart');
}

async function fromRepository(web: Web, wanted: RemoteChart, login: Login | undefined): Promise<Buffer> {
  const { chart, version, digest } = wanted;
  const repository = new URL(wanted.repository);
  const get = async (url: URL): Promise<Buffer> => {
    const isTrusted = login && url.origin === repository.origin;
    const basic = Buffer.from(`${login?.username}:${login?.password ?? ''}`).toString('base64');
    const reply = await web.request(url, { authorization: isTrusted ? `Basic ${basic}` : undefined });
    if (reply.status !== 200) throw refusal(url, reply.status, FIELDS);
    return reply.body;
  };
  const bare = (text: string): string => text.replace(/^v/, '');
  const listed = versionsIn(await get(new URL('index.yaml', repository)), chart);
  const entry = listed.find((each) => bare(each.version) === bare(version));
  if (!entry?.urls[0]) throw downloadFailure(`${repository.href}index.yaml does not list ${chart} ${version}`);
  const bytes = await get(follow(repository, entry.urls[0]));
  const promised = digest ?? (entry.digest && `sha256:${entry.digest.replace(/^sha256:/, '')}`);
  if (promised) verify(bytes, promised, 'chart');
  return bytes;
}

function versionsIn(index: Buffer, chart: string): z.infer<typeof versionsSchema> {
  try {
    const all = load(index.toString(), { schema: FAILSAFE_SCHEMA, json: true });
    return versionsSchema.parse(valueAt(all, ['entries', chart]) ?? []);
  } catch {
    throw downloadFailure('index.yaml is not the index of a chart repository');
  }
}

import * as z from 'zod';
import { parseJson } from '../../kube/json.ts';
import { downloadFailure, follow, type Web, type WebRequest } from './web.ts';

export type OciCredentials = Record<'username' | 'password' | 'accessToken' | 'refreshToken', string | undefined>;

const tokenSchema = z.object({ access_token: z.string().optional(), token: z.string().optional() });

/** Answers a registry's `WWW-Authenticate` with an `Authorization` header, or with nothing if we have none to give. */
export async function answerChallenge(
  web: Web,
  registry: URL,
  challenge: string,
  { username, password, accessToken, refreshToken }: OciCredentials,
): Promise<string | undefined> {
  const basic = username && `Basic ${Buffer.from(`${username}:${password ?? ''}`).toString('base64')}`;
  if (/^basic\b/i.test(challenge)) return basic;
  const { realm, ...asked } = parametersOf(challenge);
  if (!/^bearer\b/i.test(challenge) || !realm) return undefined;
  if (accessToken) return `Bearer ${accessToken}`;

  const url = follow(registry, realm);
  let request: WebRequest = { authorization: basic };
  if (refreshToken) {
    const grant = { grant_type: 'refresh_token', refresh_token: refreshToken, client_id: 'knockon' };
    request = { form: new URLSearchParams({ ...grant, ...asked }) };
  } else {
    for (const [name, value] of Object.entries(asked)) url.searchParams.set(name, value);
  }
  const { status, body } = await web.request(url, request);
  if (status >= 500) throw downloadFailure(`${url.origin} answers ${status} when asked for a token`);
  const granted = tokenSchema.safeParse(parseJson(body.toString())).data;
  const token = granted?.access_token || granted?.token;
  return status === 200 && token ? `Bearer ${token}` : undefined;
}

function parametersOf(challenge: string): Record<string, string> {
  const parameters = [...challenge.matchAll(/\b(realm|service|scope)\s*=\s*(?:"([^"]*)"|([^\s,"]+))/gi)];
  return Object.fromEntries(parameters.map(([, name = '', quoted, bare = '']) => [name.toLowerCase(), quoted ?? bare]));
}

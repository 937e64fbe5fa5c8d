import type { Secret } from 'kubernetes-types/core/v1.js';
import { secrets } from '../../engine/index.ts';
import { dataOf, stateOfData } from '../../sources/content.ts';
import { generateCookieSecret } from './cookie-secret.ts';
import { checkCookieSecret, describeKey, type Inputs, withContent } from './inputs.ts';
import { secretOf } from './manifests.ts';
import { generatedCookieOf } from './references.ts';
import type { ProxyContext } from './schema.ts';

/** Completes inputs that use the generated cookie secret. A value that is there is kept, whoever wrote it. */
export async function withGeneratedSecret(ctx: ProxyContext, inputs: Inputs): Promise<Inputs> {
  const cookie = inputs.origins.generatedCookie;
  if (!cookie) return inputs;
  const live = await ctx.getOwned(secrets, cookie.source);
  const value = (live && dataOf(cookie.source, live).get(cookie.key)) ?? generateCookieSecret();
  checkCookieSecret(describeKey(cookie), value);
  const data = dataOf(cookie.source, await store(ctx, value));
  return withContent(inputs, cookie.source, { data, state: stateOfData(ctx.digestKey, cookie.source, data) });
}

export async function replaceGeneratedSecret(ctx: ProxyContext): Promise<void> {
  await store(ctx, generateCookieSecret());
}

function store(ctx: ProxyContext, value: Buffer): Promise<Secret> {
  const { source, key } = generatedCookieOf(ctx.object.metadata);
  return ctx.apply(secrets, secretOf(ctx.object.metadata, source.name, { [key]: value }), { keepForeignFields: true });
}

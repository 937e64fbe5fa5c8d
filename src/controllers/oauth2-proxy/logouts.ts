// Ends the logins of users who were removed from the htpasswd file. `known-users.ts` decides when.
import type { Deployment } from 'kubernetes-types/apps/v1.js';
import { deployments, pods, secrets, Stalled, Waiting } from '../../engine/index.ts';
import { parseJson } from '../../kube/json.ts';
import type { Stored } from '../../kube/objects.ts';
import { dataOf } from '../../sources/content.ts';
import { replaceGeneratedSecret } from './generated-secret.ts';
import { type ContentOf, fileText, type Inputs } from './inputs.ts';
import { cookieDigest, type KnownUsers, knownUsersSchema, nextKnownUsers } from './known-users.ts';
import { INSTANCE_LABEL } from './layout.ts';
import { loggedOutTemplate, logoutsOf, secretOf } from './manifests.ts';
import { generatedCookieOf, knownUsersOf, originsOf } from './references.ts';
import type { ProxyContext } from './schema.ts';
import type { NotReady } from './status.ts';

export const REMOVAL = 'a user who was removed from spec.htpasswd';
const STATE_KEY = 'logouts.json';

/** Takes in the present htpasswd file. `inputs` is absent while the spec is broken, which must not keep anyone in. */
export async function trackUsers(
  ctx: ProxyContext,
  contentOf: ContentOf,
  inputs: Inputs | undefined,
  live: Deployment | undefined,
): Promise<KnownUsers | undefined> {
  const proxy = ctx.object.metadata;
  const spec = ctx.spec();
  const { source, key } = knownUsersOf(proxy);
  const deployedLogouts = logoutsOf(live?.spec?.template);
  const stored = ctx.listOwned(secrets).find(({ metadata }) => metadata.name === source.name);
  if (!spec.htpasswd && !stored && deployedLogouts === 0) return undefined;

  const data = dataOf(source, stored ?? (await ctx.getOwned(secrets, source)) ?? {});
  const state = knownUsersSchema.safeParse(parseJson(data.get(STATE_KEY)?.toString() ?? '')).data;
  const { known, logsOut } = nextKnownUsers(state && { ...state, htpasswd: data.get(key)?.toString() ?? '' }, {
    htpasswd: spec.htpasswd ? fileText(originsOf(proxy, spec, false), 'htpasswd', contentOf) : '',
    cookie: inputs && cookieDigest(inputs.givenCookie),
    deployedLogouts,
  });
  // The new secret comes first: once the user is forgotten, nothing says that one is due.
  if (logsOut) await replaceGeneratedSecret(ctx);
  const { htpasswd, ...next } = known;
  await ctx.apply(secrets, secretOf(proxy, source.name, { [key]: htpasswd, [STATE_KEY]: JSON.stringify(next) }));
  // The next reconcile sees the new secret in the cache.
  if (logsOut) throw new Waiting('Reconciling', `A restart is due for ${REMOVAL}`, { requeueAfterMs: 0 });
  return known;
}

/** The generated cookie secret takes the place of one of the user's that is retired. */
export function withSafeCookie(ctx: ProxyContext, inputs: Inputs, known: KnownUsers | undefined): Inputs {
  if (!known?.retired.includes(cookieDigest(inputs.givenCookie))) return inputs;
  return { ...inputs, origins: { ...inputs.origins, generatedCookie: generatedCookieOf(ctx.object.metadata) } };
}

/** For a proxy whose spec cannot be deployed: rolls its pods as they are, but for the cookie secret and the users. */
export async function logOutInPlace(ctx: ProxyContext, live: Stored<Deployment>, logouts: number): Promise<void> {
  const { metadata, spec } = live;
  if (!spec || logoutsOf(spec.template) === logouts) return;
  ctx.checkNotPaused({ owed: `A restart is due for ${REMOVAL}` });
  await ctx.patch(deployments, metadata, {
    metadata: { resourceVersion: metadata.resourceVersion },
    spec: { template: loggedOutTemplate(metadata, spec.template, logouts) },
  });
  ctx.delivered('restart', 'ConfigUpdated', `Rolling the pods for ${REMOVAL}, which logs everyone out`);
}

/** Adds to a failure that it keeps a removed user logged in, if it does. */
export function withOldLogins(ctx: ProxyContext, why: NotReady, logouts: number): NotReady {
  if (!(why instanceof Stalled) || logouts === 0) return why;
  const { namespace, name } = ctx.object.metadata;
  const old = ctx.list(pods, {
    namespace,
    selector: { matchLabels: { [INSTANCE_LABEL]: name } },
    where: (pod) => !pod.metadata.deletionTimestamp && logoutsOf(pod) < logouts,
  });
  if (old.length === 0) return why;
  const message = `${why.message}. Until the old pods are replaced, ${REMOVAL} can still get in`;
  return new Stalled(why.reason, message, { requeueAfterMs: why.requeueAfterMs });
}

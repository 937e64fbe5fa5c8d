import type { Deployment } from 'kubernetes-types/apps/v1.js';
import { parseRecord } from '../../delivery/record.ts';
import { deployments, Stalled } from '../../engine/index.ts';
import type { Stored } from '../../kube/objects.ts';
import { readConsumption } from '../../sources/consumption.ts';
import { fetchReferenced } from '../../sources/sources.ts';
import type { DependentKind, ObservedObject } from '../controller.ts';
import { access } from './access.ts';
import { isRolledOut } from './health.ts';
import { checkInputs, withContent } from './inputs.ts';
import { planRefresh, planRestart, recordOf } from './plan.ts';
import { generatedCookieOf, originsOf, referencesOf } from './references.ts';
import { fileReferences } from './refresh.ts';
import { oauth2Proxies, type OAuth2Proxy } from './schema.ts';
import { proxyStatus } from './status.ts';

export const proxies: DependentKind<OAuth2Proxy> = {
  watch: oauth2Proxies.watch,
  references(proxy) {
    const { spec } = oauth2Proxies.parseSpec(proxy);
    const generated = proxy.status?.generatedCookieSecret !== undefined;
    return spec ? referencesOf(originsOf(proxy.metadata, spec, generated)) : [];
  },
  effect(_proxy, changed) {
    if (!changed.every(({ live }) => live)) return { action: 'restart', why: 'the proxy reads it only when it starts' };
    const unless = changed.some(({ route }) => route === 'spec.htpasswd')
      ? ', but removing a user rolls the pods and logs everyone out'
      : '';
    return { action: 'refresh', why: `the proxy reads these files again by itself${unless}` };
  },
  dependentStatus: (proxy) => proxyStatus.dependentStatus(proxy),
  // It needs every source that it refers to.
  countsOnDeleted: (_proxy, absent) => absent.length > 0,
  async isBehind(observedObject) {
    const live = observedObject.view.get(access.owned(deployments), observedObject.object.metadata);
    if (!live || recordOf(live)?.key !== observedObject.sources.key.id) return undefined;
    return !isRolledOut(live) || (await owesRestart(observedObject, live)) || owesRefresh(observedObject, live);
  },
};

async function owesRestart({ object, view, sources }: ObservedObject<OAuth2Proxy>, live: Deployment): Promise<boolean> {
  try {
    const { spec } = oauth2Proxies.parseSpec(object);
    if (!spec) return true;
    const given = checkInputs(
      object.metadata,
      spec,
      await fetchReferenced(sources, view, proxies.references(object, view)),
    );
    const { source } = generatedCookieOf(object.metadata);
    const isGenerated =
      given.origins.generatedCookie !== undefined || object.status?.generatedCookieSecret !== undefined;
    const origins = originsOf(object.metadata, spec, isGenerated);
    const inputs = isGenerated
      ? withContent({ ...given, origins }, source, await sources.content(view, source))
      : given;
    return planRestart(sources.key, object.metadata, inputs, { deployment: live }).causes.length > 0;
  } catch (error) {
    if (error instanceof Stalled) return true;
    throw error;
  }
}

async function owesRefresh(
  { object, view, sources }: ObservedObject<OAuth2Proxy>,
  live: Stored<Deployment>,
): Promise<boolean> {
  const files = await readConsumption(sources, view, fileReferences(live), live.metadata.namespace);
  return planRefresh(sources.key, parseRecord(object.status?.filesRecord), files, 0).pending !== undefined;
}

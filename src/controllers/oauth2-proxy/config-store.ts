// Each revision's config is an immutable Secret of its own. It may hold secrets, and an old pod that is replaced must
// start on the config that it had.
import type { Deployment } from 'kubernetes-types/apps/v1.js';
import { configMaps, pods, secrets } from '../../engine/index.ts';
import { dataOf } from '../../sources/content.ts';
import { sameSource, type SourceId } from '../../sources/reference.ts';
import type { Inputs } from './inputs.ts';
import { CONFIG_KEY, INSTANCE_LABEL } from './layout.ts';
import { configMapOf, secretOf } from './manifests.ts';
import { configText, mountedConfig } from './plan.ts';
import type { ProxyContext } from './schema.ts';

interface StoredConfig {
  source: SourceId;
  uid: string;
  text: string;
}

function storedConfigs(ctx: ProxyContext): StoredConfig[] {
  const objects = [
    ...ctx.listOwned(configMaps).map((object) => ['ConfigMap', object] as const),
    ...ctx.listOwned(secrets).map((object) => ['Secret', object] as const),
  ];
  return objects.flatMap(([kind, object]) => {
    const { namespace = '', name, uid } = object.metadata;
    const files = Object.fromEntries([...dataOf({ kind }, object)].map(([key, value]) => [key, value.toString()]));
    const isConfig = kind === 'ConfigMap' || name.startsWith(`${ctx.object.metadata.name}-config-`);
    return isConfig && CONFIG_KEY in files ? { source: { kind, namespace, name }, uid, text: configText(files) } : [];
  });
}

export function runningConfig(ctx: ProxyContext, live: Deployment | undefined): string | undefined {
  const mounted = mountedConfig(live?.spec?.template.spec, ctx.object.metadata.namespace);
  return mounted && storedConfigs(ctx).find(({ source }) => sameSource(source, mounted))?.text;
}

export async function storeConfig(
  ctx: ProxyContext,
  { kind, name }: SourceId,
  { config, configFiles }: Inputs,
): Promise<void> {
  const proxy = ctx.object.metadata;
  if (kind === 'Secret') {
    await ctx.apply(secrets, { ...secretOf(proxy, name, configFiles), immutable: true });
    return;
  }
  await ctx.apply(configMaps, configMapOf(proxy, config.text));
  const exposed = [...config.settings.keys()].filter((setting) => /^\w+_(secret|password|key)$/.test(setting));
  if (exposed.length === 0) return;
  const fix = 'any edit to spec.config, even a comment, rolls the pods and moves it to a Secret';
  ctx.event('Warning', 'SecretInConfigMap', `configmap/${name} shows ${exposed.join(', ')} to the view role; ${fix}`);
}

/** Call it only when the rollout is over, since until then an old ReplicaSet may make another pod. */
export async function deleteUnusedConfigs(ctx: ProxyContext, current: SourceId): Promise<void> {
  const { namespace, name } = ctx.object.metadata;
  for (const { source, uid } of storedConfigs(ctx)) {
    if (sameSource(source, current)) continue;
    const readers = ctx.list(pods, {
      namespace,
      selector: { matchLabels: { [INSTANCE_LABEL]: name } },
      where: ({ spec, status }) => status?.phase !== 'Failed' && mountedConfig(spec)?.name === source.name,
    });
    if (readers.length === 0) await ctx.delete(source.kind === 'Secret' ? secrets : configMaps, { ...source, uid });
  }
}

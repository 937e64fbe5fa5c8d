// What Helm has printed, as the objects to install.
import { setImmediate as letOthersRun } from 'node:timers/promises';
import { hookOf } from '../../../bundles/helm-hooks.ts';
import { describeEntry, entryOf, groupKindOf } from '../../../bundles/inventory.ts';
import { RenderError } from '../../../bundles/render.ts';
import { canonicalJson, isJsonObject, valueAt } from '../../../kube/json.ts';
import { ManifestError, manifestsIn, parseDocuments } from '../../../kube/manifests.ts';
import type { Manifest } from '../../../kube/objects.ts';
import { listSome } from '../../../kube/wording.ts';
import type { RenderedChart } from '../content.ts';

/** `render` runs Helm. Throws a `RenderError` for a chart that cannot work without a Helm release. */
export async function installable(
  render: () => Promise<string>,
  skipHooks: boolean,
): Promise<Pick<RenderedChart, 'objects' | 'hooks'>> {
  const all = await parse(await render());
  const needed = all.filter((object) => hookOf(object) === 'install');
  if (needed.length > 0 && !skipHooks)
    throw new RenderError(
      `it has install or upgrade hooks, which knockon does not run: ${listSome(needed.map(describe))}; turn them off in the values, or set skipHooks: true`,
    );
  const objects = all.filter((object) => !hookOf(object));
  const secrets = objects.filter((object) => groupKindOf(object) === 'Secret');
  const again = new Set(secrets.length > 0 ? (await parse(await render())).map(canonicalJson) : []);
  const random = secrets.filter((secret) => !again.has(canonicalJson(secret)));
  if (random.length > 0)
    throw new RenderError(
      `it generates ${listSome(random.map(describe))} anew each time, so every edit would change a password or key; supply those in the values, or name an existing Secret there`,
    );
  return { objects, hooks: all.filter((object) => hookOf(object) === 'other').map(describe) };
}

async function parse(yaml: string): Promise<Manifest[]> {
  const objects: Manifest[] = [];
  try {
    for (const document of parseDocuments(yaml)) {
      const metadata = valueAt(document.value, ['metadata']);
      // A hook may have only a generateName. It is never applied, but it must be named.
      if (isJsonObject(metadata) && valueAt(metadata, ['annotations', 'helm.sh/hook']))
        metadata.name ??= metadata.generateName;
      objects.push(...manifestsIn([document]).map(({ manifest }) => manifest));
      await letOthersRun();
    }
    return objects;
  } catch (error) {
    throw error instanceof ManifestError ? new RenderError(`in what Helm renders, ${error.message}`) : error;
  }
}

function describe(object: Manifest): string {
  return describeEntry(entryOf(object));
}

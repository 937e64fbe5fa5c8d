import type { Input } from '../../bundles/emptiness.ts';
import { renderInSteps } from '../../bundles/render.ts';
import type { Manifest } from '../../kube/objects.ts';
import { countKinds, type KindCounts } from './completeness.ts';
import type { Inputs } from './inputs.ts';
import { ADDITIONAL_MANIFESTS } from './references.ts';

export interface Parsed {
  objects: Manifest[];
  release: Input & { kinds: KindCounts };
  additional: Input & { kinds: KindCounts };
}

/** Parses a release's components and the additional manifests as one text, so that an error names every missing variable. */
export async function parseComponents(components: string, { additionalManifests, variables }: Inputs): Promise<Parsed> {
  const objects = await renderInSteps([components, additionalManifests].filter(Boolean).join('\n---\n'), variables);
  const added = countKinds(await renderInSteps(additionalManifests, variables));
  const shipped = countKinds(objects, added);
  return {
    objects,
    release: { name: "the release's components", isEmpty: Object.keys(shipped).length === 0, kinds: shipped },
    additional: { name: ADDITIONAL_MANIFESTS, isEmpty: Object.keys(added).length === 0, kinds: added },
  };
}

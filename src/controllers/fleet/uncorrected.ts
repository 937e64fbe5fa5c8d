// An installation without `status.asWritten` got its content by clusterctl's rules, which mangle scripts and apply every
// Helm hook. Upgrading knockon must apply nothing, so such content is rendered by those rules until its next change.
import { hookOf } from '../../bundles/helm-hooks.ts';
import { describeEntry, entryOf } from '../../bundles/inventory.ts';
import { type Plan, planOf } from '../../bundles/plan.ts';
import { RenderError, renderInSteps } from '../../bundles/render.ts';
import { substitute } from '../../bundles/substitute.ts';
import { canonicalJson } from '../../kube/json.ts';
import { listSome } from '../../kube/wording.ts';
import type { Release, Rendering, TextRules } from './release.ts';

const AS_CLUSTERCTL: TextRules = { manifests: renderInSteps, text: substitute, isLeftOut: () => false };

export interface Uncorrected {
  rendering: Rendering;
  /** For people: what the next change will correct. */
  message: string;
}

/** Undefined if both ways of reading the text agree, or if clusterctl's cannot have given what is installed. */
export async function uncorrected(
  release: Release,
  variables: Record<string, string> | undefined,
): Promise<Uncorrected | undefined> {
  const rendering = await release.renderBy(AS_CLUSTERCTL, variables).catch(asValue);
  if (rendering instanceof RenderError) return undefined;
  const corrected = await release.renderFor(variables).catch(asValue);
  if (corrected instanceof RenderError)
    return { rendering, message: `an earlier knockon read its text by other rules; fix this: ${corrected.message}` };
  const same = new Set(corrected.objects.map(canonicalJson));
  const differing = rendering.objects.filter((object) => !same.has(canonicalJson(object)));
  if (differing.length === 0) return undefined;
  const named = listSome(differing.map((object) => describeEntry(entryOf(object))));
  return {
    rendering,
    message: `an earlier knockon did not install ${named} as written; the next change corrects that`,
  };
}

/** A delete hook that has gone must not be "repaired", since it would run again. */
export function withoutMissingHooks({ bundle, steps, obsolete }: Plan): Plan {
  const others = steps.filter(({ manifest, live }) => live || hookOf(manifest) !== 'other');
  return planOf(bundle, others, obsolete);
}

function asValue(error: unknown): RenderError {
  if (error instanceof RenderError) return error;
  throw error;
}

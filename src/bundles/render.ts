import { ManifestError, parseManifests } from '../kube/manifests.ts';
import type { Manifest } from '../kube/objects.ts';
import { RenderError } from './substitute-syntax.ts';
import { substitute } from './substitute.ts';

export { RenderError };

/**
 * Substitutes, then parses. Fails only with a `RenderError`.
 * A megabyte of YAML blocks the process for most of a second, so keep the result.
 */
export function render(text: string, variables: ReadonlyMap<string, string>): Manifest[] {
  const substituted = substitute(text, variables);
  try {
    return parseManifests(substituted);
  } catch (error) {
    if (!(error instanceof ManifestError)) throw error;
    throw new RenderError(substituted === text ? error.message : `with its variables replaced, ${error.message}`);
  }
}

import { setImmediate as letOthersRun } from 'node:timers/promises';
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
  return parse(substituted, 0, substituted !== text);
}

/** As `render`, but one document at a time, so that the Lease is renewed however long the text is. */
export async function renderInSteps(text: string, variables: ReadonlyMap<string, string>): Promise<Manifest[]> {
  const substituted = substitute(text, variables);
  return parseInSteps(substituted, substituted !== text);
}

/** Parses one document at a time. `substituted` says that an error's line is not one of the text as it was written. */
export async function parseInSteps(text: string, substituted = false): Promise<Manifest[]> {
  const hasDirectives = /(?:^|\n)%/.test(text);
  const objects: Manifest[][] = [];
  let linesBefore = 0;
  for (const document of hasDirectives ? [text] : text.split(/(?<=\n)(?=---[ \t\r\n])/)) {
    objects.push(parse(document, linesBefore, substituted));
    linesBefore += document.split('\n').length - 1;
    await letOthersRun();
  }
  return objects.flat();
}

function parse(text: string, linesBefore: number, substituted: boolean): Manifest[] {
  try {
    return parseManifests(text);
  } catch (error) {
    if (!(error instanceof ManifestError)) throw error;
    const message = error.message.replace(/\d+/, String(linesBefore + error.line));
    throw new RenderError(substituted ? `with its variables replaced, ${message}` : message);
  }
}

import { isSeq, LineCounter, parseAllDocuments, stringify, type Tags } from 'yaml';
import { ExplainedError } from './errors.ts';
import { isJsonObject } from './json.ts';
import type { Manifest } from './objects.ts';

/** A fault in manifest text. Its message never quotes that text, which may hold secrets. */
export class ManifestError extends ExplainedError {
  readonly line: number;

  constructor(line: number, problem: string) {
    super(`line ${line}: ${problem}`);
    this.line = line;
  }
}

/** Kubernetes reads YAML 1.1, but leaves dates and `1:30` as text. */
function kubernetesTags(tags: Tags): Tags {
  return tags.filter(
    (tag) => typeof tag === 'string' || !(tag.tag.endsWith(':timestamp') || ('format' in tag && tag.format === 'TIME')),
  );
}

/** Reads YAML or JSON as kubectl does: several documents, empty ones, and `List`s. */
export function parseManifests(text: string): Manifest[] {
  const lineCounter = new LineCounter();
  const lineAt = (offset: number): number => lineCounter.linePos(offset).line;
  const options = {
    version: '1.1',
    customTags: kubernetesTags,
    uniqueKeys: false,
    prettyErrors: false,
    logLevel: 'error',
    lineCounter,
  } as const;
  return parseAllDocuments(text, options).flatMap((document) => {
    const [error] = document.errors;
    if (error)
      throw new ManifestError(
        lineAt(error.pos[0]),
        `not valid YAML (${error.code.toLowerCase().replaceAll('_', ' ')})`,
      );
    const line = lineAt(document.contents?.range[0] ?? 0);
    if (isSeq(document.contents)) throw new ManifestError(line, 'a list where an object should be');
    let value: unknown;
    try {
      value = document.toJS({ maxAliasCount: 10_000 });
    } catch {
      throw new ManifestError(line, 'an alias has no anchor, or aliases expand more than 10,000 times');
    }
    return manifestsIn(value, line);
  });
}

function manifestsIn(value: unknown, line: number): Manifest[] {
  if (value === null || value === undefined) return [];
  if (!isJsonObject(value) || typeof value.apiVersion !== 'string' || typeof value.kind !== 'string') {
    throw new ManifestError(line, 'not a Kubernetes object: it needs apiVersion and kind');
  }
  if (value.kind.endsWith('List') && 'items' in value) {
    return Array.isArray(value.items) ? value.items.flatMap((item) => manifestsIn(item, line)) : [];
  }
  if (!isJsonObject(value.metadata) || typeof value.metadata.name !== 'string') {
    throw new ManifestError(line, 'the object needs a metadata.name that is text');
  }
  return [value as Manifest];
}

/** YAML that Kubernetes reads back unchanged. */
export function formatYaml(value: unknown): string {
  return stringify(value, { compat: 'yaml-1.1', aliasDuplicateObjects: false, lineWidth: 0 });
}

import { JSONParser } from '@streamparser/json';
import { loadAll, YAMLException } from 'js-yaml';
import { stringify } from 'yaml';
import { ExplainedError } from './errors.ts';
import { DEEPEST_NESTING, isJsonObject, type JsonObject } from './json.ts';
import type { Manifest } from './objects.ts';
import { MergeError, withLoneDashesHidden, withQuirksResolved } from './yaml-quirks.ts';
import { KUBERNETES_SCHEMA } from './yaml-schema.ts';

/** A fault in manifest text. Its message never quotes that text, which may hold secrets. */
export class ManifestError extends ExplainedError {
  readonly line: number;

  constructor(line: number, problem: string) {
    super(`line ${line}: ${problem}`);
    this.line = line;
  }
}

/** Far deeper than any CRD. It also stops an alias that contains itself. */
const TOO_DEEP = `it is nested more than ${DEEPEST_NESTING} deep`;
const MOST_ALIAS_EXPANSIONS = 10_000;

/** A `---` at the start of a line, with the directives above it. */
const DOCUMENT_START = /\n(?:%.*\n){0,9}---(?=[\s#]|$)/g;
const CONTENT_START = /^(?!%|(---)?[ \t]*(#|$))/m;
/** With `json`, the later of two equal keys wins, as it does for kubectl. */
const YAML_OPTIONS = { schema: KUBERNETES_SCHEMA, json: true, maxDepth: DEEPEST_NESTING + 2 };

export interface Located {
  manifest: Manifest;
  /** Where its document begins. */
  line: number;
}

/** Reads YAML or JSON as kubectl does: several documents, empty ones, and `List`s. */
export function parseManifests(text: string): Manifest[] {
  return manifestsIn(parseDocuments(text)).map(({ manifest }) => manifest);
}

export interface Parsed {
  value: unknown;
  line: number;
}

/** The values of YAML documents by their text, so that one which comes again is parsed once. They must not be edited. */
export type DocumentCache = Map<string, unknown[]>;

/** The documents of YAML or JSON text, whatever they hold. */
export function parseDocuments(text: string, cache?: DocumentCache): Iterable<Parsed> {
  const documents = jsonDocuments(text);
  for (const { value, line } of documents ?? []) checkSize(value, line, false);
  return documents ?? yamlDocuments(text, cache);
}

/** The one document of a text, such as a kubeconfig or a patch. Undefined if it has none. */
export function parseDocument(text: string): unknown {
  const [first, second] = [...parseDocuments(text)].filter(({ value }) => value !== null && value !== undefined);
  if (second) throw new ManifestError(second.line, 'a second document where one is expected');
  return first?.value;
}

/** With `skipGenerated`, an object that has only a `generateName` is left out, not refused. */
export function manifestsIn(documents: Iterable<Parsed>, { skipGenerated = false } = {}): Located[] {
  const located: Located[] = [];
  const add = (value: unknown, line: number): void => {
    if (value === null || value === undefined) return;
    if (!isJsonObject(value) || typeof value.apiVersion !== 'string' || typeof value.kind !== 'string') {
      throw new ManifestError(
        line,
        Array.isArray(value)
          ? 'a list where an object should be'
          : 'not a Kubernetes object: it needs apiVersion and kind',
      );
    }
    const metadata = isJsonObject(value.metadata) ? value.metadata : {};
    if (value.kind.endsWith('List') && 'items' in value) {
      // The items of a typed list, as the server sends it, do not repeat their kind.
      const type = { apiVersion: value.apiVersion, kind: value.kind.slice(0, -'List'.length) || undefined };
      for (const item of Array.isArray(value.items) ? value.items : [])
        add(isJsonObject(item) ? { ...type, ...item } : item, line);
    } else if (typeof metadata.name === 'string') located.push({ manifest: value as Manifest, line });
    else if (!skipGenerated || !metadata.generateName)
      throw new ManifestError(line, 'the object needs a metadata.name that is text');
  };
  for (const { value, line } of documents) add(value, line);
  return located;
}

/** One JSON object, or several in a row. Undefined if the text is anything else, which may still be YAML. */
function jsonDocuments(text: string): Parsed[] | undefined {
  if (!/^\s*\{/.test(text)) return undefined;
  const documents: Parsed[] = [];
  const parser = new JSONParser({ paths: ['$'], separator: '' });
  let [line, startLine] = [0, 0];
  parser.onToken = () => (startLine ||= line);
  parser.onValue = ({ value }) => {
    documents.push({ value, line: startLine });
    startLine = 0;
  };
  try {
    for (const lineOfText of text.split('\n')) {
      line++;
      parser.write(`${lineOfText}\n`);
    }
    parser.end();
    return documents;
  } catch {
    return undefined;
  }
}

/** Like kubectl, this cuts the text at each `---` and parses the parts one by one. */
function* yamlDocuments(text: string, cache: DocumentCache | undefined): Generator<Parsed> {
  const starts = [0, ...Array.from(`\n${text}`.matchAll(DOCUMENT_START), ({ index }) => index)];
  let firstLine = 1;
  for (const [index, start] of starts.entries()) {
    const part = text.slice(start, starts[index + 1]);
    const line = firstLine + linesIn(part, part.search(CONTENT_START));
    const values = cache?.get(part) ?? parseYaml(part, firstLine, line);
    cache?.set(part, values);
    for (const value of values) yield { value, line };
    firstLine += linesIn(part, part.length);
  }
}

function linesIn(text: string, end: number): number {
  let count = 0;
  for (let at = text.indexOf('\n'); at >= 0 && at < end; at = text.indexOf('\n', at + 1)) count++;
  return count;
}

function parseYaml(text: string, firstLine: number, contentLine: number): unknown[] {
  try {
    const prepared = withLoneDashesHidden(text);
    // kubectl takes a comment right after the dashes.
    const values = loadAll(prepared.replace(/^---#/m, '--- #'), null, YAML_OPTIONS);
    for (const value of values) checkSize(value, contentLine, text.includes('*'));
    return prepared !== text || text.includes('<<') ? values.map(withQuirksResolved) : values;
  } catch (error) {
    if (error instanceof MergeError) throw new ManifestError(contentLine, 'not valid YAML (<< takes only maps)');
    if (!(error instanceof YAMLException)) throw error;
    const line = error.mark.line;
    throw new ManifestError(firstLine + line, causeOf(error, text.split('\n').slice(0, line + 1)));
  }
}

/** `lines` end with the one at fault. What pasting from a web page or a chat leaves behind is named. */
function causeOf({ reason }: YAMLException, lines: readonly string[]): string {
  if (reason.includes('maxDepth')) return TOO_DEEP;
  if (lines.some((line) => line.startsWith('```'))) return 'not valid YAML (remove the Markdown fence)';
  if (lines.slice(-2).some((line) => line.includes('\u00a0')))
    return 'not valid YAML (replace the no-break space with a plain one)';
  // Where the parser quotes the text, it does so after a colon or a quotation mark, or as a tag.
  return `not valid YAML (${reason.replace(/\s*(["!]|: ).*/s, '')})`;
}

/** An alias shares its anchor's value, so a small text can stand for more than could ever be walked. */
function checkSize(document: unknown, line: number, mayHaveAliases: boolean): void {
  const firstSeen = new Map<object, { parent: object; key: string }>();
  let expansions = 0;
  const visit = (parent: object, depth: number): void => {
    for (const key of Object.keys(parent)) {
      const value = (parent as JsonObject)[key];
      if (typeof value !== 'object' || value === null || value instanceof Uint8Array) continue;
      if (depth === DEEPEST_NESTING) throw new ManifestError(line, TOO_DEEP);
      const first = firstSeen.get(value);
      if (mayHaveAliases && !first) firstSeen.set(value, { parent, key });
      if (first && (first.parent !== parent || first.key !== key) && ++expansions > MOST_ALIAS_EXPANSIONS)
        throw new ManifestError(line, 'aliases expand more than 10,000 times');
      visit(value, depth + 1);
    }
  };
  visit([document], 0);
}

/** YAML that Kubernetes reads back unchanged. */
export function formatYaml(value: unknown): string {
  return stringify(value, { compat: 'yaml-1.1', aliasDuplicateObjects: false, lineWidth: 0 });
}

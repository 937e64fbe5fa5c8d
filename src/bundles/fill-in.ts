// Variables in a fleet's manifests. Unlike clusterctl, this leaves alone the `$` of scripts and templates, and a value
// goes in after the YAML has been read, so it cannot change the structure around it.
import { randomBytes } from 'node:crypto';
import { isJsonObject } from '../kube/json.ts';
import type { Manifest } from '../kube/objects.ts';
import { parseInSteps } from './render.ts';
import { type Expression, parseExpressionAt, type Part, RenderError } from './substitute-syntax.ts';
import { checkLength, operate } from './substitute.ts';

type Variables = ReadonlyMap<string, string>;

const NAME = String.raw`[\p{L}\p{Nd}_]+`;
const START = new RegExp(String.raw`\$\$\{|\$\{(?:\s*|#)(${NAME})(\s*\}|:=)?`, 'gu');
const MENTION = new RegExp(String.raw`\$\$|\$\{(?:\s*|#)(${NAME})`, 'gu');

/** The names of all the variables that could affect the text. */
export function variablesIn(text: string): string[] {
  const namesIn = (parts: readonly Part[]): string[] =>
    parts.flatMap((part) => (typeof part === 'string' ? [] : [part.name, ...namesIn(part.operands)]));
  const mentioned = [...text.matchAll(MENTION)].flatMap(([, name]) => name ?? []);
  return [...mentioned, ...namesIn(scan(text, new Map()))];
}

/** For text that is not YAML. Fails only with a `RenderError`. */
export function fillInText(text: string, variables: Variables): string {
  return evaluate(text, variables, (value) => value);
}

/** Fails only with a `RenderError`. */
export function fillInManifests(text: string, variables: Variables): Promise<Manifest[]> {
  return fillInYaml(text, variables, parseInSteps);
}

/** For values that have been parsed already. Text that is one variable gets its type, as if it had no quotes. */
export function fillInValue(value: unknown, variables: Variables): unknown {
  return mapText(value, (text) => {
    const filled = fillInText(text, variables);
    const isOneVariable = scan(text, variables).filter((part) => part !== '').length === 1;
    return filled !== text && isOneVariable && readsBackTheSame(filled)
      ? (JSON.parse(filled) as number | boolean)
      : filled;
  });
}

export async function fillInYaml<T>(
  text: string,
  variables: Variables,
  parse: (yaml: string) => T | Promise<T>,
): Promise<T> {
  const prefix = `v${randomBytes(6).toString('hex')}x`;
  const values: string[] = [];
  const marked = evaluate(text, variables, (value) =>
    readsBackTheSame(value) ? value : `${prefix}${values.push(value) - 1}x`,
  );
  const objects = await parse(marked);
  if (values.length === 0) return objects;
  const placeholder = new RegExp(`${prefix}(\\d+)x`, 'g');
  let length = 0;
  const valueOf = (_: string, index: string): string => {
    const value = values[Number(index)] ?? '';
    checkLength((length += value.length));
    return value;
  };
  return mapText(objects, (each) => each.replace(placeholder, valueOf)) as T;
}

/** Every text in a value, keys too. */
export function textsIn(value: unknown): string[] {
  const texts: string[] = [];
  mapText(value, (text) => texts.push(text));
  return texts;
}

/** Changes every text in a value, keys too. */
function mapText(value: unknown, change: (text: string) => string | number | boolean): unknown {
  if (typeof value === 'string') return change(value);
  if (Array.isArray(value)) return value.map((item) => mapText(item, change));
  if (!isJsonObject(value) || value instanceof Uint8Array) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [change(key), mapText(item, change)]));
}

/** Such a value is left to YAML, so that `replicas: ${N}` is a number. `1.10`, `007` and `no` stay text. */
function readsBackTheSame(value: string): boolean {
  return /^(true|false)$/.test(value) || (/^-?[\d.]+$/.test(value) && String(Number(value)) === value);
}

/** `place` gives what stands in the result for a value. A default is the author's own text, and goes in as it is. */
function evaluate(text: string, variables: Variables, place: (value: string) => string): string {
  const missing = new Set<string>();
  let length = 0;
  const textOf = (part: Part, put: typeof place): string => {
    if (typeof part === 'string') return part;
    const { name, operator, operands, source } = part;
    const value = variables.get(name);
    if (value === undefined && !needsNoValue(part)) {
      if (operator === '') missing.add(name);
      return source;
    }
    if (operator === '=' && !value) return operands.map((each) => textOf(each, put)).join('');
    const plainOperands = operator === '=' ? [] : operands.map((each) => textOf(each, (inner) => inner));
    const result = operate(operator, value ?? '', plainOperands);
    checkLength((length += result.length));
    return put(result);
  };
  const pieces = scan(text, variables).map((part) => textOf(part, place));
  if (missing.size === 0) return pieces.join('');
  throw new RenderError(
    `no value for the variables ${[...missing].sort().join(', ')}; define them, write $\${ for a plain \${, or set substitute: false`,
  );
}

function needsNoValue({ name, source }: Expression): boolean {
  return source.startsWith(`\${${name}:=`);
}

/** Cuts the text into what is ours to replace, and what stays as written. */
function scan(text: string, variables: Variables): Part[] {
  const parts: Part[] = [];
  const start = new RegExp(START);
  let done = 0;
  for (let found = start.exec(text); found; found = start.exec(text)) {
    const [, name, ending] = found;
    // `${1}` and `${#name}` are a shell's or a regular expression's, unless there is such a variable.
    const isOurs = ending !== undefined && !/^\$\{(#|\s*\d)/.test(found[0]);
    if (name !== undefined && !isOurs && !variables.has(name)) continue;
    const part = name === undefined ? '${' : parseExpressionAt(text, found.index);
    parts.push(text.slice(done, found.index), part);
    done = start.lastIndex = found.index + (typeof part === 'string' ? found[0] : part.source).length;
  }
  return [...parts, text.slice(done)];
}

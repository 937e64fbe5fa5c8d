import { stripGlob } from './substitute-globs.ts';
import { type Expression, type Operator, parseTemplate, type Part, RenderError } from './substitute-syntax.ts';

type Variables = ReadonlyMap<string, string>;

/** In characters. The largest providers are about a tenth of this. */
const MAX_RENDERED_LENGTH = 64 * 1024 * 1024;

/** Replaces variables as clusterctl does: in one pass over the raw text, with values unescaped and not read again. */
export function substitute(text: string, variables: Variables): string {
  const parts = parseTemplate(text);
  const missing = requiredVariables(parts).filter((name) => !variables.has(name));
  if (missing.length > 0) throw new RenderError(`no value for the variables ${missing.sort().join(', ')}`);
  return evaluateAll(parts, variables).join('');
}

/** A variable is required if its first use at the top level has no operand. */
function requiredVariables(parts: readonly Part[]): string[] {
  const firstUses = new Map<string, Expression>();
  for (const part of parts) if (typeof part !== 'string' && !firstUses.has(part.name)) firstUses.set(part.name, part);
  return [...firstUses.values()].filter((use) => use.operands.length === 0).map((use) => use.name);
}

function evaluateAll(parts: readonly Part[], variables: Variables): string[] {
  let length = 0;
  return parts.map((part) => {
    const text =
      typeof part === 'string'
        ? part
        : operate(part.operator, variables.get(part.name) ?? '', evaluateAll(part.operands, variables));
    checkLength((length += text.length));
    return text;
  });
}

export function operate(operator: Operator, value: string, operands: readonly string[]): string {
  const [first = '', second] = operands;
  switch (operator) {
    case '':
      return value;
    case '=':
      return value || operands.join('');
    case 'length':
      return String(Buffer.byteLength(value));
    case ':':
      return substring(value, first, second);
    case '^':
      return value.replace(/^./su, (letter) => letter.toUpperCase());
    case '^^':
      return value.toUpperCase();
    case ',':
      return value.replace(/^./su, (letter) => letter.toLowerCase());
    case ',,':
      return value.toLowerCase();
    case '#':
    case '##':
      return stripGlob(value, first, 'start', operator === '#' ? 'shortest' : 'longest');
    case '%':
    case '%%':
      return stripGlob(value, first, 'end', operator === '%' ? 'shortest' : 'longest');
    case '/':
      return value.replace(first, () => second ?? '');
    case '//':
      checkLength(value.split(first).length * (second ?? '').length);
      return value.replaceAll(first, () => second ?? '');
    case '/#':
      return second !== undefined && value.startsWith(first) ? second + value.slice(first.length) : value;
    case '/%':
      return second !== undefined && value.endsWith(first)
        ? value.slice(0, value.length - first.length) + second
        : value;
  }
}

/** Counts in bytes. Bounds that are not numbers leave the value whole. */
function substring(value: string, offset: string, length: string | undefined): string {
  if (![offset, length ?? '0'].every((bound) => /^[-+]?\d+$/.test(bound))) return value;
  if (Number(length) < 0) throw new RenderError('the length in ${NAME:offset:length} must not be negative');
  const rest = Buffer.from(value).subarray(Number(offset));
  return rest.subarray(0, length === undefined ? undefined : Number(length)).toString();
}

export function checkLength(length: number): void {
  if (length > MAX_RENDERED_LENGTH) throw new RenderError('with its variables replaced, the text is over 64 MiB');
}

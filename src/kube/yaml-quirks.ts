// Two places where js-yaml reads a text otherwise than kubectl. In both, a private-use character stands in for the
// text while it is parsed, and `withQuirksResolved` then finishes the job.
import { isJsonObject } from './json.ts';

const DASH = '\u{10fffc}';
const MERGE = '\u{10fffd}';
const STAND_INS = new RegExp(`${DASH}|${MERGE}\\d*`, 'gu');

export class MergeError extends Error {}

/** js-yaml refuses a lone dash before a comma or a bracket, as in `[apply, -f, -]`. */
export function withLoneDashesHidden(text: string): string {
  return text.replace(/(?<=[\s[{,])-(?=[\]},])/g, DASH);
}

let merges = 0;

/** Each `<<` becomes a key of its own, so that its place among the other keys is known. */
export function newMergeKey(): string {
  return `${MERGE}${merges++}`;
}

/** Keys are set in the order of the text, so a merge overrides the keys above it. The value must hold no cycle. */
export function withQuirksResolved(value: unknown): unknown {
  if (typeof value === 'string') return restored(value);
  if (Array.isArray(value)) return value.map(withQuirksResolved);
  if (!isJsonObject(value) || value instanceof Uint8Array) return value;
  const entries = Object.entries(value).map(([key, below]) => [key, withQuirksResolved(below)] as const);
  const inOrder = entries.flatMap(([key, below]) => {
    if (!key.startsWith(MERGE)) return [[restored(key), below] as const];
    // Of a list, the first wins.
    const maps = [below].flat().reverse();
    if (!maps.every(isJsonObject)) throw new MergeError();
    return maps.flatMap((map) => Object.entries(map));
  });
  // JavaScript lists the keys that are numbers first, wherever they stood. A merge seldom stands last.
  return Object.fromEntries([...inOrder, ...entries.filter(([key]) => /^\d+$/.test(key))]);
}

function restored(text: string): string {
  return text.replace(STAND_INS, (found) => (found === DASH ? '-' : '<<'));
}

/** `*`, or a test of one character. */
type Step = '*' | ((character: string) => boolean);

const STEP = /\[(\^?)((?:\\.|[^\\\]])+)\]|\\?./gsu;
const RANGE = /\\?(.)(?:-\\?(.))?/gsu;

/** Removes the shortest or longest match of a glob from one end. As in clusterctl, an empty match does not count. */
export function stripGlob(value: string, glob: string, end: 'start' | 'end', which: 'shortest' | 'longest'): string {
  const characters = [...value];
  const steps = stepsOf(glob);
  const lengths =
    end === 'start' ? matchLengths(steps, characters) : matchLengths(steps.toReversed(), characters.toReversed());
  const length = lengths.at(which === 'shortest' ? 0 : -1) ?? 0;
  return (end === 'start' ? characters.slice(length) : characters.slice(0, characters.length - length)).join('');
}

function stepsOf(glob: string): Step[] {
  return [...glob.matchAll(STEP)].map(([text, negated, set]): Step => {
    if (text === '*') return '*';
    if (text === '?') return () => true;
    if (set === undefined) return (character) => character === text.replace(/^\\/, '');
    const ranges = [...set.matchAll(RANGE)];
    return (character) =>
      ranges.some(([, low = '', high = low]) => low <= character && character <= high) !== Boolean(negated);
  });
}

/** The lengths of all prefixes that match. It follows every way at once, so no glob makes it backtrack. */
function matchLengths(steps: readonly Step[], characters: readonly string[]): number[] {
  const skipStars = (positions: Set<number>): Set<number> => {
    for (const position of positions) if (steps[position] === '*') positions.add(position + 1);
    return positions;
  };
  const lengths: number[] = [];
  let positions = skipStars(new Set([0]));
  for (const [index, character] of characters.entries()) {
    const next = new Set<number>();
    for (const position of positions) {
      const step = steps[position];
      if (step === '*') next.add(position);
      else if (step?.(character)) next.add(position + 1);
    }
    positions = skipStars(next);
    if (positions.has(steps.length)) lengths.push(index + 1);
  }
  return lengths;
}

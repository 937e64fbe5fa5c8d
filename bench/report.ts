export function median(values: number[]): number {
  return values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];
}

/** A measure, its value, perhaps the most that it may be, and perhaps the release's value. */
export type Row = [measure: string, value: number, atMost?: number, release?: number];

export const show = (value?: number) =>
  value === undefined ? '' : Number(value.toFixed(value >= 100 ? 0 : value >= 10 ? 1 : 2));

/** Prints a Markdown table. A missed target makes the benchmark exit 1. A target that is NaN rests on an absent release. */
export function report(rows: Row[]): void {
  console.log('| Measure | Result | Release | Target |\n|---|---|---|---|');
  for (const [measure, value, atMost = NaN, release] of rows) {
    const missed = !Number.isNaN(atMost) && !(value <= atMost);
    if (missed) process.exitCode = 1;
    const target = Number.isNaN(atMost) ? '' : `at most ${show(atMost)}: ${missed ? 'MISSED' : 'met'}`;
    console.log(`| ${measure} | ${show(value)} | ${show(release)} | ${target} |`);
  }
}

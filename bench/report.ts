export function median(values: number[]): number {
  return values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];
}

/** A measure, its value, and perhaps the most that it may be. */
export type Row = [measure: string, value: number, atMost?: number];

/** Prints a Markdown table. A missed target makes the benchmark exit 1. */
export function report(rows: Row[]): void {
  console.log('| Measure | Result | Target |\n|---|---|---|');
  for (const [measure, value, atMost] of rows) {
    const missed = atMost !== undefined && !(value <= atMost);
    if (missed) process.exitCode = 1;
    const shown = Number(value.toFixed(value >= 100 ? 0 : value >= 10 ? 1 : 2));
    console.log(
      `| ${measure} | ${shown} | ${atMost === undefined ? '' : `at most ${atMost}: ${missed ? 'MISSED' : 'met'}`} |`,
    );
  }
}

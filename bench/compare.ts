import { resolve } from 'node:path';
import { knockon } from '../test/support/programs.ts';
import { median, type Row, show } from './report.ts';

export interface Options {
  /** The command of another operator. */
  operator?: string;
  /** The `dist/cli.js` of another build, to measure beside this one. */
  release?: string;
  runs: number;
  /** The names of the cases to run, with commas between them. */
  only?: string;
}

export type Figures = Record<string, number>;

/** This build, and then the release if there is one. */
export function buildsOf({ release }: Options): string[] {
  return release ? [knockon, resolve(release)] : [knockon];
}

export interface Comparison {
  ours: Figures;
  /** A share of the release's figure, as a target. It is NaN, and so no target, where there is no release. */
  shareOfRelease(share: number, name: string): number;
  row(name: string, label: string, atMost?: number): Row;
}

/**
 * The median of each figure, for this build and then the release. The builds take turns, so that a busy minute falls on
 * both alike.
 */
export async function compare(runs: number, measures: (() => Promise<Figures>)[]): Promise<Comparison> {
  const results = measures.map((): Figures[] => []);
  for (let run = 0; run < runs; run++)
    for (const [index, measure] of measures.entries()) {
      const figures = await measure();
      results[index].push(figures);
      const shown = Object.entries(figures).map(([name, figure]) => `${name} ${show(figure)}`);
      console.error(`Run ${run + 1} of ${runs}, ${index === 0 ? 'this build' : 'the other'}: ${shown.join(', ')}`);
    }
  const [ours, released] = results.map((all) =>
    Object.fromEntries(Object.keys(all[0]).map((name) => [name, median(all.map((figures) => figures[name]))])),
  );
  return {
    ours,
    shareOfRelease: (share, name) => share * (released?.[name] ?? NaN),
    row: (name, label, atMost) => [label, ours[name], atMost, released?.[name]],
  };
}

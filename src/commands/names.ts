// The names that commands take, as kubectl spells them.
import { workloadOfPod } from '../inspect/pod-owner.ts';
import type { Connection } from '../inspect/survey.ts';
import { splitList } from '../sources/reference.ts';
import { printNotes } from './output.ts';

/** `deploy web api` is `deploy/web deploy/api`, and `deploy,sts` by itself is all of those kinds. */
export function namesOrKinds(words: readonly string[]): { names: string[]; kinds: string[] } {
  const [first = '', ...rest] = words;
  if (words.join().includes('/')) return { names: [...words], kinds: [] };
  return { names: rest.map((name) => `${first}/${name}`), kinds: rest.length > 0 ? [] : splitList(first) };
}

/** A pod stands for its workload. Any other name is given back as it is. */
export async function dependentNamed(connection: Connection, name: string): Promise<string> {
  const workload = await workloadOfPod(connection, name);
  if (workload) printNotes([`${name} belongs to ${workload}`]);
  return workload ?? name;
}

// The leader puts its flags on its Lease, so that the read-only commands can decide as it does.
import * as z from 'zod';
import { messageOf } from '../kube/errors.ts';
import { parseJson } from '../kube/json.ts';
import { operatorRunWith, parseRunFlags } from './flags.ts';
import type { ControllerName } from './names.ts';
import type { Settings } from './settings.ts';

export const ARGUMENTS_ANNOTATION = 'knockon.dev/arguments';

/** Every user of the cluster may read the Lease. These say where things are, and no command needs them. */
const PRIVATE_FLAGS = [
  '--kubeconfig',
  '--context',
  '--listen',
  '--webhook-listen',
  '--prometheus-token-file',
  '--prometheus-ca-file',
];

export interface LeaseFlags {
  settings: Settings;
  /** Absent where that is not known. */
  controllers?: readonly ControllerName[] | undefined;
  /** What could not be understood, as a note for the user. */
  flagsProblem?: string | undefined;
}

/** No flag with a URL is published, since a URL may name a private host or hold a credential. */
export function formatLeaseFlags(args: readonly string[]): string {
  const isPublic = (flag: string[]): boolean => !PRIVATE_FLAGS.includes(nameOf(flag)) && !flag.join().includes('://');
  return JSON.stringify(splitIntoFlags(args).filter(isPublic).flat());
}

/** A newer knockon has flags that this one does not know. Each costs only itself. */
export function parseLeaseFlags(text: string | undefined, namespace: string | undefined): LeaseFlags {
  const withDefaults = (cause: string): LeaseFlags => ({
    settings: operatorRunWith([], namespace).settings,
    flagsProblem: `${cause}, so this answer assumes the default flags; use the same version as the operator`,
  });
  const args = z.array(z.string()).safeParse(parseJson(text ?? '[]')).data;
  if (!args) return withDefaults(`${ARGUMENTS_ANNOTATION} on knockon's Lease cannot be read`);

  const flags = splitIntoFlags(args);
  const understood = flags.filter(isUnderstood);
  const leftOut = flags.filter((flag) => !understood.includes(flag)).map(nameOf);
  try {
    const { settings, controllers } = operatorRunWith(understood.flat(), namespace);
    if (leftOut.length === 0) return { settings, controllers };
    return {
      settings,
      controllers: leftOut.includes('--controllers') ? undefined : controllers,
      flagsProblem: `this answer leaves out the operator's ${leftOut.join(', ')}, which this command does not understand; use the same version as the operator`,
    };
  } catch (error) {
    return withDefaults(messageOf(error));
  }
}

/** Each flag with the words that follow it. */
function splitIntoFlags(args: readonly string[]): string[][] {
  const flags: string[][] = [];
  for (const word of args) {
    if (word.startsWith('-') || flags.length === 0) flags.push([]);
    flags.at(-1)?.push(word);
  }
  return flags;
}

function nameOf([first = '']: readonly string[]): string {
  return first.replace(/=.*/s, '');
}

function isUnderstood(flag: readonly string[]): boolean {
  try {
    parseRunFlags(flag);
    return true;
  } catch {
    return false;
  }
}

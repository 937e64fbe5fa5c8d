import { delimiter, join } from 'node:path';
import * as z from 'zod';
import { kubeFolder } from '../kube/credentials.ts';
import type { ConnectionFlags } from '../kube/find-credentials.ts';
import { readKubectlFile } from '../kube/kubeconfig/load.ts';

const namesSchema = z.object({
  'current-context': z.string().catch(''),
  contexts: z.array(z.object({ name: z.coerce.string() })).catch([]),
});

/** The names of the user's contexts, to show them. A file that cannot be read has none: connecting says why. */
export function readContextNames({ kubeconfig, context }: ConnectionFlags): { inUse?: string; all: string[] } {
  const { env } = process;
  const paths = kubeconfig ? [kubeconfig] : (env.KUBECONFIG || join(kubeFolder(env), 'config')).split(delimiter);
  const files = paths.flatMap((path) => {
    try {
      return namesSchema.parse(readKubectlFile(path));
    } catch {
      return [];
    }
  });
  return {
    inUse: context || files.map((file) => file['current-context']).find(Boolean),
    all: files.flatMap(({ contexts }) => contexts.map(({ name }) => name)),
  };
}

// From kubectl 1.35, a user can limit which programs a kubeconfig may run. knockon must not be a way around that.
// https://kubernetes.io/docs/reference/kubectl/kuberc/#credential-plugin-policy
import { accessSync, constants, existsSync, statSync } from 'node:fs';
import { basename, delimiter, join, resolve } from 'node:path';
import * as z from 'zod';
import { kubeFolder } from '../credentials.ts';
import { ExplainedError } from '../errors.ts';
import { readKubectlFile } from './load.ts';

const preferenceSchema = z.object({
  credentialPluginPolicy: z.enum(['', 'AllowAll', 'DenyAll', 'Allowlist']).nullish(),
  // kubectl 1.35 calls the field `name`, and later releases `command`.
  credentialPluginAllowlist: z.array(z.object({ name: z.string().nullish(), command: z.string().nullish() })).nullish(),
});

/**
 * Throws unless the user's kuberc lets a kubeconfig run this command. Run what it gives: under an allowlist that is the
 * full path, so that a PATH which the kubeconfig sets cannot lead to another program.
 */
export function allowedPlugin(command: string, env: NodeJS.ProcessEnv, { inShell = false } = {}): string {
  const path = env.KUBERC || join(kubeFolder(env), 'kuberc');
  const isOff = env.KUBERC === 'off' || env.KUBECTL_KUBERC?.toLowerCase() === 'false';
  if (isOff || (!env.KUBERC && !existsSync(path))) return command;

  const { credentialPluginPolicy: policy, credentialPluginAllowlist: allowlist } = readPreference(path);
  const refusal = (why: string): ExplainedError =>
    new ExplainedError(`the kubeconfig's credential plugin ${command} was not run, since ${path} ${why}`);
  if (policy === 'DenyAll') throw refusal('sets credentialPluginPolicy to DenyAll');
  if (policy !== 'Allowlist') {
    if (allowlist)
      throw refusal('has a credentialPluginAllowlist that is not in force; set credentialPluginPolicy to Allowlist');
    return command;
  }
  if (inShell) throw refusal('has an allowlist, and a cmd-path runs in a shell; use an exec plugin');
  const program = locate(command, env);
  const entries = (allowlist ?? []).map((entry) => entry.command || entry.name || '');
  if (!program) throw refusal('has an allowlist, and the plugin was not found; install it');
  if (entries.some((entry) => locate(entry, env) === program)) return program;
  throw refusal('does not have it in credentialPluginAllowlist; add it there if you trust it');
}

function readPreference(path: string): z.infer<typeof preferenceSchema> {
  try {
    return preferenceSchema.parse(readKubectlFile(path));
  } catch {
    throw new ExplainedError(
      `${path} is not a readable kuberc, so no credential plugin is run; fix it, or set KUBERC=off`,
    );
  }
}

/** Where the command is. As in kubectl, links are not followed. */
function locate(command: string, { PATH = '' }: NodeJS.ProcessEnv): string | undefined {
  const folders = basename(command) === command ? PATH.split(delimiter) : [''];
  return folders.map((folder) => resolve(folder, command)).find(isProgram);
}

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

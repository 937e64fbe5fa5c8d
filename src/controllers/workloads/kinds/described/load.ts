// Turns the values of `--workload-kinds` into kinds. It is loaded only where that flag is given.
import { readFile, stat } from 'node:fs/promises';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import type { Discovery } from '../../../../kube/discovery.ts';
import { ExplainedError } from '../../../../kube/errors.ts';
import { isJsonObject } from '../../../../kube/json.ts';
import { ManifestError, parseDocuments } from '../../../../kube/manifests.ts';
import { groupOf } from '../../../../kube/resources.ts';
import { GROUP } from '../../../../names.ts';
import { PRESET_RESOURCES, type PresetName, WORKLOAD_KINDS } from '../../settings.ts';
import { groupKindOf, type WorkloadKind } from '../kind.ts';
import { workloadKinds } from '../catalog.ts';
import { kindFrom } from './adapter.ts';
import { PRESETS } from './presets.ts';
import { type Description, parseDescription } from './schema.ts';

/** The descriptions are published in an annotation of the Lease. */
const LARGEST_TEXT = 100_000;
const FLAG = '--workload-kinds';

interface Given {
  value: unknown;
  where: string;
}

/** `asArgument` gives the same kinds with no file to read, and no version left to choose. */
export async function loadDescribedKinds(
  entries: readonly string[],
  discovery?: Discovery,
): Promise<{ kinds: WorkloadKind[]; asArgument: string }> {
  const given = (await Promise.all([...new Set(entries)].map(readEntry))).flat();
  const descriptions: Description[] = [];
  const published: object[] = [];
  const taken = new Set(workloadKinds.keys());
  for (const { value, where } of given) {
    const description = parseDescription(value, where);
    const { kind, preferredVersion } = description;
    const group = groupOf(description.apiVersion);
    const name = groupKindOf({ kind, group });
    if (taken.has(name) || group === GROUP)
      throw new ExplainedError(`${where}: ${name} is built in, or is described twice; remove one description`);
    taken.add(name);
    const preferred = preferredVersion && (await discovery?.find({ apiVersion: `${group}/${preferredVersion}`, kind }));
    const apiVersion = preferred ? preferred.apiVersion : description.apiVersion;
    descriptions.push({ ...description, apiVersion });
    published.push({ ...(value as object), apiVersion, preferredVersion: undefined });
  }
  // A flag with a URL in it is kept off the Lease, and the commands would then miss every kind for one link in a message.
  const asArgument = JSON.stringify(published).replaceAll('://', ':\\/\\/');
  if (asArgument.length > LARGEST_TEXT)
    throw new ExplainedError(`${FLAG}: the descriptions may total 100 kB; remove some`);

  const names = [...WORKLOAD_KINDS, 'Service', ...descriptions.map(({ kind }) => kind)];
  const labelOf = ({ kind, apiVersion }: Description): string =>
    names.indexOf(kind) === names.lastIndexOf(kind) ? kind : groupKindOf({ kind, group: groupOf(apiVersion) });
  return { kinds: descriptions.map((description) => kindFrom(description, labelOf(description))), asArgument };
}

async function readEntry(entry: string): Promise<Given[]> {
  const preset = entry.toLowerCase();
  if (Object.hasOwn(PRESETS, preset))
    return PRESETS[preset as PresetName].map((value) => ({ value, where: `preset ${preset}` }));
  if (/^[[{]/.test(entry)) return parseText(entry, FLAG);
  const file = await stat(entry).catch(() => undefined);
  if (!file?.isFile())
    throw new ExplainedError(
      `${FLAG}: "${entry}" is neither a file nor one of ${Object.keys(PRESET_RESOURCES).join(', ')}`,
    );
  if (file.size > LARGEST_TEXT) throw new ExplainedError(`${entry}: a file of kinds may have 100 kB`);
  return parseText(legacyHookDecode(await readFile(entry)), entry);
}

/** Each YAML document is one description, or a list of them. */
function parseText(text: string, where: string): Given[] {
  let values: unknown[];
  try {
    values = [...parseDocuments(text)].flatMap(({ value }) => value ?? []);
  } catch (error) {
    throw error instanceof ManifestError ? new ExplainedError(`${where}: line ${error.line} is not valid YAML`) : error;
  }
  if (values.length === 0 || !values.every(isJsonObject))
    throw new ExplainedError(
      `${where}: it must hold descriptions of kinds, each with apiVersion, kind, plural, pods and rollout`,
    );
  return values.map((value) => ({ value, where }));
}

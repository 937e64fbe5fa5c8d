import { RenderError } from '../../../bundles/render.ts';
import type { SourceData } from '../../../sources/content.ts';
import type { SourceKind } from '../../../sources/reference.ts';
import type { RegistrationSpec } from '../schema.ts';
import { type Chart, checkedReleaseName, remoteChartOf } from './chart.ts';
import type { ChartSpec } from './schema.ts';

type DataOf = (kind: SourceKind, name: string) => SourceData;

/** The charts of a registration, with the content of their sources. Throws a `RenderError` that names the field. */
export function chartsOf(registration: string, { manifests = [] }: RegistrationSpec, dataOf: DataOf): Chart[] {
  return manifests.flatMap(({ helm, substitute = true }, index) => {
    if (!helm) return [];
    const field = `spec.manifests[${index}].helm`;
    try {
      return {
        field,
        origin: helm.configMap ? packageIn(helm.configMap, dataOf('ConfigMap', helm.configMap)) : remoteChartOf(helm),
        pullSecret: helm.pullSecret,
        releaseName: checkedReleaseName(helm.releaseName ?? registration),
        skipHooks: helm.skipHooks ?? false,
        substitute,
        valueFiles: valueFilesOf(helm, dataOf),
        values: helm.values ?? {},
      };
    } catch (error) {
      throw error instanceof RenderError ? new RenderError(`${field}.${error.message}`) : error;
    }
  });
}

function packageIn(name: string, data: SourceData): Buffer {
  const [bytes] = data.values();
  if (data.size === 1 && bytes?.[0] === 0x1f && bytes[1] === 0x8b) return bytes;
  throw new RenderError(`configMap: ConfigMap ${name} must have one key, with what "helm package" makes`);
}

function valueFilesOf({ valuesFrom = [] }: ChartSpec, dataOf: DataOf): Chart['valueFiles'] {
  return valuesFrom.flatMap(({ secret, configMap = '', key }, index) => {
    const [kind, name] = secret ? (['Secret', secret] as const) : (['ConfigMap', configMap] as const);
    const data = dataOf(kind, name);
    if (key && !data.has(key)) throw new RenderError(`valuesFrom[${index}]: ${kind} ${name} has no key ${key}`);
    if (data.size === 0) return { place: `${kind} ${name}`, text: '' };
    const keys = key ? [key] : [...data.keys()].sort();
    return keys.map((each) => ({ place: `${kind} ${name}, key ${each}`, text: data.get(each)?.toString() ?? '' }));
  });
}

import { posix } from 'node:path';
import { Stalled } from '../../engine/index.ts';
import type { ObjectName } from '../../kube/objects.ts';
import { CONFIG_VOLUME, FILE_NAMES, folderOf, labelsOf } from './layout.ts';
import type { ProxySpec } from './schema.ts';

const OWN_VOLUMES = [CONFIG_VOLUME, ...Object.values(FILE_NAMES)];

/** Refuses additions to the pod that would take the place of something that knockon puts there. */
export function checkPodExtras(proxy: ObjectName, spec: ProxySpec): void {
  const { extraVolumes = [], extraVolumeMounts = [], podLabels = {}, podAnnotations = {} } = spec;
  const isOurs = (key: string): boolean => key.startsWith('knockon.dev/');
  const faults = [
    ...extraVolumes
      .filter(({ name }) => OWN_VOLUMES.includes(name))
      .map(({ name }) => `spec.extraVolumes: knockon has a volume named ${name}; choose another name`),
    ...extraVolumeMounts
      .filter(({ name }) => !extraVolumes.some((volume) => volume.name === name))
      .map(({ name }) => `spec.extraVolumeMounts: spec.extraVolumes has no volume named ${name}; add it`),
    ...extraVolumeMounts
      .filter(({ mountPath }) =>
        OWN_VOLUMES.map(folderOf).some((own) => contains(own, mountPath) || contains(mountPath, own)),
      )
      .map(({ mountPath }) => `spec.extraVolumeMounts: ${mountPath} overlaps knockon's own files; choose another path`),
    ...Object.keys(podLabels)
      .filter((key) => isOurs(key) || Object.hasOwn(labelsOf(proxy), key))
      .map((key) => `spec.podLabels: knockon sets ${key}; remove it`),
    ...Object.keys(podAnnotations)
      .filter(isOurs)
      .map((key) => `spec.podAnnotations: ${key} is knockon's, and a proxy follows its sources without it; remove it`),
  ];
  if (faults.length > 0) throw new Stalled('InvalidSpec', faults.join('. '));
}

export function isInExtraMount({ extraVolumeMounts = [] }: ProxySpec, path: string): boolean {
  return extraVolumeMounts.some(({ mountPath }) => contains(mountPath, path));
}

function contains(folder: string, path: string): boolean {
  return posix.join('/', path, '/').startsWith(posix.join('/', folder, '/'));
}

import { intendedName } from '../../../kube/annotation-names.ts';
import { EVERY_SOURCE_KIND } from '../../../sources/reference.ts';
import type { WorkloadSettings } from '../settings.ts';
import { type Annotated, type Policy, PREFIX, quoted, SETTINGS } from './policy.ts';
import { annotationsFor, isTrue, STRATEGY } from './reloader.ts';
import { WAVE_EXTRAS, WAVE_OPT_IN } from './wave.ts';

const OUR_SETTINGS = SETTINGS.map((name) => PREFIX + name);
const ON_CHANGE = `${PREFIX}on-change`;
/** These are no settings: knockon writes them, or one of its commands does. */
const WRITTEN_BY_US = [
  'deliver',
  'rollback',
  'record',
  'state',
  'fingerprint',
  'progress',
  'applied',
  'bundle',
  'contested-by',
  'rerun-of',
  'pinned',
];

const isOurs = (name: string): boolean => /^knock-?on[^/]*\//i.test(name);
const isReloaders = (name: string, { reloaderAnnotations }: WorkloadSettings): boolean =>
  name.includes('reloader.stakater.com/') || Object.values(reloaderAnnotations).includes(name);
const isWaves = (name: string): boolean => name.startsWith('wave.pusher.com/');

/** Whether an annotation is, or is meant to be, a setting of ours or of a peer. */
export function isSetting(name: string, settings: WorkloadSettings): boolean {
  if (isOurs(name)) return !WRITTEN_BY_US.some((written) => name === PREFIX + written);
  if (name.endsWith('/last-reloaded-from') || name.endsWith('/config-hash')) return false;
  return isReloaders(name, settings) || isWaves(name);
}

/** A warning for each setting that has no effect. `policy` is absent for a workload that has not opted in. */
export function unusedAnnotations(
  workload: Annotated,
  policy: Policy | undefined,
  settings: WorkloadSettings,
): string[] {
  const all = { ...workload.template, ...workload.own };
  // With our own opt-in a peer's annotations are not read, which is how a workload is moved over.
  const reads = (peer: 'reloader' | 'wave'): boolean => settings.peers.includes(peer) && !(ON_CHANGE in all);
  return Object.keys(all)
    .filter((name) => isSetting(name, settings))
    .flatMap((name) => {
      if (isOurs(name)) return whyOursIsUnused(name, all, policy) ?? [];
      if (isWaves(name)) return (reads('wave') ? whyWavesIsUnused(name, workload) : undefined) ?? [];
      return (reads('reloader') ? whyReloadersIsUnused(name, workload, settings) : undefined) ?? [];
    });
}

function whyOursIsUnused(name: string, all: Annotated['own'], policy: Policy | undefined): string | undefined {
  if (['ignore-keys', 'urgent', 'stages', 'resume'].some((each) => name === PREFIX + each))
    return `${name} means nothing on a workload. Put it on the ConfigMap or Secret.`;
  if (!OUR_SETTINGS.includes(name))
    return `${name} means nothing on a workload, which takes ${SETTINGS.join(', ')}.${suggest(name, OUR_SETTINGS)}`;
  if (!policy && !(ON_CHANGE in all)) return `${name} does nothing until the workload opts in. Add ${ON_CHANGE}.`;
  const paces = name === `${PREFIX}window` || name === `${PREFIX}after`;
  return paces && policy?.mode.action === 'notify' ? `${name} does nothing with on-change: notify.` : undefined;
}

function whyReloadersIsUnused(name: string, workload: Annotated, settings: WorkloadSettings): string | undefined {
  const { kind, own, template } = workload;
  const names = settings.reloaderAnnotations;
  const value = own[name] ?? template[name] ?? '';
  const known = [...Object.values(names), STRATEGY];
  if (!known.includes(name) || name === names.ignoreAnnotation || name === names.searchMatchAnnotation)
    return `${name} means nothing on a workload, to Reloader or to knockon.${suggest(name, known)}`;

  if (name === STRATEGY && !kind.peerFeatures.includes('rollout-strategy'))
    return `${name} does nothing on a ${kind.resource.kind}, only on an Argo Rollout. To replace pods without changing the template, use ${ON_CHANGE}: evict.`;
  if (name === STRATEGY && value !== 'restart' && value !== 'rollout')
    return `${name} is ${quoted(value)}, which does nothing. It takes restart or rollout.`;
  if (name === names.pauseDeploymentAnnotation && !kind.peerFeatures.includes('pause-period'))
    return `${name} does nothing on a ${kind.resource.kind}, only on a Deployment. Use ${PREFIX}quiet-period.`;
  const unreadLists = EVERY_SOURCE_KIND.map((each) => annotationsFor(each, workload, settings))
    .filter(({ chosen }) => chosen === own)
    .map(({ exclude }) => exclude);
  if (!(name in own) && [STRATEGY, names.pauseDeploymentAnnotation, ...unreadLists].includes(name))
    return onlyOnWorkload(name);

  const isAuto = [
    names.autoAnnotation,
    names.configmapAutoAnnotation,
    names.secretAutoAnnotation,
    names.secretproviderclassAutoAnnotation,
  ].includes(name);
  const isOff = isAuto ? !isTrue(value) : name === names.autoSearchAnnotation && value !== 'true';
  return isOff ? unlessMeantAsOff(name, value) : undefined;
}

function whyWavesIsUnused(name: string, { kind, own }: Annotated): string | undefined {
  const known = [WAVE_OPT_IN, ...WAVE_EXTRAS];
  if (name.endsWith('/scheduling-disabled')) return undefined;
  if (!known.includes(name)) return `${name} means nothing to Wave or to knockon.${suggest(name, known)}`;
  if (!kind.peerFeatures.includes('wave'))
    return `${name} does nothing on a ${kind.resource.kind}. Use ${ON_CHANGE}: restart.`;
  if (!(name in own)) return onlyOnWorkload(name);
  if (name !== WAVE_OPT_IN) return WAVE_OPT_IN in own ? undefined : `${name} does nothing without ${WAVE_OPT_IN}.`;
  return own[name] === 'true' ? undefined : unlessMeantAsOff(name, own[name] ?? '');
}

function unlessMeantAsOff(name: string, value: string): string | undefined {
  if (/^\s*(false|f|0|no|off)?\s*$/i.test(value)) return undefined;
  return `${name} is ${quoted(value)}, which counts as false. Write "true".`;
}

function onlyOnWorkload(name: string): string {
  return `${name} does nothing on the pod template. Put it in the workload's own metadata.`;
}

function suggest(name: string, known: readonly string[]): string {
  const meant = intendedName(name, known);
  return meant ? ` Did you mean ${meant}?` : '';
}

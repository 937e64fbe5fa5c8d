import type { Deployment } from 'kubernetes-types/apps/v1.js';
import { describeCauses } from '../../delivery/record.ts';
import { identifyTemplate } from '../../delivery/template.ts';
import { deployments, pods, services } from '../../engine/index.ts';
import { sameJson } from '../../kube/json.ts';
import type { Stored } from '../../kube/objects.ts';
import { deleteUnusedConfigs, runningConfig, storeConfig } from './config-store.ts';
import { withGeneratedSecret } from './generated-secret.ts';
import { isRolledOut, judgeRollout, troubleOf } from './health.ts';
import type { Inputs } from './inputs.ts';
import { INSTANCE_LABEL } from './layout.ts';
import { REMOVAL } from './logouts.ts';
import { deploymentOf, logoutsOf, serviceOf } from './manifests.ts';
import { planRestart, type Revision } from './plan.ts';
import type { ProxyContext } from './schema.ts';
import type { NotReady } from './status.ts';

type Live = Stored<Deployment> | undefined;

/** Makes the proxy's objects match its inputs, and restarts its pods in the same write if they must. */
export async function deploy(ctx: ProxyContext, given: Inputs, live: Live, logouts: number): Promise<NotReady> {
  const proxy = ctx.object.metadata;
  const inputs = await withGeneratedSecret(ctx, given);
  const revision = await nextRevision(ctx, inputs, live, logouts);
  const logsOut = live !== undefined && logoutsOf(live.spec?.template) !== logouts;
  const cause = logsOut ? `${REMOVAL}, which logs everyone out` : describeCauses(revision.causes);
  if (cause) ctx.checkMayRestart(cause, `${revision.fingerprint} ${logouts} ${proxy.generation}`);

  await storeConfig(ctx, revision.config, inputs);
  const deployment = await ctx.apply(deployments, deploymentOf(proxy, inputs, revision, logouts));
  ctx.endQuietPeriod();
  if (live && !sameJson(live.spec?.template, deployment.spec?.template)) {
    if (!cause) ctx.event('Normal', 'ConfigUpdated', 'Rolling the pods to make them match the spec');
    else ctx.delivered('restart', 'ConfigUpdated', `Rolling the pods for ${logsOut ? '' : 'a change to '}${cause}`);
  }
  await ctx.apply(services, serviceOf(proxy));
  if (!isRolledOut(deployment)) return judgeRollout(deployment, await troubleOfNewPods(ctx, deployment));
  await deleteUnusedConfigs(ctx, revision.config);
  return undefined;
}

/** A config that is still in a ConfigMap moves with any rollout. Only the server can say if an edit causes one. */
async function nextRevision(ctx: ProxyContext, inputs: Inputs, live: Live, logouts: number): Promise<Revision> {
  const proxy = ctx.object.metadata;
  const running = { deployment: live, config: runningConfig(ctx, live) };
  const revision = planRestart(ctx.digestKey, proxy, inputs, running);
  if (revision.config.kind === 'Secret') return revision;
  const trial = await ctx.apply(deployments, deploymentOf(proxy, inputs, revision, logouts), { dryRun: true });
  const rolls = !sameJson(trial.spec?.template, live?.spec?.template);
  return planRestart(ctx.digestKey, proxy, inputs, { ...running, rolls });
}

/** A label proves nothing, so a pod counts only if it is also the Deployment's by its owners. */
async function troubleOfNewPods(
  ctx: ProxyContext,
  { metadata, spec }: Stored<Deployment>,
): Promise<string | undefined> {
  const selector = { matchLabels: { [INSTANCE_LABEL]: metadata.name } };
  const troubled = ctx
    .list(pods, {
      namespace: metadata.namespace,
      selector,
      where: (pod) => troubleOf(pod.metadata, pod.status) !== undefined,
    })
    .sort((a, b) => a.metadata.name.localeCompare(b.metadata.name));
  if (troubled.length === 0) return undefined;
  const template = identifyTemplate(spec?.template);
  const owned = await ctx.listPods({ revisions: 'ReplicaSet', metadata, selector: spec?.selector, template });
  const newPods = owned.filter(({ current, terminating }) => current && !terminating).map((pod) => pod.metadata.uid);
  const first = troubled.find((pod) => newPods.includes(pod.metadata.uid));
  return first && troubleOf(first.metadata, first.status);
}

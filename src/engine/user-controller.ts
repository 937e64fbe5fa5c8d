// Runs a controller that was given through the public API.
import { MINUTE } from '../kube/clock.ts';
import { ExplainedError, hasStatus, messageOf } from '../kube/errors.ts';
import { valueAt } from '../kube/json.ts';
import { keyOf } from '../kube/objects.ts';
import type { DeclaredAccess } from './access.ts';
import { check, notReadySchema, resultSchema } from './arguments.ts';
import { findCondition, statusFieldsOf, type StatusUpdate } from './conditions.ts';
import { Context } from './context.ts';
import { type CustomKind, describeIssues } from './custom-kind.ts';
import { fromResult, type KindSteps, type Reconciled, reconcileKind } from './kind-loop.ts';
import { messageWithCauses } from './logger.ts';
import type { Manager } from './manager.ts';
import { isNotReady, Stalled, Waiting } from './not-ready.ts';
import { ReturnedStatuses } from './returned-status.ts';
import type { CommonStatus, Controller, KindObject, Result } from './types.ts';
import { withUserContext } from './user-context.ts';

export function addController(
  manager: Manager,
  controller: Controller<unknown, unknown>,
  access: DeclaredAccess,
): void {
  const kind = controller.for as CustomKind;
  for (const watch of access.watches) manager.cache.add(watch);
  for (const resource of controller.sources ?? [])
    manager.onDemand(resource, { optional: access.declares(resource, 'optional') });
  const limit = { clock: manager.clock, timeoutMs: controller.timeoutMs ?? 5 * MINUTE };

  const copyOf = ({ object }: Context, spec: unknown): KindObject<unknown, unknown> => ({
    ...structuredClone(object),
    spec,
  });
  const steps: KindSteps<unknown, Context> = {
    kind,
    finalizer: `${kind.group}/${manager.name}`,
    reconcile: (ctx) =>
      showingErrors(async () => {
        const { spec, problem } = kind.parseSpec(structuredClone(ctx.object));
        if (problem !== undefined) throw new Stalled('InvalidSpec', problem);
        const result =
          (await withUserContext(ctx, limit, (checked) => controller.reconcile(copyOf(ctx, spec), checked))) ?? {};
        refuseReturnedError('reconcile', result);
        check('result', resultSchema, result);
        return conclude(ctx, { ...result, status: checkedStatus(kind, result.status) });
      }),
    finalize:
      controller.finalize &&
      ((ctx) =>
        showingErrors(async () => {
          // An object whose spec has become invalid must still be able to go.
          const { spec = ctx.object.spec } = kind.parseSpec(structuredClone(ctx.object));
          const result: unknown = await withUserContext(ctx, limit, (checked) =>
            controller.finalize?.(copyOf(ctx, spec), checked),
          );
          refuseReturnedError('finalize', valueAt(result, ['notReady']) ?? result);
          return undefined;
        })),
    notReady: (ctx, notReady) => conclude(ctx, { notReady }),
  };
  const parts = { manager, kind, access };
  const statuses = new ReturnedStatuses(parts);
  class UserContext extends Context {
    override async writeStatus(update: StatusUpdate<object>): Promise<void> {
      this.object = await statuses.store(this, { object: this.object, update });
    }
  }
  const loop = manager.addLoop({
    watch: kind.watch,
    workers: controller.workers,
    slowsSelfTriggers: true,
    async reconcile(object, ctx) {
      if (await statuses.storeEarlier(ctx, keyOf(object.metadata))) return { requeueAfterMs: 0 };
      return reconcileKind(steps, new UserContext(parts, ctx, object));
    },
    forget: (key) => statuses.forget(key),
  });
  // A CRD seldom comes or goes, so every object is woken, whether or not it asked.
  const sourceWatches = (controller.sources ?? []).map((resource) => manager.onDemand(resource).watch);
  for (const watch of [...access.watches, ...sourceWatches].filter(({ optional }) => optional)) {
    manager.cache.of(watch).store.onServedChange(() => {
      for (const { metadata } of manager.cache.list(kind.watch)) loop.wake(keyOf(metadata));
    });
  }
}

/** Without this, an object whose reconcile keeps failing would go on saying Ready. */
async function showingErrors<T>(work: () => Promise<T>): Promise<T> {
  try {
    return await work().catch((error: unknown) => {
      if (isNotReady(error)) check(error instanceof Stalled ? 'Stalled' : 'Waiting', notReadySchema, error);
      throw error;
    });
  } catch (error) {
    if (isNotReady(error) || hasStatus(error, 400, 403, 409, 413, 422)) throw error;
    // Anyone's error may quote a secret, so only the engine's own messages go into the status.
    const message = error instanceof ExplainedError ? messageOf(error) : "an error occurred; see the operator's log";
    throw new Waiting('ReconcileError', message, { requeueAfterMs: 'backoff', cause: error });
  }
}

function refuseReturnedError(callback: string, returned: unknown): void {
  if (returned instanceof Error)
    throw new ExplainedError(`${callback} returned a Stalled, a Waiting or another error; throw it`);
}

function checkedStatus({ definition }: CustomKind, status: unknown): unknown {
  if (status === undefined) return undefined;
  // The engine's own fields come along in `{ ...object.status }`.
  const result = definition.status?.strict().safeParse(statusFieldsOf({ status: status as CommonStatus }));
  if (result?.success) return result.data;
  const problem = result ? describeIssues('status', result.error) : 'the kind has no status schema';
  throw new ExplainedError(`reconcile returned a status that does not fit its schema: ${problem}`);
}

function conclude(ctx: Context, result: Result<unknown>): Reconciled<unknown> {
  const { notReady } = result;
  if (notReady instanceof Stalled && findCondition(ctx.object, 'Stalled')?.message !== notReady.message)
    ctx.event('Warning', notReady.reason, notReady.message);
  // The loop logs one that is retried with back-off.
  if (notReady?.cause !== undefined && notReady.requeueAfterMs !== 'backoff')
    ctx.log.warn({}, messageWithCauses(notReady));
  return fromResult(ctx.object, result);
}

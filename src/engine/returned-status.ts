// The status that a controller returns may be the only record of something that it made outside the cluster. If it
// were dropped, the next reconcile would make that thing again.
import { ExplainedError, hasStatus } from '../kube/errors.ts';
import { sameJson } from '../kube/json.ts';
import { keyOf } from '../kube/objects.ts';
import { statusFieldsOf, type StatusUpdate, writeStatus } from './conditions.ts';
import type { ControllerParts } from './context.ts';
import type { CustomObject } from './custom-kind.ts';
import type { LoopContext } from './loop.ts';

interface Returned {
  /** As the reconcile saw it. */
  object: CustomObject;
  update: StatusUpdate<object>;
}

/** After this many conflicts in a row, the write waits for the loop's back-off. */
const MOST_TRIES = 5;

export class ReturnedStatuses {
  readonly #parts: ControllerParts<unknown>;
  /** Those whose write has failed so far, by the object's key. */
  readonly #unstored = new Map<string, Returned>();

  constructor(parts: ControllerParts<unknown>) {
    this.#parts = parts;
  }

  /** Writes the status, whatever has happened to the object since it was read, and gives the object as it now is. */
  async store(ctx: LoopContext, returned: Returned): Promise<CustomObject> {
    const key = keyOf(returned.object.metadata);
    if (hasNewFields(returned)) this.#unstored.set(key, returned);
    try {
      const stored = await this.#write(ctx, returned);
      this.#unstored.delete(key);
      return stored;
    } catch (error) {
      // The server will never take this status, and it must not keep a later one out.
      if (hasStatus(error, 400, 413, 422)) this.#unstored.delete(key);
      throw error;
    }
  }

  /** Call it before a reconcile. If it gives true it has written, and the reconcile must wait for the cache. */
  async storeEarlier(ctx: LoopContext, key: string): Promise<boolean> {
    const earlier = this.#unstored.get(key);
    if (earlier) await this.store(ctx, earlier);
    return earlier !== undefined;
  }

  forget(key: string): void {
    this.#unstored.delete(key);
  }

  async #write({ client, log }: LoopContext, returned: Returned): Promise<CustomObject> {
    const { kind, manager } = this.#parts;
    const { metadata } = returned.object;
    let { object, update } = returned;
    for (let tries = 1; ; tries++) {
      try {
        const stored = await writeStatus(client, kind.resource, object, update, manager.clock.now());
        // It gives the same object back if nothing differs, or if the object is gone.
        if (stored !== object || !hasNewFields({ object, update })) return stored;
        if (tries === MOST_TRIES) throw new ExplainedError(`the CRD of ${kind.kind} has no status; apply it again`);
      } catch (error) {
        if (!hasStatus(error, 409) || tries === MOST_TRIES) throw error;
      }
      const live = await client.get(kind.resource, metadata);
      if (live?.metadata.uid !== metadata.uid) {
        if (hasNewFields(returned))
          log.warn({}, 'it was deleted before its status could be stored; give the controller a finalize to keep it');
        return returned.object;
      }
      // The generation stays the one that was reconciled, so that the edit does not pass for done.
      object = { ...live, metadata: { ...live.metadata, generation: metadata.generation } };
      if (!hasNewFields(returned)) {
        const { conditions, keptConditions } = update;
        update = { ...statusFieldsOf(object), conditions, keptConditions };
      }
    }
  }
}

function hasNewFields({ object, update: { conditions, keptConditions, ...fields } }: Returned): boolean {
  return !sameJson(fields, statusFieldsOf(object));
}

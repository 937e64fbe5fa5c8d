// What producers add to a prediction: who makes each source, and whether it will change or only may.
import type { Effect } from '../../controllers/controller.ts';
import type { Cause } from '../../delivery/record.ts';
import { parseSourceName, type Reference, sourceName } from '../../sources/reference.ts';
import type { DependentId } from '../dependents.ts';
import type { BeforeAndAfter } from './before-and-after.ts';
import { UNNAMED_KEYS } from './produced-source.ts';
import { identityOf } from './stored-form.ts';

export interface PlannedCause extends Cause {
  /** What makes the source, like `sealedsecret/db`. */
  producer?: string | undefined;
  /** The generated source whose place it takes. */
  replaces?: string;
}

export interface Prediction extends DependentId, Effect {
  causes: PlannedCause[];
  /** Of a rollout: the fields that cause it. */
  fields?: string[];
  /** Of a delivery: the command that must pass first, and its stage if there are several. */
  check?: string;
  stage?: number;
  /** It may happen, but need not: a value that plan cannot see may turn out the same. */
  uncertain?: true;
}

type Produced = BeforeAndAfter['produced'];

export function withProducers(prediction: Prediction, produced: Produced): Prediction {
  const judged = prediction.causes.map((cause) => {
    const source = parseSourceName(cause.source, prediction.namespace ?? '');
    const made = source && produced.get(identityOf(source, source));
    if (!made) return { cause, isCertain: true };
    const keys = cause.keys?.filter((key) => key !== UNNAMED_KEYS);
    const changed = cause.keys ?? [...made.changes.keys()];
    return {
      cause: { ...cause, keys: keys?.length ? keys : undefined, producer: made.producer },
      isCertain: changed.length === 0 || changed.some((key) => made.changes.get(key) !== 'may'),
    };
  });
  // A change of template rolls whatever the values are.
  const isCertain = prediction.action === 'rollout' || judged.length === 0 || judged.some((each) => each.isCertain);
  return { ...prediction, causes: judged.map(({ cause }) => cause), ...(!isCertain && { uncertain: true }) };
}

/** The workloads that the Vault Secrets Operator restarts by itself, whether or not they have opted in. */
export function producersOwnRestarts({ produced, touchedSources }: BeforeAndAfter): Prediction[] {
  return [...touchedSources].flatMap(([identity, source]) => {
    const made = produced.get(identity);
    if (!made?.before || made.changes.size === 0) return [];
    const causes = [{ source: sourceName(source, source.namespace), keys: [...made.changes.keys()].sort() }];
    return made.restarts.map((target) => ({
      ...withProducers({ ...target, action: 'restart', why: `${made.producer} restarts it`, causes }, produced),
      action: 'rollout',
    }));
  });
}

/** Says which required keys are now left to the secret store, and so may be missing. */
export function unconfirmedKeys(references: readonly Reference[], produced: Produced): string[] {
  const messages = references.flatMap(({ source, optional, requiredKeys = [] }) => {
    const made = optional ? undefined : produced.get(identityOf(source, source));
    return requiredKeys
      .filter((key) => made?.noLongerNamed.includes(key))
      .map(
        (key) =>
          `it needs key ${key} of ${sourceName(source, source.namespace)}, which ${made?.producer} no longer names; only the store knows whether it is still there`,
      );
  });
  return [...new Set(messages)];
}

/** Whether all that causes it differs at each rendering, like a random password, which a real upgrade may keep. */
export function restsOnUnstableFields(prediction: Prediction, unstable: BeforeAndAfter['unstable']): boolean {
  const { fields = [], causes, namespace = '' } = prediction;
  if (fields.length > 0)
    return fields.every((field) => unstable.get(identityOf(prediction, prediction))?.includes(field));
  const isUnstable = ({ source: name, keys }: Cause): boolean => {
    const source = parseSourceName(name, namespace);
    const paths = source && unstable.get(identityOf(source, source));
    return !!keys?.every((key) => ['data', 'stringData', 'binaryData'].some((map) => paths?.includes(`${map}.${key}`)));
  };
  return causes.length > 0 && causes.every(isUnstable);
}

import type { LabelSelector, LabelSelectorRequirement } from 'kubernetes-types/meta/v1.js';
import { ExplainedError } from './errors.ts';

export type { LabelSelector };

function requirementsOf(selector: LabelSelector): LabelSelectorRequirement[] {
  const equalities = Object.entries(selector.matchLabels ?? {});
  return [
    ...equalities.map(([key, value]) => ({ key, operator: 'In', values: [value] })),
    ...(selector.matchExpressions ?? []),
  ];
}

/** An absent or empty selector matches everything. */
export function matchesSelector(selector: LabelSelector | undefined, labels: Record<string, string> = {}): boolean {
  return requirementsOf(selector ?? {}).every(({ key, operator, values = [] }) => {
    const value = Object.hasOwn(labels, key) ? labels[key] : undefined;
    if (operator === 'Exists') return value !== undefined;
    if (operator === 'DoesNotExist') return value === undefined;
    const listed = value !== undefined && values.includes(value);
    return operator === 'In' ? listed : operator === 'NotIn' && !listed;
  });
}

export function formatSelector(selector: LabelSelector): string {
  return requirementsOf(selector)
    .map(({ key, operator, values = [] }) => {
      if (operator === 'Exists') return key;
      if (operator === 'DoesNotExist') return `!${key}`;
      if (values.length === 1) return `${key}${operator === 'In' ? '=' : '!='}${values.join()}`;
      return `${key} ${operator.toLowerCase()} (${values.join()})`;
    })
    .join();
}

/** Reads kubectl's `-l` syntax. */
export function parseSelector(text: string): LabelSelector {
  const terms = text.match(/(?:[^,(]|\([^)]*\)?)+/g) ?? [];
  return { matchExpressions: terms.filter((term) => term.trim()).map((term) => parseRequirement(term.trim())) };
}

function parseRequirement(term: string): LabelSelectorRequirement {
  const [, negated, name] = /^(!?)\s*([\w./-]+)$/.exec(term) ?? [];
  if (name) return { key: name, operator: negated ? 'DoesNotExist' : 'Exists' };
  const [, key, operator, values] =
    /^([\w./-]+)\s*(==?|!=)\s*([\w.-]*)$/.exec(term) ?? /^([\w./-]+)\s+(in|notin)\s*\(([\w.,\s-]*)\)$/.exec(term) ?? [];
  if (key === undefined || values === undefined) {
    throw new ExplainedError(`"${term}" is not a label selector; write it like tier=web or "tier in (web, db)"`);
  }
  return {
    key,
    operator: operator === '!=' || operator === 'notin' ? 'NotIn' : 'In',
    values: values.split(',').map((value) => value.trim()),
  };
}

// YAML as Kubernetes reads it: version 1.1, but dates and `1:30` stay text.
import { FAILSAFE_SCHEMA, Type } from 'js-yaml';
import { newMergeKey } from './yaml-quirks.ts';

const TRUE = 'y|Y|yes|Yes|YES|true|True|TRUE|on|On|ON';
const FALSE = 'n|N|no|No|NO|false|False|FALSE|off|Off|OFF';
const INTEGER = /^[-+]?(0b[01_]+|0o[0-7_]+|0x[0-9a-fA-F_]+|[0-9][0-9_]*)$/;
const FLOAT = /^([-+]?(?=\.?[0-9])[0-9_]*(\.[0-9_]*)?([eE][-+]?[0-9]+)?|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN))$/;

function scalar(name: string, pattern: RegExp, construct: (text: string) => unknown): Type {
  return new Type(`tag:yaml.org,2002:${name}`, {
    kind: 'scalar',
    resolve: (text: string | null) => pattern.test(text ?? ''),
    construct,
  });
}

function parseInteger(text: string): number {
  const size = Number(text.replace(/[-+_]/g, '').replace(/^0(?=[0-7]+$)/, '0o'));
  return text.startsWith('-') ? -size : size;
}

const isTrue = new RegExp(`^(${TRUE})$`);

export const KUBERNETES_SCHEMA = FAILSAFE_SCHEMA.extend({
  implicit: [
    scalar('null', /^(~|null|Null|NULL|)$/, () => null),
    scalar('bool', new RegExp(`^(${TRUE}|${FALSE})$`), (text) => isTrue.test(text)),
    scalar('int', INTEGER, parseInteger),
    scalar('float', FLOAT, (text) => Number(text.replaceAll('_', '').replace(/\.inf/i, 'Infinity'))),
    scalar('ordered-merge', /^<<$/, newMergeKey),
  ],
  explicit: [
    scalar('binary', /^[A-Za-z0-9+/=\s]*$/, (text) => Buffer.from(text ?? '', 'base64')),
    // As for kubectl, a tag that is not known is passed over.
    ...(['scalar', 'sequence', 'mapping'] as const).map((kind) => new Type('', { kind, multi: true })),
  ],
});

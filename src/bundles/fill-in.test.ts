import fc from 'fast-check';
import { expect, test } from 'vitest';
import { fillInManifests, fillInText } from './fill-in.ts';
import { RenderError } from './render.ts';

const variables = new Map(Object.entries({ REGION: 'eu-west', EMPTY: '' }));
const seeded = { seed: 1, numRuns: 300 };

test.for([
  'rm -rf "/data/${SHARD#shard-}"',
  'echo $$ $HOME $(date) $$(POD) $',
  '${PORT:-80} ${PORT-80} ${PORT=80} ${PORT:?unset} ${PORT:+set} ${PORT^^} ${PORT/a/b} ${PORT:1:2}',
  '${#list} ${#list[@]} ${list[0]} ${!name} ${1} ${@} ${}',
  '${{ github.sha }} ${spring.profile} ${env:HOME} ${',
])('%s arrives as written', (text) => {
  expect(fillInText(text, variables)).toBe(text);
});

test.for([
  ['${REGION} ${ REGION }', 'eu-west eu-west'],
  ['${REGION#eu-} ${REGION^^} ${#REGION} ${REGION:-other}', 'west EU-WEST 7 eu-west'],
  ['${PORT:=80} ${EMPTY:=none} ${PORT:=} ${PORT:=in ${REGION}}', '80 none  in eu-west'],
  ['$${REGION} $${PORT} $$${PORT}', '${REGION} ${PORT} $${PORT}'],
  ['${PORT:-${REGION}} ${PORT:=${HOST#a}}', '${PORT:-eu-west} ${HOST#a}'],
])('%s gives %s', ([text, expected]) => {
  expect(fillInText(text, variables)).toBe(expected);
});

test.for([
  ['${ZONE} ${AREA}', 'no value for the variables AREA, ZONE;'],
  ['${PORT:=${ZONE}}', 'no value for the variables ZONE;'],
  ['\n${REGION', 'line 2: not a valid variable'],
])('%j is an error', ([text, message]) => {
  expect(() => fillInText(text, variables)).toThrow(message);
});

const specWith = async (yaml, value) => {
  const text = `apiVersion: v1\nkind: A\nmetadata: { name: a }\nspec:\n${yaml}\n`;
  const objects = await fillInManifests(text, new Map([['V', value]]));
  expect(objects).toHaveLength(1);
  return objects[0].spec;
};

test('no value changes the YAML around it, wherever it stands', async () => {
  const pieces = fc.constantFrom(...'a #:"\'\\{}[],&*!|>-\n', '${V}', '$&', '\n---\n', 'null', 'no', '1.10', '007');
  const yaml = '  a: ${V}\n  b: "${V}"\n  c: \'${V}\'\n  d: |\n    x ${V}\n  e: [${V}]\n  k${V}: key';
  const property = fc.asyncProperty(fc.array(pieces, { maxLength: 6 }), async (list) => {
    const value = list.join('');
    const expected = { a: value, b: value, c: value, d: `x ${value}\n`, e: [value], [`k${value}`]: 'key' };
    expect(await specWith(yaml, value)).toEqual(expected);
  });
  await fc.assert(property, { ...seeded, examples: [[['abc #def']]] });
});

test.for([3, -1, 0.5, true])('%j keeps its type unless it is quoted', async (value) => {
  const spec = await specWith('  a: ${V}\n  b: "${V}"\n  c: ${N:=[2]}', String(value));
  expect(spec).toEqual({ a: value, b: String(value), c: [2] });
});

test('any text gives text or a RenderError', () => {
  const syntax = fc.array(fc.constantFrom('${', '${REGION', '${P', '}', ':=', ...'$:#%/ 1a\n'), { maxLength: 14 });
  const property = fc.property(syntax, (pieces) => {
    try {
      return typeof fillInText(pieces.join(''), variables) === 'string';
    } catch (error) {
      return error instanceof RenderError;
    }
  });
  fc.assert(property, seeded);
});

import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { render, RenderError } from './render.ts';
import { substitute } from './substitute.ts';

const variables = new Map(Object.entries({ A: 'knockOn', P: 'img/app.tar.gz', U: 'né', E: '' }));
const seeded = { seed: 6, numRuns: 2000 };

/** What clusterctl v1.12.10 gives, one `input -> output` between bars. */
const OBSERVED = [
  '${A} -> knockOn | ${ A } -> knockOn | ${A } -> knockOn | ${E} -> ',
  '$A -> $A | $(A) -> $(A) | $ -> $ | a\\\\b\\/c -> a\\\\b\\/c',
  '$$ -> $ | $${A} -> ${A} | $$${A} -> $knockOn | $$(A) -> $(A)',
  '${X=d} -> d | ${X:=d} -> d | ${X:-d} -> d | ${E=d} -> d | ${A:=d} -> knockOn',
  '${X:?d} -> d | ${X:+d} -> d | ${A:+d} -> knockOn',
  '${X:=:8443} -> :8443 | ${X:=""} -> "" | ${X:=a$$b} -> a$$b | ${A:={a}} -> knockOn}',
  '${X:=a${A}b} -> aknockOnb | ${X:=${Y:=z}} -> z | ${X:=${Y}} -> ',
  '${#A} -> 7 | ${#U} -> 3',
  '${A^} -> KnockOn | ${A^^} -> KNOCKON | ${A,} -> knockOn | ${A,,} -> knockon',
  '${A:2} -> ockOn | ${A:2:3} -> ock | ${A:99} ->  | ${A:x} -> knockOn | ${A: -2} -> knockOn',
  '${P#*.} -> tar.gz | ${P##*.} -> gz | ${P##*/} -> app.tar.gz',
  '${P%.*} -> img/app.tar | ${P%%.*} -> img/app',
  '${P#???} -> /app.tar.gz | ${P#[a-j]} -> mg/app.tar.gz',
  '${P/./-} -> img/app-tar.gz | ${P//./-} -> img/app-tar-gz | ${P/./} -> img/apptar.gz',
  '${P/\\//-} -> img-app.tar.gz | ${P/*./-} -> img/app.tar.gz',
  '${P/#img/x} -> x/app.tar.gz | ${P/%gz/x} -> img/app.tar.x | ${P/%gz/} -> img/app.tar.gz',
  '${X:=d} ${X} -> d  | ${X/a/b} ->  | ${X#a} -> ',
].flatMap((row) => row.split(' | ').map((example) => example.split(' -> ')));

describe('substitute', () => {
  it.each(OBSERVED)('turns %s into "%s"', (input, output) => {
    expect(substitute(input, variables)).toBe(output);
  });

  it.each(['${X-d}', '${X+d}', '${}', '${A', '${A.B}', '${ X:=d }', '${P/.}'])('refuses %s, by line', (input) => {
    expect(() => substitute(`a: b\n${input}`, variables)).toThrow(/^line 2: not a valid variable/);
  });

  it.each(['${X}', '${X:=}', '${X^^}', '${#X}', '${X} ${X:=d}'])('needs a value for %s', (input) => {
    expect(() => substitute(input, variables)).toThrow('no value for the variables X');
  });

  it('names all missing variables, sorted', () => {
    expect(() => substitute('${Z} ${A} ${É} ${B} ${Z}', variables)).toThrow(/ B, Z, É$/);
  });

  it('refuses a negative length, deep nesting and runaway growth', () => {
    expect(() => substitute('${A:2:-1}', variables)).toThrow(/negative/);
    expect(() => substitute('${X:='.repeat(10_000), variables)).toThrow(/nested/);
    const growing = `${'${L//a/'.repeat(5)}a${'}'.repeat(5)}`;
    expect(() => substitute(growing, new Map([['L', 'a'.repeat(1000)]]))).toThrow(/over 64 MiB/);
  });

  const syntax = fc
    .array(fc.constantFrom('${', '${A', '${P', '}', '}', ...'$:=-#%/^,*?[]\\ 1aé\n'), { maxLength: 14 })
    .map((pieces) => pieces.join(''));

  it('gives text or a RenderError, whatever the input', () => {
    const outcome = (text) => {
      try {
        return typeof substitute(text, variables) === 'string';
      } catch (error) {
        return error instanceof RenderError;
      }
    };
    fc.assert(fc.property(syntax, outcome), seeded);
  });

  it('reads neither values nor escaped text as syntax', () => {
    fc.assert(
      fc.property(syntax, (text) => {
        expect(substitute('${V}', new Map([['V', text]]))).toBe(text);
        expect(substitute('${A/knockOn/${V}}', new Map([...variables, ['V', text]]))).toBe(text);
        expect(substitute(text.split('$').join('$$'), variables)).toBe(text);
      }),
      seeded,
    );
  });
});

describe('render', () => {
  const text = 'apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\ndata:\n  key: ${V}\n';

  it('reads a BOM and CRLF like clean text', () => {
    const objects = render(`\uFEFF${text.replaceAll('\n', '\r\n')}`, new Map([['V', 'x']]));
    expect(objects).toEqual([{ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'a' }, data: { key: 'x' } }]);
  });

  it.each(['"hunter2', '*hunter2', 'hunter2: a: b', '[hunter2'])('does not quote the value %s', (value) => {
    expect(() => render(text, new Map([['V', value]]))).toThrow(
      /^with its variables replaced, line \d+: (?!.*hunter2)/,
    );
  });
});

import fc from 'fast-check';
import { expect, test } from 'vitest';
import { hotFileFault } from './hot-files.ts';

test.for([
  ['clientSecret', 'abc\r\n', 'ends in a line break'],
  ['authenticatedEmails', '\uFEFFa@x', 'byte order mark'],
  ['authenticatedEmails', '# staff\na@x\n\nb@x, c@x', 'at line 4'],
  ['htpasswd', 'a:{SHA}x\r\nb:$apr1$x', 'at line 2'],
])('%s holding %j', ([field, text, fault]) => {
  expect(hotFileFault(field, text)).toContain(fault);
});

test('no fault quotes the file', () => {
  const texts = fc
    .array(fc.constantFrom('zqz', '"', ',', ':', '\n', '\r', ' ', '#', '{SHA}'))
    .map((all) => all.join(''));
  const fields = fc.constantFrom('clientSecret', 'authenticatedEmails', 'htpasswd');
  fc.assert(
    fc.property(fields, texts, (field, text) => !hotFileFault(field, text)?.includes('zqz')),
    { seed: 4, numRuns: 1000 },
  );
});

import fc from 'fast-check';
import { expect, test } from 'vitest';
import { hotFileFault } from './hot-files.ts';
import { nextKnownUsers } from './known-users.ts';

const file = (...users) => users.map((user) => `${user}:{SHA}xxxx\n`).join('');
const next = (before, htpasswd, cookie = 'one', deployedLogouts = 0) =>
  nextKnownUsers(before, { htpasswd, cookie, deployedLogouts });
const both = next(undefined, file('ann', 'bob')).known;

test.for([
  ['a removal', file('ann'), true],
  ['a line that is commented out', `${file('ann')}#${file('bob')}`, true],
  ['a rename', file('ann', 'rob'), true],
  ['an empty file', '', true],
  ['a removal beside a garbled line', 'ann:plain\n', true],
  ['a new user, and another order', file('cy', 'bob', 'ann'), false],
  ['a new password', `${file('ann')}bob:{SHA}yyyy`, false],
  ['a garbled password', `${file('ann')}bob:plain`, false],
  ['a file as Notepad saves it', `\uFEFF${file('ann', 'bob').replaceAll('\n', '\r\n')}`, false],
  ['a missing Secret', undefined, false],
])('%s', ([, htpasswd, logsOut]) => {
  const after = next(both, htpasswd);
  expect([after.logsOut, hotFileFault('htpasswd', after.known.htpasswd)]).toEqual([logsOut, undefined]);
  expect(next(after.known, htpasswd)).toEqual({ known: after.known, logsOut: false });
});

test('a cookie secret that comes with the removal is used', () => {
  expect(next(both, file('ann'), 'two').known).toMatchObject({ current: ['two'], retired: ['one'] });
});

test('losing the state after a logout retires the given secret again', () => {
  expect(next(undefined, file('ann'), 'one', 1)).toMatchObject({
    logsOut: true,
    known: { logouts: 2, retired: ['one'] },
  });
});

test('no cookie secret that was given while a removed user could log in is ever used again', () => {
  const step = fc.record({ users: fc.subarray(['ann', 'bob']), cookie: fc.constantFrom('one', 'two', 'three', null) });
  fc.assert(
    fc.property(fc.array(step, { maxLength: 12 }), (steps) => {
      let known;
      const signedFor = { ann: new Set(), bob: new Set() };
      const unsafe = new Set();
      for (const { users, cookie } of steps) {
        ({ known } = nextKnownUsers(known, {
          htpasswd: file(...users),
          cookie: cookie ?? undefined,
          deployedLogouts: 0,
        }));
        for (const [user, cookies] of Object.entries(signedFor)) {
          if (!users.includes(user)) cookies.forEach((each) => unsafe.add(each));
          else if (cookie) cookies.add(cookie);
        }
        expect(known.retired).toEqual(expect.arrayContaining([...unsafe]));
      }
    }),
    { seed: 4, numRuns: 500 },
  );
});

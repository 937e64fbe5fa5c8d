import { spawnSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { parseConfig } from '../../../src/controllers/oauth2-proxy/config.ts';
import { cookieSecretFault, generateCookieSecret } from '../../../src/controllers/oauth2-proxy/cookie-secret.ts';
import { hotFileFault } from '../../../src/controllers/oauth2-proxy/hot-files.ts';
import { nextKnownUsers } from '../../../src/controllers/oauth2-proxy/known-users.ts';
import { findProgram } from '../../support/programs.ts';

const program = await findProgram('oauth2-proxy', 'oauth2-proxy=7.15.1');
const folder = mkdtempSync(join(tmpdir(), 'knockon-oauth2-'));
afterAll(() => rmSync(folder, { recursive: true }));

const CONFIG = 'provider = "github"\nclient_id = "a"\nclient_secret = "b"\nemail_domains = ["*"]\n';

function fileWith(text: string): string {
  const file = join(folder, randomBytes(4).toString('hex'));
  writeFileSync(file, text);
  return file;
}

function accepts(config: string, cookieSecret: string): boolean {
  const env = { OAUTH2_PROXY_COOKIE_SECRET: cookieSecret };
  return spawnSync(program, [`--config=${fileWith(config)}`, '--config-test'], { env }).status === 0;
}

/** Only a real start reads these files. An address with no port ends it just after that. */
function reads(flag: string, text: string): boolean {
  const args = [`--config=${fileWith(CONFIG)}`, `--${flag}=${fileWith(text)}`, '--http-address=127.0.0.1'];
  const { stdout, stderr } = spawnSync(program, args, { env: { OAUTH2_PROXY_COOKIE_SECRET: 'a'.repeat(16) } });
  const output = `${stdout}${stderr}`;
  return output.includes('missing port') && !output.includes('error reading');
}

describe.skipIf(!program)('the real oauth2-proxy', () => {
  const bytes = (length) => Buffer.alloc(length, 0xfb);
  const candidates = [
    ...[0, 15, 16, 21, 22, 23, 24, 32, 33, 42, 43, 44, 64].map((length) => 'a'.repeat(length)),
    ...[16, 24, 32].flatMap((length) => {
      const [standard, urlSafe] = [bytes(length).toString('base64'), bytes(length).toString('base64url')];
      return [standard, urlSafe, `${urlSafe}=`, `${urlSafe}\r\n`, `${urlSafe}=\n`, `${urlSafe} `];
    }),
    'é'.repeat(8),
    'é'.repeat(24),
    `${'a'.repeat(16)}\n`,
  ];

  test('accepts exactly the cookie secrets that knockon does', () => {
    const ours = candidates.filter((text) => !cookieSecretFault(Buffer.from(text)));
    expect(candidates.filter((text) => accepts(CONFIG, text))).toEqual(ours);
    expect(accepts(CONFIG, String(generateCookieSecret()))).toBe(true);
  });

  test.for([
    [
      'authenticatedEmails',
      'authenticated-emails-file',
      [
        '',
        'a@x\r\n \n B@x ',
        '# a, "b\na@x',
        'a@x,A\nb@x,"B, C"',
        '"a@x"',
        'a@x\nb@x,c@x',
        'a@x\n"b@x',
        'a"b@x',
        '"a@x" ',
      ],
    ],
    [
      'htpasswd',
      'htpasswd-file',
      [
        'a:{SHA}xxxx\r\n\n# b\nc:$2y$05$xxxx\n',
        'a:$apr1$xxxx',
        'a:{SHA}xxxx\nb',
        'a:{SHA}xxxx\n \n',
        'a:{SHA}xxxx:c',
        'a:{SHA}xxxx\nb:password',
      ],
    ],
  ])('reads exactly the %s files that knockon accepts', ([field, flag, texts]) => {
    expect(texts.filter((text) => reads(flag, text))).toEqual(texts.filter((text) => !hotFileFault(field, text)));
  });

  test("reads no htpasswd file without a user, but reads knockon's in its place", () => {
    const { known } = nextKnownUsers(undefined, { htpasswd: '# a', cookie: undefined, deployedLogouts: 0 });
    expect([reads('htpasswd-file', '# a'), reads('htpasswd-file', known.htpasswd)]).toEqual([false, true]);
  });

  test('reads a config with a byte order mark and CRLF only as knockon writes it', () => {
    const typed = `\uFEFF${CONFIG.replaceAll('\n', '\r\n')}`;
    expect(accepts(typed, 'a'.repeat(16))).toBe(false);
    expect(accepts(parseConfig(typed).text, 'a'.repeat(16))).toBe(true);
  });

  test('ignores the case of a setting, and an empty variable', () => {
    expect(accepts(`${CONFIG}Cookie_Secret = "${'a'.repeat(16)}"`, '')).toBe(true);
  });
});

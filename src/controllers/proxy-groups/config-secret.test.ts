import fc from 'fast-check';
import { expect, it } from 'vitest';
import { CONFIG_FILE, formatConfig, readConfig } from './config-secret.ts';

const stored = (config) => {
  const { annotations, data } = formatConfig(config);
  return { metadata: { annotations }, data };
};

it('reads back what it wrote, with the key in the data alone', () => {
  const mark = { at: 2, pods: ['uid'] };
  const key = { id: 'k', value: 'hush', issuedAt: 1, replaces: '' };
  const config = { settings: { Hostname: 'a-0' }, key, changed: mark, reconfigured: mark };
  expect(readConfig(stored(config))).toEqual(config);
  expect(JSON.stringify(stored(config).metadata)).not.toContain('hush');
});

it('makes of any edit something that it can write and read again', () => {
  const text = fc.oneof(fc.string(), fc.json());
  const names = fc.constantFrom('knockon.dev/auth-key', 'knockon.dev/changed', 'knockon.dev/reconfigured');
  fc.assert(
    fc.property(text, fc.dictionary(names, text), (file, annotations) => {
      const edited = { metadata: { annotations }, data: { [CONFIG_FILE]: Buffer.from(file).toString('base64') } };
      const once = stored(readConfig(edited));
      expect(stored(readConfig(once))).toEqual(once);
    }),
    { seed: 5 },
  );
});

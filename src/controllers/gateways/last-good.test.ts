import { describe, expect, it, vi } from 'vitest';
import { stateOfData } from '../../sources/content.ts';
import { DigestKey } from '../../sources/key.ts';
import { LastGood } from './last-good.ts';

/** A Secret's text is `bad`, or the time at which its certificate expires. */
function setUp(quietPeriod = 0) {
  const key = new DigestKey();
  const contents = new Map();
  const parse = vi.fn((data) => {
    const expiresAt = Number(data.get('crt'));
    return expiresAt ? { value: { usableFrom: 0, expiresAt } } : { problem: 'bad' };
  });
  const memory = new LastGood({ keys: ['crt'], parse, quietPeriod });
  const idOf = (name) => ({ kind: 'Secret', namespace: 'ns', name });
  const sources = { content: async (_view, { name }) => contents.get(name) };
  return {
    parse,
    contents,
    write(name, crt, seenAt = 0, other = '') {
      const data = new Map(Object.entries({ crt: Buffer.from(String(crt)), other: Buffer.from(other) }));
      contents.set(name, { data, state: { ...stateOfData(key, idOf(name), data), seenAt }, metadata: { name } });
    },
    async read(now, names = ['a']) {
      const { bySecret, changesAt } = await memory.read(sources, undefined, names.map(idOf), now);
      return { expiresAt: bySecret.get('ns/a')?.good?.expiresAt, problem: bySecret.get('ns/a')?.problem, changesAt };
    },
  };
}

describe('the last good certificate', () => {
  it('parses only the one of 1,000 Secrets whose consumed keys changed', async () => {
    const { parse, write, read } = setUp();
    const names = Array.from({ length: 1000 }, (_, n) => `s${n}`);
    for (const name of names) write(name, 9000);
    await read(1, names);
    write('s1', 9999);
    write('s2', 9000, 0, 'an unread key');
    await read(2, names);
    expect(parse).toHaveBeenCalledTimes(1001);
  });

  it('outlasts a broken renewal until it expires itself', async () => {
    const { write, read } = setUp();
    write('a', 9000);
    await read(1);
    write('a', 'bad');
    expect(await read(2)).toEqual({ expiresAt: 9000, problem: 'bad', changesAt: 9000 });
    expect(await read(9000)).toEqual({ problem: 'bad', changesAt: Infinity });
  });

  it.each(['deleted', 'unreferenced'])('is forgotten once its Secret is %s', async (how) => {
    const { contents, write, read } = setUp();
    write('a', 9000);
    await read(1);
    if (how === 'deleted') contents.delete('a');
    await read(2, how === 'deleted' ? ['a'] : []);
    write('a', 'bad');
    expect((await read(3)).expiresAt).toBeUndefined();
  });

  it('takes a first certificate at once, a renewal after the quiet period, and a restless one in the end', async () => {
    const { write, read } = setUp(100);
    write('a', 9000, 10);
    expect((await read(10)).expiresAt).toBe(9000);
    write('a', 9001, 20);
    expect(await read(20)).toMatchObject({ expiresAt: 9000, changesAt: 120 });
    expect((await read(120)).expiresAt).toBe(9001);
    const served = [];
    for (let now = 200; now <= 700; now += 50) {
      write('a', 9000 + now, now);
      served.push((await read(now)).expiresAt);
    }
    expect(served).toEqual([...Array(10).fill(9001), 9700]);
  });
});

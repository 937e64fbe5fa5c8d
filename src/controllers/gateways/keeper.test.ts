import { expect, onTestFinished, test, vi } from 'vitest';
import { EndpointKeeper } from './keeper.ts';
import { EndpointError } from './proxy.ts';

const clock = {
  elapsed: () => Date.now(),
  after(delay, action) {
    const timer = setTimeout(action, delay);
    return () => clearTimeout(timer);
  },
};

/** The seconds from the end of each failed sync to the start of the next. */
async function waitsAfter(failure) {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  const waits = [];
  let failedAt;
  const sync = async (_desired, changes) => {
    if (failedAt) waits.push((Date.now() - failedAt) / 1000);
    await failure(changes);
    failedAt = Date.now();
    throw new EndpointError('Unreachable', 'no answer');
  };
  const nothing = () => undefined;
  const gate = { before: nothing, after: nothing };
  const options = { clock, log: { warn: nothing }, gate, onSync: nothing, onReport: nothing };
  const keeper = new EndpointKeeper({ signature: 'a', desired: {}, proxy: { sync } }, options);
  await vi.advanceTimersByTimeAsync(200_000);
  keeper.stop();
  return waits.slice(0, 7);
}

test.for([
  ['hangs', () => new Promise((resolve) => setTimeout(resolve, 5000))],
  ['dies in each push', (changes) => changes.attempt({}, async () => undefined)],
])('an endpoint that %s is asked less and less often', async ([, failure]) => {
  expect(await waitsAfter(failure)).toEqual([1, 2, 4, 8, 16, 30, 30]);
});

test('an endpoint that is down is asked twice a second', async () => {
  expect(await waitsAfter(() => undefined)).toEqual(Array(7).fill(0.5));
});

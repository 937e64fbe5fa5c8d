import { setTimeout as delay } from 'node:timers/promises';

/** Polls until `check` gives something truthy without throwing, and returns that. */
export async function until<T>(
  check: () => T | Promise<T>,
  { timeout = 90_000, interval = 100 } = {},
): Promise<NonNullable<T>> {
  const giveUpAt = Date.now() + timeout;
  const gaveUp = new Error(`gave up waiting for ${String(check).replace(/\s+/g, ' ').slice(0, 200)}`);
  for (;;) {
    try {
      const result = await check();
      if (result) return result;
    } catch (error) {
      gaveUp.cause = error;
    }
    if (Date.now() > giveUpAt) throw gaveUp;
    await delay(interval);
  }
}

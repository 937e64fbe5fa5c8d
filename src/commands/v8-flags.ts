import { setFlagsFromString } from 'node:v8';

/** V8 sizes its heap for the machine, and lets garbage pile up to several times what is live. */
export function collectSooner(): void {
  setFlagsFromString('--semi-space-growth-factor=1');
  setFlagsFromString('--heap-growing-percent=45');
}

// V8 sizes its heap for the machine, and lets garbage pile up to several times what is live. These flags are set here,
// not on the command line, so that they hold however knockon is started. docs/performance.md says what each is worth.
import { setFlagsFromString } from 'node:v8';
import type { ControllerName } from '../controllers/names.ts';

const COLLECT_OLD_SOONER = '--heap-growing-percent=45';
const KEEP_YOUNG_SMALL = '--semi-space-growth-factor=1';
// Maglev, the lighter optimiser, stays on. It gains nearly as much on this code, and compiles in far less memory.
const NO_TURBOFAN = '--no-turbofan --no-wasm-tier-up --no-wasm-dynamic-tiering';

export function tuneForOperator(controllers: readonly ControllerName[]): void {
  setFlagsFromString(COLLECT_OLD_SOONER);
  // The other controllers make much more garbage, so these would cost them too much CPU.
  if (controllers.some((name) => name !== 'workloads')) return;
  setFlagsFromString(KEEP_YOUNG_SMALL);
  setFlagsFromString(NO_TURBOFAN);
}

/** For a command that reads a whole cluster at once. */
export function collectSooner(): void {
  setFlagsFromString(COLLECT_OLD_SOONER);
  setFlagsFromString(KEEP_YOUNG_SMALL);
}

import { type ChildProcess, spawn, type SpawnOptions } from 'node:child_process';
import { accessSync, constants, statSync } from 'node:fs';
import { delimiter, join } from 'node:path';

/** Starts a program that cannot outlive this process, however it ends: a watchdog kills it when our pipe closes. */
export function spawnTied(program: string, args: readonly string[], options: SpawnOptions = {}): ChildProcess {
  // In a group of its own, so that Ctrl-C reaches only us, and we stop things in order.
  const child = spawn(program, args, { ...options, detached: true });
  if (child.pid !== undefined) {
    const watchdog = spawn('/bin/sh', ['-c', 'read line || kill -s KILL -- "-$0"', String(child.pid)], {
      detached: true,
      stdio: ['pipe', 'ignore', 'ignore'],
    });
    watchdog.stdin.on('error', () => undefined);
    child.once('exit', () => watchdog.stdin.end('ended\n'));
  }
  return child;
}

export function hasEnded(child: ChildProcess): boolean {
  return child.pid === undefined || child.exitCode !== null || child.signalCode !== null;
}

/** Signals a program from `spawnTied` and all that it started, and resolves when it has ended. */
export function stopProcess(child: ChildProcess, signal: NodeJS.Signals = 'SIGKILL'): Promise<void> {
  return new Promise((resolve) => {
    if (child.pid === undefined || hasEnded(child)) return resolve();
    child.once('exit', () => resolve());
    process.kill(-child.pid, signal);
  });
}

export function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

export function findOnPath(name: string, path = process.env.PATH ?? ''): string | undefined {
  return path
    .split(delimiter)
    .filter(Boolean)
    .map((folder) => join(folder, name))
    .find(isProgram);
}

import type { Action } from '../../../delivery/workload-state/state.ts';
import type { Reference } from '../../../sources/reference.ts';
import type { RolloutStatus } from '../kinds/kind.ts';

/** How a workload asks to get changes. */
export type Mode =
  { action: 'restart' | 'refresh' | 'evict' | 'notify' | 'rerun' } | HttpMode | { action: 'signal'; signal: string };

export interface HttpMode {
  action: 'http';
  /** Absent: POST. */
  method?: 'GET' | 'PUT';
  https?: true;
  port: number | string;
  path: string;
}

const MODE_SPELLINGS = 'restart, refresh, http://:PORT/PATH, signal:SIGHUP, evict, notify or never';

/** Those that programs use to mean "reload". The rest end or stop a process. */
const SIGNALS = ['HUP', 'USR1', 'USR2', 'WINCH', 'ALRM', 'CONT'];

export function parseMode(text: string): Mode | 'never' | { problem: string } {
  const value = text.trim();
  const word = value.toLowerCase();
  if (word === 'never') return 'never';
  if (word === 'restart' || word === 'refresh' || word === 'evict' || word === 'notify') return { action: word };
  if (/^signal\s*:/.test(word)) {
    const signal = value.replace(/^signal\s*:\s*(sig)?/i, '').toUpperCase();
    if (SIGNALS.includes(signal)) return { action: 'signal', signal };
    return { problem: `the signal must be one of ${SIGNALS.map((name) => `SIG${name}`).join(', ')}` };
  }
  const [, method = 'POST', url] = /^(?:([a-z]+)\s+)?(https?:[^]*)$/i.exec(value) ?? [];
  return url ? parseCall(method.toUpperCase(), url) : { problem: `it must be ${MODE_SPELLINGS}` };
}

function parseCall(method: string, url: string): HttpMode | { problem: string } {
  if (method !== 'GET' && method !== 'POST' && method !== 'PUT')
    return { problem: 'the method must be GET, POST or PUT' };
  const [, secure, port = '', path = '/'] = /^http(s?):\/\/:([a-z0-9-]{1,15})(\/[!-~]{0,1000})?$/i.exec(url) ?? [];
  const call: Omit<HttpMode, 'port'> = {
    action: 'http',
    path,
    ...(method !== 'POST' && { method }),
    ...(secure && { https: true }),
  };
  if (/[a-z]/i.test(port)) return { ...call, port: port.toLowerCase() };
  if (Number(port) >= 1 && Number(port) <= 65_535) return { ...call, port: Number(port) };
  return {
    problem: 'write a port and a path but no host, like http://:9090/-/reload, since only the pod itself is called',
  };
}

export function formatMode(mode: Mode): string {
  if (mode.action === 'http')
    return `${mode.method ? `${mode.method} ` : ''}http${mode.https ? 's' : ''}://:${mode.port}${mode.path}`;
  return mode.action === 'signal' ? `signal:SIG${mode.signal}` : mode.action;
}

export function isHot(action: Action | Mode['action']): action is 'refresh' | 'http' | 'signal' {
  return action === 'refresh' || action === 'http' || action === 'signal';
}

/** Where a new fingerprint would replace no pod, a restart is an eviction. */
export function byMeansOf<Chosen extends ReturnType<typeof actionFor>>(
  { evictsBecause }: RolloutStatus,
  chosen: Chosen,
): Chosen {
  if (chosen.action !== 'restart' || !evictsBecause) return chosen;
  return { ...chosen, action: 'evict', why: chosen.why ? `${chosen.why}, and ${evictsBecause}` : evictsBecause };
}

/** What one change takes: the mode's own action, unless that is a reload which cannot reach the process. */
export function actionFor(
  mode: Mode,
  changed: readonly Reference[],
  immutable: boolean,
): { action: Mode['action']; why?: string } {
  if (!isHot(mode.action)) return { action: mode.action };
  if (immutable) return { action: 'restart', why: 'a running pod never sees an immutable source change' };
  const fixed = changed.find(({ live }) => !live);
  return fixed ? { action: 'restart', why: `a reload cannot change the ${fixed.route}` } : { action: mode.action };
}

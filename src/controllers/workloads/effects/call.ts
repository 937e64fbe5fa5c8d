// Tells one pod to reload, by HTTP or by a signal.
import { once } from 'node:events';
import http, { type IncomingMessage } from 'node:http';
import https from 'node:https';
import { isIP } from 'node:net';
import { type CallResult, resultOfStatus } from '../../../delivery/pod-progress.ts';
import type { OwnedPod } from '../../../delivery/pods.ts';
import type { Client } from '../../../kube/client.ts';
import { type Clock, SECOND } from '../../../kube/clock.ts';
import { trusting } from '../../../kube/connections.ts';
import { hasStatus, messageOf } from '../../../kube/errors.ts';
import type { ExecResult } from '../../../kube/exec.ts';
import type { HttpMode } from '../policy/mode.ts';
import type { CallOptions } from '../policy/policy.ts';
import type { CallSecrets } from './call-secrets.ts';

/** Within the time that knockon has to finish when it is stopped. */
const DEADLINE = 15 * SECOND;
const LARGEST_HEADERS = 300 * 1024;

type Target = Omit<HttpMode, 'action'> & CallSecrets & Pick<CallOptions, 'serverName' | 'skipVerify'>;

/** Calls the pod's own address, and reads nothing but the status, so nothing else is reached or learned. */
export async function callPod(clock: Clock, pod: OwnedPod, target: Target): Promise<CallResult> {
  const port = typeof target.port === 'number' ? target.port : pod.namedPorts.get(target.port);
  const host = pod.address ?? '';
  if (port === undefined) return { refused: `it has no port named ${target.port}, which on-change names` };
  if (!isIP(host)) return { unanswered: 'it has no address', reached: false };
  let reached = false;
  let cancelDeadline = (): void => undefined;
  try {
    // People try the URL with curl, which passes over faults in a reply's headers. undici cannot, and Node's client can.
    const request = (target.https ? https : http).request({
      insecureHTTPParser: true,
      maxHeaderSize: LARGEST_HEADERS,
      host,
      port,
      method: target.method ?? 'POST',
      path: target.path,
      headers: {
        'user-agent': 'knockon',
        ...(target.authorization && { authorization: target.authorization }),
        ...(target.serverName && { host: `${target.serverName}:${port}` }),
      },
      ...trusting(target.ca),
      servername: target.serverName,
      rejectUnauthorized: !target.skipVerify,
      agent: false,
    });
    cancelDeadline = clock.after(DEADLINE, () => request.destroy(new Error(`no answer within ${DEADLINE / SECOND}s`)));
    request.once('socket', (socket) => socket.once('connect', () => (reached = true)));
    // What goes wrong after the status does not matter.
    request.on('error', () => undefined);
    const [response] = (await once(request.end(), 'response')) as [IncomingMessage];
    response.destroy();
    return resultOfStatus(response.statusCode ?? 0);
  } catch (error) {
    const { code, rawPacket } = error as { code?: string; rawPacket?: Buffer };
    if (/CERT|UNABLE_TO_|INVALID_(CA|PURPOSE)/.test(code ?? '') && !code?.startsWith('ERR_SSL'))
      return { refused: `its certificate does not fit reload-ca and reload-server-name (${code})` };
    if (/^(EPROTO|ERR_SSL)/.test(code ?? ''))
      return {
        refused: `the TLS handshake failed (${code}), so the port speaks plain HTTP, or wants a client certificate`,
      };
    if (!rawPacket) return { unanswered: code ?? messageOf(error), reached };
    // Even the lenient parser refuses some headers that curl takes.
    const [, status] = /^HTTP\/[\d.]+ +([2-9]\d\d)\s/i.exec(rawPacket.toString('latin1', 0, 100)) ?? [];
    return status
      ? resultOfStatus(Number(status))
      : { refused: 'its reply is not plain HTTP, so the port in on-change is wrong' };
  } finally {
    cancelDeadline();
  }
}

/** Runs `kill` in each container. That it succeeds shows that the signal was sent, not what the app made of it. */
export async function signalPod(
  client: Client,
  pod: OwnedPod,
  containers: readonly string[],
  signal: string,
): Promise<CallResult> {
  const { exec } = await import('../../../kube/exec.ts');
  for (const container of containers) {
    try {
      const run = (...command: string[]): Promise<ExecResult> =>
        exec(client.transport, pod.metadata, container, command, DEADLINE);
      const direct = await run('kill', `-${signal}`, '1');
      // Slim images have no kill program, but every shell has it built in.
      const result = isNotFound(direct) ? await run('sh', '-c', `kill -s ${signal} 1`) : direct;
      if (result.exitCode !== 0) return resultOfFailedKill(result, container);
    } catch (error) {
      if (hasStatus(error, 403)) return { refused: 'knockon may not exec in pods. Set the chart value allowSignals' };
      return { unanswered: messageOf(error), reached: false };
    }
  }
  return { accepted: true };
}

function isNotFound({ exitCode, message }: ExecResult): boolean {
  return exitCode === 126 || exitCode === 127 || /executable file.*not found/.test(message);
}

export function resultOfFailedKill(result: ExecResult, container: string): CallResult {
  const { exitCode } = result;
  if (isNotFound(result))
    return {
      refused: `container ${container} has no kill program on its PATH, and no sh. Add one, or use another on-change`,
    };
  // Above 128 it was itself ended by a signal, as when its container stops.
  if (exitCode !== undefined && exitCode < 128)
    return {
      refused: `kill ended with code ${exitCode} in container ${container}. Its user must be allowed to signal PID 1`,
    };
  return { unanswered: `kill could not run in container ${container}`, reached: false };
}

import type { Socket } from 'node:net';
import { TLSSocket } from 'node:tls';
import { type Clock, SECOND } from '../../../kube/clock.ts';
import { EndpointError, Refusal } from '../proxy.ts';
import { Dialer, type TlsAccess } from './dialer.ts';
import type { RequestLimit } from './request-limit.ts';

/** Runs commands, separated by `;`, and gives their replies. The payload belongs to the last. */
export type SendCommand = (command: string, payload?: string) => Promise<string>;

const DEADLINE = 5 * SECOND;
const LARGEST_REPLY = 32 * 1024 * 1024;

/** The text for the wire. A blank line would end the payload, and the lines after it would run as commands. */
export function formatRequest(command: string, payload?: string): string {
  const lines = payload?.trimEnd().split('\n');
  if (/[^ -~]|[<\\]/.test(command) || lines?.some((line) => !/^[-\w+/=.*][-\w+/=.* ]*$/.test(line)))
    throw new Refusal('it holds text that is not safe to send to HAProxy');
  return lines ? `${command} <<\n${lines.join('\n')}\n\n` : `${command}\n`;
}

/** The reply to each command ends with an empty line. */
function isWhole(reply: string, command: string): boolean {
  const text = `\n${reply}`;
  return text.endsWith('\n\n') && text.split('\n\n').length > command.split(';').length;
}

/** Each request has a connection of its own, whose end marks the end of the reply: no text in a reply can forge that. */
export function socketAt(address: string, clock: Clock, limit: RequestLimit, tls?: TlsAccess): SendCommand {
  const dialer = new Dialer(address, tls);
  return (command, payload) =>
    new Promise((resolve, reject) => {
      const request = formatRequest(command, payload);
      const tooLarge = limit.whyTooLarge(request.length);
      if (tooLarge) throw new Refusal(tooLarge);
      const connection = dialer.take();
      const { socket } = connection;
      const chunks: Buffer[] = [];
      const fail = (error: Error): void => {
        cancelDeadline();
        socket.destroy();
        dialer.release(socket);
        reject(error);
      };
      const unreachable = (cause: string): void => {
        if (connection.isReady) limit.unanswered(request.length);
        fail(new EndpointError('Unreachable', `cannot reach ${address}: ${cause}`));
      };
      const hungUp = (): void =>
        unreachable(
          `it hung up with no whole reply; is this HAProxy's admin socket${tls ? '' : ', and if it has TLS, is spec.haproxy.tlsSecret set'}?`,
        );
      const cancelDeadline = clock.after(DEADLINE, () => unreachable(`no answer within ${DEADLINE / SECOND}s`));

      socket.on('error', (error: NodeJS.ErrnoException) => {
        const fault = tls && describeTlsFault(error, socket);
        if (fault) fail(new EndpointError('Failed', `TLS with ${address} failed: ${fault}`));
        else if (connection.isReady) hungUp();
        else unreachable(error.code ?? error.message);
      });
      socket.on('data', (chunk: Buffer) => {
        if (socket.bytesRead <= LARGEST_REPLY) chunks.push(chunk);
        else fail(new EndpointError('Failed', `the reply from ${address} is larger than 32 MiB`));
      });
      socket.once('end', () => {
        const reply = Buffer.concat(chunks).toString('latin1');
        if (!isWhole(reply, command)) return hungUp();
        cancelDeadline();
        dialer.release(socket);
        limit.answered(request.length);
        resolve(reply);
      });
      void connection.ready.then(() => socket.write(request, (error) => error ?? dialer.openAhead()));
    });
}

/** Undefined for an error of the network, which may pass by itself. */
function describeTlsFault({ code = '', message }: NodeJS.ErrnoException, socket: Socket): string | undefined {
  if (socket instanceof TLSSocket && socket.authorizationError)
    return `${message.slice(0, 300)}; HAProxy's certificate must have that name, and be signed by ca.crt of spec.haproxy.tlsSecret`;
  if (/^ERR_SSL_.*ALERT/.test(code))
    return `HAProxy refuses the client certificate (${code}); tls.crt of spec.haproxy.tlsSecret must be in date, and signed by the ca-file of that bind line`;
  if (code.startsWith('ERR_SSL_')) return `what answers does not speak TLS (${code}); add "ssl" to its bind line`;
  return undefined;
}

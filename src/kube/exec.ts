import { randomBytes } from 'node:crypto';
import type { Writable } from 'node:stream';
import { Receiver } from 'ws';
import * as z from 'zod';
import { ConnectionError, messageOf } from './errors.ts';
import { parseJson } from './json.ts';
import type { ObjectName } from './objects.ts';
import { pathOf, pods } from './resources.ts';
import type { Transport } from './transport.ts';

declare module 'ws' {
  /** Turns the bytes of a WebSocket into `message` events. ws exports it, but its types leave it out. */
  export const Receiver: new (options: { maxPayload: number }) => Writable;
}

/** Each message begins with the number of its stream. This one carries the command's outcome. */
const STATUS_STREAM = 3;

/** With no exit code the command did not run, and `message` has the container runtime's reason. */
export interface ExecResult {
  exitCode: number | undefined;
  message: string;
}

const statusSchema = z.object({
  status: z.string(),
  message: z.string().default(''),
  details: z
    .object({ causes: z.array(z.object({ reason: z.string().optional(), message: z.string() })) })
    .optional()
    .catch(undefined),
});

/** Runs a command in a container, with no shell. Its output is dropped. */
export async function exec(
  transport: Transport,
  pod: ObjectName,
  container: string,
  command: readonly string[],
  deadline: number,
): Promise<ExecResult> {
  // The transport opens the WebSocket, since it knows the credentials and the proxy. Nothing is ever sent on it.
  const socket = await transport.stream({
    method: 'GET',
    path: pathOf(pods, pod, 'exec'),
    query: { container, stderr: true, command },
    // The server answers 406 to a request for JSON.
    accept: '*/*',
    upgrade: {
      protocol: 'websocket',
      headers: {
        'sec-websocket-version': '13',
        'sec-websocket-key': randomBytes(16).toString('base64'),
        'sec-websocket-protocol': 'v4.channel.k8s.io',
      },
    },
    deadline,
    neverRetry: true,
  });
  try {
    return await new Promise((resolve, reject) => {
      const fail = (cause: unknown): void => reject(new ConnectionError(`the exec failed: ${messageOf(cause)}`));
      const messages = socket.on('error', fail).pipe(new Receiver({ maxPayload: 1024 * 1024 }));
      messages.on('error', fail);
      for (const end of ['conclude', 'finish']) messages.once(end, () => fail('it ended with no result'));
      messages.on('message', (message: Buffer) => {
        if (message[0] !== STATUS_STREAM) return;
        const { data } = statusSchema.safeParse(parseJson(message.toString('utf8', 1)));
        if (!data) return;
        const code =
          data.status === 'Success' ? '0' : data.details?.causes.find(({ reason }) => reason === 'ExitCode')?.message;
        resolve({ exitCode: code === undefined ? undefined : Number(code), message: data.message });
      });
    });
  } finally {
    socket.destroy();
  }
}

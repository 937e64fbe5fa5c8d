import { WebSocket } from 'ws';
import * as z from 'zod';
import { ApiError, ConnectionError } from './errors.ts';
import { parseJson } from './json.ts';
import type { ObjectName } from './objects.ts';
import { pathOf, pods } from './resources.ts';
import { TRUST_ANY_GIVEN_CA } from './http.ts';
import type { Transport } from './transport.ts';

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
  const url = transport.url({ path: pathOf(pods, pod, 'exec'), query: { container, stderr: true } });
  for (const word of command) url.searchParams.append('command', word);
  const { headers, tls, proxyAgent } = await transport.credentials.identity();
  const socket = new WebSocket(url, 'v4.channel.k8s.io', {
    ...TRUST_ANY_GIVEN_CA,
    ...tls,
    headers,
    agent: proxyAgent,
    maxPayload: 1024 * 1024,
  });
  try {
    return await new Promise((resolve, reject) => {
      const fail = (cause: string): void => reject(new ConnectionError(`the exec failed: ${cause}`));
      setTimeout(() => fail('it did not end in time'), deadline).unref();
      socket.on('error', (error) => fail(error.message));
      socket.once('close', () => fail('it ended with no result'));
      socket.once('unexpected-response', (_request, { statusCode = 0 }) =>
        reject(new ApiError(statusCode, `the exec was refused with HTTP status ${statusCode}`)),
      );
      socket.on('message', (message: Buffer) => {
        if (message[0] !== STATUS_STREAM) return;
        const { data } = statusSchema.safeParse(parseJson(message.toString('utf8', 1)));
        if (!data) return;
        const code =
          data.status === 'Success' ? '0' : data.details?.causes.find(({ reason }) => reason === 'ExitCode')?.message;
        resolve({ exitCode: code === undefined ? undefined : Number(code), message: data.message });
      });
    });
  } finally {
    socket.terminate();
  }
}

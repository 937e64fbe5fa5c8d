import { randomInt } from 'node:crypto';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { createServer } from 'node:net';

/**
 * A loopback port that stays this process's own, also while its server is starting or stopped: a UDP socket of the same
 * number marks it as taken for others who ask here. The range lies above the ports that `fetch` refuses, and below
 * those that the system hands to outgoing connections.
 */
export async function claimPort(): Promise<number> {
  for (;;) {
    const port = randomInt(11_000, 30_000);
    const [mark, server] = [createSocket('udp4').unref(), createServer()];
    try {
      await once(mark.bind(port, '127.0.0.1'), 'listening');
      await once(server.listen(port, '127.0.0.1'), 'listening');
      await once(server.close(), 'close');
      return port;
    } catch (error) {
      mark.close();
      if ((error as NodeJS.ErrnoException).code !== 'EADDRINUSE') throw error;
    }
  }
}

import net from 'node:net';
import tls from 'node:tls';

export interface TlsAccess {
  secureContext: tls.SecureContext;
  /** The name that HAProxy's certificate must have, if that is not the address's host. */
  serverName: string | undefined;
}

export interface Connection {
  socket: net.Socket;
  /** Whether it is open, and with TLS, whether HAProxy's certificate has been verified. Nothing is sent before. */
  isReady: boolean;
  /** Resolves when `isReady` is set. If that never happens, the socket has the error. */
  ready: Promise<void>;
}

/**
 * Connections to one address, for requests that follow each other. Opening and closing them is half of our work in a
 * fill, so both are done while HAProxy is busy with a request. A host name is looked up once, so that a fill is not
 * thousands of look-ups, and all of it goes to one machine.
 */
export class Dialer {
  readonly #target: net.TcpNetConnectOpts;
  readonly #tls: tls.ConnectionOptions | undefined;
  #spare: Connection | undefined;
  #taken = 0;

  constructor(address: string, access?: TlsAccess) {
    const { hostname, port } = new URL(`tcp://${address}`);
    const host = hostname.replace(/^\[|\]$/g, '');
    const name = access?.serverName ?? host;
    this.#target = { host, port: Number(port), allowHalfOpen: true };
    this.#tls = access && {
      secureContext: access.secureContext,
      rejectUnauthorized: true,
      servername: net.isIP(name) ? undefined : name,
      checkServerIdentity: (_host, certificate) => tls.checkServerIdentity(name, certificate),
    };
  }

  /** The connection that was opened ahead, if it is still good, or a new one. */
  take(): Connection {
    this.#taken++;
    const spare = this.#spare;
    this.#spare = undefined;
    if (spare?.socket.readable) return spare;
    spare?.socket.destroy();
    return this.#open();
  }

  /** Opens the next connection, except after the first request, which is all that a poll makes. */
  openAhead(): void {
    if (this.#taken < 2 || this.#spare) return;
    this.#spare = this.#open();
    // A spare that fails is passed over, and the connection that replaces it reports the error.
    this.#spare.socket.on('error', () => undefined);
  }

  /** Closes a used connection once the next request is on its way. If none follows at once, the spare is closed too. */
  release(socket: net.Socket): void {
    const taken = this.#taken;
    setImmediate(() => {
      socket.destroy();
      if (this.#taken === taken) this.#spare?.socket.destroy();
    });
  }

  #open(): Connection {
    const options = this.#tls;
    // Resuming the first connection's session spares the rest of a fill the signatures of a full handshake.
    const socket: net.Socket = options
      ? tls.connect({ ...this.#target, ...options }).once('session', (session) => (options.session = session))
      : net.connect(this.#target);
    socket.setNoDelay().once('connect', () => (this.#target.host = socket.remoteAddress ?? this.#target.host));
    const connection: Connection = {
      socket,
      isReady: false,
      ready: new Promise((resolve) => {
        socket.once(options ? 'secureConnect' : 'connect', () => {
          connection.isReady = true;
          resolve();
        });
      }),
    };
    return connection;
  }
}

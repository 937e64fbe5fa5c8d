import type { Certificate, KeyPair } from '../certificates.ts';
import { EndpointError, Refusal } from '../proxy.ts';
import {
  type Binding,
  parseBindings,
  parseCaFiles,
  parseExpiry,
  parseFingerprints,
  parseNames,
  parseProcess,
  parseSerial,
  parseStores,
  quoteReply,
  type StoreList,
} from './replies.ts';
import { formatRequest, type SendCommand } from './socket.ts';

const SUCCESS = '\nSuccess!\n';

/** The commands of HAProxy's runtime API that we use, each with its reply checked. */
export class RuntimeApi {
  readonly #send: SendCommand;
  /** A transaction that the last inventory showed. It is aborted before our first write. */
  #leftover: string | undefined;

  constructor(send: SendCommand) {
    this.#send = async (command, payload) => {
      const reply = await send(command, payload);
      if (reply.startsWith('Permission denied'))
        throw new EndpointError('Failed', 'HAProxy denies permission; give its stats socket "level admin"');
      return reply;
    };
  }

  async process(): Promise<string> {
    return parseProcess(await this.#send('show info')) ?? fail("what answers is not HAProxy's admin socket");
  }

  async stores(): Promise<StoreList['names']> {
    const reply = await this.#send('show ssl cert');
    const { names, transaction } = parseStores(reply) ?? fail(`cannot list certificates: ${quoteReply(reply)}`);
    this.#leftover = transaction;
    return names;
  }

  async bindings(list: string): Promise<Binding[]> {
    const reply = await this.#send(`show ssl crt-list -n ${list}`);
    return (
      parseBindings(reply) ??
      fail(`spec.haproxy.crtList must name a crt-list as HAProxy's configuration does: ${quoteReply(reply)}`)
    );
  }

  async expiry(store: string): Promise<number | undefined> {
    return parseExpiry(await this.#send(`show ssl cert ${store}`));
  }

  async names(store: string): Promise<string[]> {
    return parseNames(await this.#send(`show ssl cert ${store}`));
  }

  /** Rejects if the store is then seen to hold another certificate. */
  async load(store: string, pair: KeyPair): Promise<void> {
    await this.#abortLeftover();
    const opened = await this.#send(...loadRequest(store, pair));
    if (!opened.includes(`Transaction created for certificate ${store}!`)) {
      // HAProxy has put our key into someone else's transaction, which must never be committed.
      this.#leftover = /^Transaction updated for certificate (\S+)!/m.exec(opened)?.[1];
      await this.#abortLeftover();
      throw new Refusal(quoteReply(opened.slice(opened.indexOf('\n'))));
    }
    const committed = await this.#send(`commit ssl cert ${store}; show ssl cert ${store}`);
    if (!committed.includes(SUCCESS)) {
      await this.#send(`abort ssl cert ${store}`);
      throw new Refusal(quoteReply(committed.split('Filename: ')[0] ?? ''));
    }
    if (showsAnother(committed, pair)) throw new Refusal('something else wrote to HAProxy during the transaction');
  }

  async bind(list: string, store: string, hosts: readonly string[]): Promise<void> {
    await this.#expect(SUCCESS, `add ssl crt-list ${list}`, [store, ...hosts].join(' '));
  }

  async unbind(list: string, { store, line }: Binding): Promise<void> {
    await this.#expect(`Entry '${store}' deleted`, `del ssl crt-list ${list} ${store}:${line}`);
  }

  async remove(store: string): Promise<void> {
    await this.#abortLeftover();
    await this.#expect(`Certificate '${store}' deleted!`, `del ssl cert ${store}`);
  }

  async caFiles(): Promise<StoreList> {
    const reply = await this.#send('show ssl ca-file');
    return parseCaFiles(reply) ?? fail(`cannot list CA files: ${quoteReply(reply)}`);
  }

  /** The fingerprints of the CAs in a file. */
  async authorities(file: string): Promise<string[]> {
    const reply = await this.#send(`show ssl ca-file ${file}`);
    return reply.startsWith('Filename: ')
      ? parseFingerprints(reply)
      : fail(`cannot read ${file}: ${quoteReply(reply)}`);
  }

  async createCaFile(file: string): Promise<void> {
    await this.#expect('New CA file created', `new ssl ca-file ${file}`);
  }

  async removeCaFile(file: string): Promise<void> {
    await this.#expect('deleted!', `del ssl ca-file ${file}`);
  }

  async replaceAuthorities(file: string, authorities: readonly Pick<Certificate, 'pem'>[]): Promise<void> {
    const leftover = (await this.caFiles()).transaction;
    if (leftover) await this.#send(`abort ssl ca-file ${word(leftover)}`);
    await this.#expect(`transaction created for CA ${file}!`, ...trustRequest(file, authorities));
    await this.#expect(SUCCESS, `commit ssl ca-file ${file}`);
  }

  async #abortLeftover(): Promise<void> {
    if (this.#leftover) await this.#send(`abort ssl cert ${word(this.#leftover)}`);
    this.#leftover = undefined;
  }

  async #expect(expected: string, command: string, payload?: string): Promise<void> {
    const reply = await this.#send(command, payload);
    if (!reply.includes(expected)) throw new Refusal(quoteReply(reply));
  }
}

function loadRequest(store: string, { pem, keyPem }: KeyPair): [command: string, payload: string] {
  return [`new ssl cert ${store}; set ssl cert ${store}`, pem + keyPem];
}

function trustRequest(
  file: string,
  authorities: readonly Pick<Certificate, 'pem'>[],
): [command: string, payload: string] {
  return [`set ssl ca-file ${file}`, authorities.map(({ pem }) => pem).join('')];
}

export function bytesToLoad(store: string, pair: KeyPair): number {
  return formatRequest(...loadRequest(store, pair)).length;
}

export function bytesToTrust(file: string, authorities: readonly Certificate[]): number {
  return formatRequest(...trustRequest(file, authorities)).length;
}

/** With very many names, `show ssl cert` can end before the fingerprint, which it prints after them. The serial comes first. */
function showsAnother(reply: string, { fingerprint, serial }: KeyPair): boolean {
  const fingerprints = parseFingerprints(reply);
  return fingerprints.length > 0 ? !fingerprints.includes(fingerprint) : (parseSerial(reply) ?? serial) !== serial;
}

/** For a name that someone else gave. */
function word(name: string): string {
  return /^[^\s;]+$/.test(name)
    ? name
    : fail('a transaction is open on a name that is not safe to send; abort it by hand');
}

function fail(message: string): never {
  throw new EndpointError('Failed', message);
}

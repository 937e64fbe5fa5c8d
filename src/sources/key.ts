import { createHmac, createSecretKey, type KeyObject, randomBytes } from 'node:crypto';
import QuickLRU from 'quick-lru';
import type { Client } from '../kube/client.ts';
import { ExplainedError, unlessStatus } from '../kube/errors.ts';
import { secrets } from '../kube/resources.ts';

export const KEY_SECRET = 'knockon-key';
const KEY_FIELD = 'key';
const KEY_LENGTH = 32;
const LONGEST_REMEMBERED = 4096;

/** Makes digests that tell nobody without the key anything about what they cover. */
export class DigestKey {
  /** Stored beside digests: one made under another key is unknown, not different. */
  readonly id: string;
  readonly #key: KeyObject;
  readonly #recent = new QuickLRU<string, string>({ maxSize: 200 });

  constructor(bytes: Uint8Array = randomBytes(KEY_LENGTH)) {
    this.#key = createSecretKey(bytes);
    this.id = this.digest('key id').slice(0, 8);
  }

  toBase64(): string {
    return this.#key.export().toString('base64');
  }

  /** 64 bits of HMAC-SHA-256, as 16 hex digits. Each part is framed by its length, so parts cannot run together. */
  digest(...parts: (string | Uint8Array)[]): string {
    const hmac = createHmac('sha256', this.#key);
    // Each update is a call into OpenSSL, which costs more than hashing a short part, so text is gathered first.
    let text = '';
    for (const part of parts) {
      text += `${Buffer.byteLength(part)}:`;
      if (typeof part === 'string') text += part;
      else {
        hmac.update(text).update(part);
        text = '';
      }
    }
    return hmac.update(text).digest().toString('hex', 0, 8);
  }

  /** The digest of a source's content, from its keys' `name=digest`. Every reconcile of a change asks for the same few. */
  digestOfSource(values: readonly string[]): string {
    const text = values.join();
    if (text.length > LONGEST_REMEMBERED) return this.digest('source', text);
    let digest = this.#recent.get(text);
    if (digest === undefined) this.#recent.set(text, (digest = this.digest('source', text)));
    return digest;
  }
}

/** Gives undefined if there is no key yet. */
export async function readKey(client: Client, namespace: string): Promise<DigestKey | undefined> {
  const secret = await client.get(secrets, { namespace, name: KEY_SECRET });
  if (!secret) return undefined;
  const bytes = Buffer.from(secret.data?.[KEY_FIELD] ?? '', 'base64');
  if (bytes.length < KEY_LENGTH) {
    throw new ExplainedError(
      `Secret ${namespace}/${KEY_SECRET} needs at least ${KEY_LENGTH} bytes under "${KEY_FIELD}"; delete it and knockon makes a new one, which restarts nothing`,
    );
  }
  return new DigestKey(bytes);
}

export async function readOrCreateKey(client: Client, namespace: string): Promise<DigestKey> {
  for (;;) {
    const key = await readKey(client, namespace);
    if (key) return key;
    await storeKey(client, namespace, new DigestKey());
  }
}

/** Does nothing if there is a key already. */
export async function storeKey(client: Client, namespace: string, key: DigestKey): Promise<void> {
  const data = { [KEY_FIELD]: key.toBase64() };
  const secret = { apiVersion: 'v1', kind: 'Secret', metadata: { namespace, name: KEY_SECRET }, data };
  await unlessStatus(client.create(secrets, secret), 409);
}

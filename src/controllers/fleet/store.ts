// Keeps what clusters were given, and the charts that were downloaded, in Secrets in knockon's namespace.
import { promisify } from 'node:util';
import { gunzip, gzip, gzipSync } from 'node:zlib';
import type { LoopContext } from '../../engine/loop.ts';
import { Multimap } from '../../engine/multimap.ts';
import { ownerReferenceTo } from '../../engine/owned.ts';
import { unlessStatus } from '../../kube/errors.ts';
import { parseJson } from '../../kube/json.ts';
import { secrets } from '../../kube/resources.ts';
import { sourceMetadata } from '../../sources/metadata.ts';
import type { Runtime } from '../controller.ts';
import { type Content, contentSchema } from './content.ts';
import { HubError } from './installation-status.ts';
import { fleetRegistrations, type Registration } from './schema.ts';

/** Its value is the registration's uid. */
const KEPT_FOR = 'knockon.dev/kept-for';
const FIELD = 'content';
export const LARGEST_SECRET = 1024 * 1024;
const LARGEST_CONTENT = 64 * 1024 * 1024;
/** Up to this size, compressing takes less than handing the work to another thread does. */
const QUICK_TO_COMPRESS = 16 * 1024;

type Owner = Pick<Registration, 'metadata'>;

/** Its failures are `HubError`s, since it is used in the middle of work on other clusters. */
export class Store {
  readonly #runtime: Runtime;
  /** By installation, the Secret that it last saved. Its status may not name that one yet. */
  readonly #inUse = new Map<string, string>();
  /** The same, by Secret. */
  readonly #users = new Multimap<string>();
  readonly #saving = new Map<string, Promise<boolean>>();

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  /** Gives the name of the Secret, which equal content shares. Undefined if it is too large to keep. */
  async save(ctx: LoopContext, owner: Owner, installation: string, content: Content): Promise<string | undefined> {
    const text = JSON.stringify(content);
    const name = `knockon-content-${this.#runtime.sources.key.digest('fleet content', owner.metadata.uid, text)}`;
    this.forget(installation);
    this.#inUse.set(installation, name);
    this.#users.add(name, installation);
    if (this.#has(name)) return name;
    const store = async (): Promise<boolean> =>
      text.length <= LARGEST_CONTENT && this.write(ctx, owner, name, await compress(text));
    const saving = this.#saving.get(name) ?? store().finally(() => this.#saving.delete(name));
    this.#saving.set(name, saving);
    return (await saving) ? name : undefined;
  }

  /** Undefined if it is gone or damaged. */
  async load(ctx: LoopContext, name: string | undefined): Promise<Content | undefined> {
    const bytes = name === undefined ? undefined : await this.read(ctx, name);
    const text = bytes && (await promisify(gunzip)(bytes, { maxOutputLength: 4 * LARGEST_CONTENT }).catch(() => ''));
    const content = parseJson(text?.toString() ?? '');
    // Not the schema's copy, which has its fields in another order, and so would get another name.
    return contentSchema.safeParse(content).success ? (content as Content) : undefined;
  }

  async read({ client }: LoopContext, name: string): Promise<Buffer | undefined> {
    const secret = await client.get(secrets, this.#place(name)).catch(onHub);
    const encoded = secret?.metadata.labels?.[KEPT_FOR] && secret.data?.[FIELD];
    return encoded ? Buffer.from(encoded, 'base64') : undefined;
  }

  /** False if the bytes do not fit. */
  async write({ client }: LoopContext, { metadata: owner }: Owner, name: string, bytes: Buffer): Promise<boolean> {
    if (bytes.length > LARGEST_SECRET) return false;
    if (this.#runtime.settings.dryRun) return true;
    const ownerReferences = [ownerReferenceTo({ resource: fleetRegistrations.resource, metadata: owner })];
    const metadata = { ...this.#place(name), labels: { [KEPT_FOR]: owner.uid }, ownerReferences };
    const data = { [FIELD]: bytes.toString('base64') };
    const secret = { apiVersion: 'v1', kind: 'Secret', metadata, type: 'knockon.dev/fleet', immutable: true, data };
    await unlessStatus(client.create(secrets, secret, { metadataOnly: true }), 409).catch(onHub);
    return true;
  }

  /** Deletes a registration's Secrets, but for those named and those that an installation has just saved. */
  async collect({ client }: LoopContext, owner: Owner, needed: ReadonlySet<string | undefined>): Promise<void> {
    const { cache, settings } = this.#runtime;
    const all = cache.list(sourceMetadata.Secret, {
      namespace: settings.operatorNamespace,
      where: ({ metadata }) => metadata.labels?.[KEPT_FOR] === owner.metadata.uid && !needed.has(metadata.name),
    });
    for (const { metadata } of all) if (!this.#users.has(metadata.name)) await client.delete(secrets, metadata);
  }

  forget(installation: string): void {
    const name = this.#inUse.get(installation);
    if (name) this.#users.delete(name, installation);
    this.#inUse.delete(installation);
  }

  #has(name: string): boolean {
    return this.#runtime.cache.get(sourceMetadata.Secret, this.#place(name)) !== undefined;
  }

  #place(name: string): { namespace: string; name: string } {
    return { namespace: this.#runtime.settings.operatorNamespace, name };
  }
}

function compress(text: string): Buffer | Promise<Buffer> {
  return text.length <= QUICK_TO_COMPRESS ? gzipSync(text) : promisify(gzip)(text);
}

function onHub(cause: unknown): never {
  throw new HubError('could not use a Secret on the hub', { cause });
}

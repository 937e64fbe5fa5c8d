import { unlessStatus } from './errors.ts';
import type { KubeObject, Manifest, Metadata, ObjectName } from './objects.ts';
import { pathOf, type Resource } from './resources.ts';
import { formatSelector, type LabelSelector } from './selectors.ts';
import type { Request, Transport } from './transport.ts';

export interface Query {
  /** Absent: all namespaces. */
  namespace?: string | undefined;
  labels?: LabelSelector | undefined;
  fieldSelector?: string | undefined;
  metadataOnly?: boolean | undefined;
  pageSize?: number | undefined;
  signal?: AbortSignal | undefined;
}

export interface Page<T> {
  items: T[];
  metadata: { resourceVersion: string; continue?: string };
}

export interface WriteOptions {
  subresource?: string;
  /** Asks for a reply that holds only metadata, which is cheaper for both ends. */
  metadataOnly?: boolean;
  /** The server checks the write and stores nothing. */
  dryRun?: boolean;
  /** The server refuses a field that it does not know, and does not just drop it. */
  strict?: boolean;
}

export type Write =
  { resource: Resource; stored: Metadata } | { resource: Resource; deleted: ObjectName & { uid?: string | undefined } };

export interface ClientOptions {
  fieldManager?: string;
  /** Gets a description of each write just before it is sent, and may throw to stop it. */
  beforeWrite?: ((description: string) => void) | undefined;
  afterWrite?: (write: Write) => void;
}

/** A JSON patch if it is a list, and otherwise a merge patch. */
export type Patch = object | readonly { op: string; path: string; value?: unknown }[];

export function metadataMediaType(kind: 'PartialObjectMetadata' | 'PartialObjectMetadataList'): string {
  return `application/json;as=${kind};g=meta.k8s.io;v=v1,application/json`;
}

/** Typed requests to one cluster. Every read here is live; cached reads go through the engine's `View`. */
export class Client {
  readonly transport: Transport;
  readonly #options: ClientOptions;

  constructor(transport: Transport, options: ClientOptions = {}) {
    this.transport = transport;
    this.#options = options;
  }

  /** By default, as for the API server itself, this is the user agent. */
  get fieldManager(): string {
    return this.#options.fieldManager ?? this.transport.userAgent;
  }

  /** The same connection, with these options added or replaced. */
  with(options: ClientOptions): Client {
    return new Client(this.transport, { ...this.#options, ...options });
  }

  /** Gives undefined if there is no such object. With `notOlderThan`, the server may answer from its cache, which is quicker. */
  async get<T extends KubeObject>(
    resource: Resource<T>,
    name: ObjectName,
    { metadataOnly, notOlderThan }: { metadataOnly?: boolean; notOlderThan?: string } = {},
  ): Promise<T | undefined> {
    const accept = metadataOnly ? metadataMediaType('PartialObjectMetadata') : undefined;
    const query = { resourceVersion: notOlderThan };
    const request = this.transport.json({ method: 'GET', path: pathOf(resource, name), query, accept });
    return (await unlessStatus(request, 404)) as T | undefined;
  }

  /** All pages are one snapshot. If it expires on the way this throws a 410, and the pages so far are void. */
  async *pages<T extends KubeObject>(resource: Resource<T>, query: Query = {}): AsyncGenerator<Page<T>> {
    let token: string | undefined;
    do {
      const page = (await this.transport.json({
        method: 'GET',
        path: pathOf(resource, { namespace: query.namespace }),
        query: { ...selectorsOf(query), limit: query.pageSize ?? 100, continue: token },
        accept: query.metadataOnly ? metadataMediaType('PartialObjectMetadataList') : undefined,
        signal: query.signal,
      })) as Omit<Page<T>, 'items'> & { items: T[] | null };
      yield { items: page.items ?? [], metadata: page.metadata };
      token = page.metadata.continue;
    } while (token);
  }

  async list<T extends KubeObject>(resource: Resource<T>, query: Query = {}): Promise<T[]> {
    const objects: T[] = [];
    for await (const page of this.pages(resource, query)) objects.push(...page.items);
    return objects;
  }

  create<T extends KubeObject>(resource: Resource<T>, manifest: Manifest, options: WriteOptions = {}): Promise<T> {
    const path = pathOf(resource, { namespace: manifest.metadata.namespace });
    return this.#store(resource, manifest.metadata, { method: 'POST', path, body: manifest }, options);
  }

  /** Put `metadata.resourceVersion` in a merge patch to get a 409 if the object has changed since it was read. */
  patch<T extends KubeObject>(
    resource: Resource<T>,
    name: ObjectName,
    patch: Patch,
    options: WriteOptions = {},
  ): Promise<T> {
    const contentType = `application/${Array.isArray(patch) ? 'json' : 'merge'}-patch+json`;
    const path = pathOf(resource, name, options.subresource);
    return this.#store(resource, name, { method: 'PATCH', path, body: patch, contentType }, options);
  }

  /** Server-side apply, forced. It creates a missing object, unless the manifest has a `metadata.uid`. */
  apply<T extends KubeObject>(resource: Resource<T>, manifest: Manifest, options: WriteOptions = {}): Promise<T> {
    const path = pathOf(resource, manifest.metadata, options.subresource);
    const contentType = 'application/apply-patch+yaml';
    const request: Request = { method: 'PATCH', path, body: manifest, contentType, query: { force: true } };
    return this.#store(resource, manifest.metadata, request, options);
  }

  /** With a `uid`, a namesake gives a 409 and stays, as does any but the `resourceVersion` given. An object that is gone already counts as deleted. */
  async delete(
    resource: Resource,
    { name, namespace, uid }: ObjectName & { uid?: string | undefined },
    resourceVersion?: string,
  ): Promise<void> {
    const request = this.transport.json({
      method: 'DELETE',
      path: pathOf(resource, { name, namespace }),
      body: {
        apiVersion: 'v1',
        kind: 'DeleteOptions',
        propagationPolicy: 'Background',
        preconditions: { uid, resourceVersion },
      },
      beforeSending: () => this.#options.beforeWrite?.(describe('delete', resource, { name, namespace })),
    });
    await unlessStatus(request, 404);
    this.#options.afterWrite?.({ resource, deleted: { name, namespace, uid } });
  }

  /** For writes that store no object, such as an eviction. */
  act(description: string, request: Request): Promise<unknown> {
    return this.transport.json({ ...request, beforeSending: () => this.#options.beforeWrite?.(description) });
  }

  async #store<T extends KubeObject>(
    resource: Resource<T>,
    name: ObjectName,
    request: Request,
    options: WriteOptions,
  ): Promise<T> {
    const stored = (await this.transport.json({
      ...request,
      query: {
        ...request.query,
        fieldManager: this.fieldManager,
        dryRun: options.dryRun ? 'All' : undefined,
        fieldValidation: options.strict ? 'Strict' : undefined,
      },
      accept: options.metadataOnly ? metadataMediaType('PartialObjectMetadata') : undefined,
      // A dry run stores nothing, so the guard has no say in it.
      beforeSending: options.dryRun ? undefined : () => this.#options.beforeWrite?.(describe('write', resource, name)),
    })) as T;
    if (!options.dryRun) this.#options.afterWrite?.({ resource, stored: stored.metadata });
    return stored;
  }
}

export function selectorsOf({ labels, fieldSelector }: Query): Record<string, string | undefined> {
  return { labelSelector: labels && formatSelector(labels), fieldSelector };
}

function describe(verb: string, { kind }: Resource, { namespace, name }: ObjectName): string {
  return `${verb} ${kind} ${namespace ? `${namespace}/` : ''}${name}`;
}

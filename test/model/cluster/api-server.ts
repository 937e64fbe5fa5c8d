// The part of Kubernetes' HTTP API that knockon uses, answered from the store.
import { isDeepStrictEqual } from 'node:util';
import { applyPatch } from 'rfc6902';
import { matchesSelector, parseSelector } from '../../../src/kube/selectors.ts';
import type { VirtualClock } from '../virtual-clock.ts';
import { type Change, clone, type Store } from './store.ts';

const PATH = /^\/(?:api|apis\/[^/]+)\/[^/]+(?:\/namespaces\/([^/]+)(?=\/))?\/([^/]+)(?:\/([^/]+))?(?:\/([^/]+))?$/;

export interface ApiRequest {
  method: string;
  url: URL;
  headers: Record<string, string | undefined>;
  body?: Buffer;
  signal?: AbortSignal;
}

export interface ApiReply {
  status: number;
  body?: object;
  /** For a watch. */
  events?: EventStream;
}

function refusal(status: number, reason: string, message: string, field?: string): ApiReply {
  return { status, body: { kind: 'Status', code: status, reason, message, details: { causes: [{ field }] } } };
}

const CONFLICT = refusal(409, 'Conflict', 'the object has been modified, or is another of the same name');
const DENIED = refusal(403, 'Forbidden', 'an admission policy denied the request');

export class ApiServer {
  /** How many ConfigMaps there may be. */
  quota = Infinity;
  /** An admission policy that refuses knockon's patches to workloads: all of them, or those that change a template. */
  readonly refuses = { writes: false, restarts: false };
  /** How long a change takes to reach a watch. */
  watchLag = 2;
  readonly #store: Store;
  readonly #clock: VirtualClock;

  constructor(store: Store, clock: VirtualClock) {
    this.#store = store;
    this.#clock = clock;
  }

  answer(request: ApiRequest): ApiReply {
    const { method, url, headers } = request;
    if (url.pathname === '/version') return { status: 200, body: { major: '1', minor: '34' } };
    const [, namespace = '', plural, name, subresource] = PATH.exec(url.pathname);
    const shown = headers.accept?.includes('PartialObjectMetadata') ? metadataOf : (object) => object;
    if (method === 'GET' && !name) return this.#read(request, plural, namespace, shown);

    const body = request.body && JSON.parse(String(request.body));
    const by = url.searchParams.get('fieldManager') ?? headers['user-agent'];
    const dryRun = url.searchParams.has('dryRun');
    const stored = this.#store.get(plural, name ?? body.metadata.name, namespace);
    let reply: ApiReply;
    if (!name) reply = this.#create(plural, stored, { ...body, metadata: { ...body.metadata, namespace } }, by, dryRun);
    else if (!stored) reply = refusal(404, 'NotFound', `${plural} "${name}" not found`);
    else if (method === 'GET') reply = { status: 200, body: stored };
    else if (method === 'DELETE') reply = this.#delete(stored, body?.preconditions, by);
    else if (subresource === 'eviction') reply = this.#delete(stored, body.deleteOptions?.preconditions, by);
    else if (/(json|merge)-patch/.test(headers['content-type']))
      reply = this.#patch(stored, body, by, subresource, dryRun);
    else throw new Error(`the model's API server cannot ${method} ${url.pathname} as ${headers['content-type']}`);
    return reply.status < 300 ? { ...reply, body: shown(reply.body) } : reply;
  }

  #read({ url: { searchParams: query }, signal }: ApiRequest, plural: string, namespace: string, shown): ApiReply {
    const labels = parseSelector(query.get('labelSelector') ?? '');
    const [, name] = /^metadata\.name=(.*)$/.exec(query.get('fieldSelector') ?? '') ?? [];
    const matches = (object) =>
      object !== undefined &&
      (!namespace || object.metadata.namespace === namespace) &&
      (!name || object.metadata.name === name) &&
      matchesSelector(labels, object.metadata.labels);
    if (!query.has('watch')) {
      const items = this.#store.list(plural).filter(matches).map(shown);
      return { status: 200, body: { items, metadata: { resourceVersion: String(this.#store.changes.length) } } };
    }

    const report = (change: Change) => {
      if (change.plural !== plural) return;
      const [was, is] = [matches(change.before), matches(change.after)];
      if (!was && !is) return;
      const last = change.after ?? change.before;
      const object = shown({ ...last, metadata: { ...last.metadata, resourceVersion: String(change.version) } });
      const type = !is ? 'DELETED' : was ? 'MODIFIED' : 'ADDED';
      this.#clock.after(this.watchLag, () => events.push({ type, object }));
    };
    const events = new EventStream(this.#store.subscribe(report));
    signal?.addEventListener('abort', () => events.destroy());
    for (const change of this.#store.changes.slice(Number(query.get('resourceVersion')))) report(change);
    return { status: 200, events };
  }

  #create(plural: string, existing, manifest, by: string, dryRun: boolean): ApiReply {
    // Admission comes before storage, so a full quota also hides that the object exists.
    if (plural === 'configmaps' && this.configMapCount >= this.quota) {
      const usage = `requested: configmaps=1, used: configmaps=${this.configMapCount}, limited: configmaps=${this.quota}`;
      return refusal(
        403,
        'Forbidden',
        `configmaps "${manifest.metadata.name}" is forbidden: exceeded quota: objects, ${usage}`,
      );
    }
    if (existing) return refusal(409, 'AlreadyExists', `${plural} "${manifest.metadata.name}" already exists`);
    if (plural === 'jobs' && this.refuses.writes) return DENIED;
    return { status: 201, body: dryRun ? manifest : this.#store.create(manifest, by) };
  }

  get configMapCount(): number {
    return this.#store.list('configmaps').filter(({ metadata }) => metadata.namespace !== 'knockon').length;
  }

  #patch(stored, patch, by: string, subresource: string | undefined, dryRun: boolean): ApiReply {
    const patched = Array.isArray(patch) ? clone(stored) : merged(stored, patch);
    if (Array.isArray(patch) && applyPatch(patched, patch).some(Boolean))
      return refusal(422, 'Invalid', 'the patch does not apply');
    if (patched.metadata.resourceVersion !== stored.metadata.resourceVersion) return CONFLICT;
    if (patched.metadata.uid !== stored.metadata.uid)
      return refusal(422, 'Invalid', 'metadata.uid is immutable', 'metadata.uid');
    if (stored.immutable && !isDeepStrictEqual(stored.data, patched.data))
      return refusal(422, 'Invalid', 'data is immutable', 'data');
    const result = this.#store.resultOf(stored, patched, subresource);
    const isRestart = !isDeepStrictEqual(stored.spec?.template, result.spec?.template);
    if (stored.spec?.template && (this.refuses.writes || (this.refuses.restarts && isRestart))) return DENIED;
    return { status: 200, body: dryRun ? result : this.#store.replace(stored, patched, by, subresource) };
  }

  #delete(stored, preconditions = {}, by: string): ApiReply {
    if (Object.entries(preconditions).some(([field, value]) => stored.metadata[field] !== value)) return CONFLICT;
    this.#store.delete(stored, by);
    return { status: 200, body: { kind: 'Status', status: 'Success', metadata: {} } };
  }
}

function metadataOf({ metadata }) {
  return { apiVersion: 'meta.k8s.io/v1', kind: 'PartialObjectMetadata', metadata };
}

/** A JSON merge patch. */
function merged(target, patch) {
  if (typeof patch !== 'object' || Array.isArray(patch)) return patch;
  const result = { ...target };
  for (const [name, value] of Object.entries(patch)) {
    if (value === null) delete result[name];
    else result[name] = merged(result[name], value);
  }
  return result;
}

/** The body of a watch. */
export class EventStream {
  readonly #unread: object[] = [];
  readonly #unsubscribe: () => void;
  #wake = (): void => undefined;
  #isOpen = true;

  constructor(unsubscribe: () => void) {
    this.#unsubscribe = unsubscribe;
  }

  push(event: object): void {
    this.#unread.push(event);
    this.#wake();
  }

  /** It goes silent without ending, since its reader is dead. */
  abandon(): void {
    this.#unsubscribe();
    this.#wake = () => undefined;
  }

  destroy(): void {
    this.#unsubscribe();
    this.#isOpen = false;
    this.#wake();
  }

  async *[Symbol.asyncIterator]() {
    while (this.#isOpen) {
      if (this.#unread.length > 0) yield Buffer.from(`${JSON.stringify(this.#unread.shift())}\n`);
      else await new Promise<void>((resolve) => (this.#wake = resolve));
    }
  }
}

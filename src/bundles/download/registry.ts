import { createHash } from 'node:crypto';
import * as z from 'zod';
import type { HttpReply } from '../../kube/http.ts';
import { parseJson } from '../../kube/json.ts';
import { answerChallenge, type OciCredentials } from './oci-login.ts';
import { downloadFailure, readPages, type Web } from './web.ts';

const MANIFEST_TYPES = [
  'application/vnd.oci.image.manifest.v1+json',
  'application/vnd.oci.image.index.v1+json',
  'application/vnd.docker.distribution.manifest.v2+json',
  'application/vnd.docker.distribution.manifest.list.v2+json',
].join(', ');
/** For one download, however its indexes are nested. */
const MOST_MANIFESTS = 32;

const tagsSchema = z.object({ tags: z.array(z.string()).nullable() });
const descriptorSchema = z.object({
  digest: z.string().regex(/^(sha256|sha512):[0-9a-f]+$/),
  mediaType: z.string().optional(),
  annotations: z.record(z.string(), z.string()).nullish(),
});
const manifestSchema = z.union([
  z.object({ layers: z.array(descriptorSchema) }),
  z.object({ manifests: z.array(descriptorSchema) }),
]);

export type Layer = z.infer<typeof descriptorSchema>;

export interface RepositoryAccess {
  /** Scheme, host and port. */
  registry: string;
  repository: string;
  credentials: OciCredentials;
  /** What a message tells the user to check. */
  fields: { credentials: string; location: string };
}

/** One repository of an OCI registry. */
export class OciRepository {
  readonly #web: Web;
  readonly #access: RepositoryAccess;
  #authorization: string | undefined;

  constructor(web: Web, access: RepositoryAccess) {
    this.#web = web;
    this.#access = access;
  }

  /** The layers of a manifest, or of all the manifests that an index lists, in its order. The first must have the digest `pinned`. */
  async layersOf(tagOrDigest: string, pinned?: string): Promise<Layer[]> {
    const layers: Layer[][] = [];
    // The loop also visits what is added to the set on the way.
    const references = new Set([tagOrDigest]);
    for (const reference of references) {
      const reply = await this.#get(this.#url(`manifests/${reference}`), MANIFEST_TYPES);
      const promised = reference.includes(':') ? reference : reply.headers['docker-content-digest'];
      if (promised) verify(reply.body, String(promised), 'manifest');
      if (pinned && reference === tagOrDigest) verify(reply.body, pinned, 'manifest');
      const found = this.#read(manifestSchema, reply, 'a manifest or an index');
      if ('layers' in found) layers.push(found.layers);
      else for (const { digest } of found.manifests) references.add(digest);
      if (references.size > MOST_MANIFESTS)
        throw downloadFailure(`the index has over ${MOST_MANIFESTS} manifests; name one by its digest`);
    }
    return layers.flat();
  }

  /** `what` names the layer in an error. */
  async blob({ digest }: Layer, what: string): Promise<Buffer> {
    const { body } = await this.#get(this.#url(`blobs/${digest}`));
    verify(body, digest, what);
    return body;
  }

  tags(): Promise<string[]> {
    return readPages(
      this.#url('tags/list?n=100'),
      (url) => this.#get(url),
      (reply) => this.#read(tagsSchema, reply, 'a list of tags').tags ?? [],
    );
  }

  #url(path: string): URL {
    return new URL(`/v2/${this.#access.repository}/${path}`, this.#access.registry);
  }

  async #get(url: URL, accept?: string): Promise<HttpReply & { url: URL }> {
    let reply = await this.#web.request(url, { accept, authorization: this.#authorization });
    // A host that we were only redirected to gets no answer to its challenge.
    if (reply.status === 401 && reply.url.origin === url.origin) {
      const challenge = reply.headers['www-authenticate'] ?? '';
      this.#authorization = await answerChallenge(this.#web, url, challenge, this.#access.credentials);
      if (this.#authorization) reply = await this.#web.request(url, { accept, authorization: this.#authorization });
    }
    if (reply.status === 200) return reply;
    throw refusal(url, reply.status, this.#access.fields);
  }

  #read<T>(schema: z.ZodType<T>, { body }: HttpReply, expected: string): T {
    const result = schema.safeParse(parseJson(body.toString()));
    if (result.success) return result.data;
    throw downloadFailure(`what ${this.#access.registry} sends for ${this.#access.repository} is not ${expected}`);
  }
}

export function verify(bytes: Buffer, digest: string, what: string): void {
  const algorithm = digest.startsWith('sha512:') ? 'sha512' : 'sha256';
  if (`${algorithm}:${createHash(algorithm).update(bytes).digest('hex')}` !== digest) {
    throw downloadFailure(`the ${what} does not match its digest, so it is damaged or was tampered with`);
  }
}

export function refusal(url: URL, status: number, fields: RepositoryAccess['fields']): Error {
  const toCheck = [401, 403].includes(status) ? fields.credentials : status === 404 ? fields.location : undefined;
  return downloadFailure(`${url.origin} answers ${status} for ${url.pathname}${toCheck ? `; check ${toCheck}` : ''}`);
}

/** The origin of a registry that is named by its host, as Docker Hub's is not. */
export function registryAt(address: string): string {
  return new URL(address).origin.replace(/\/\/docker\.io$/, '//registry-1.docker.io');
}

import * as z from 'zod';
import type { Client } from './client.ts';
import { unlessStatus } from './errors.ts';
import { apiPath, defineResource, type Resource } from './resources.ts';

const resourceListSchema = z.object({
  resources: z.array(z.object({ name: z.string(), kind: z.string(), namespaced: z.boolean() })),
});

/** Finds the resource behind a manifest's `apiVersion` and `kind` on one cluster. */
export class Discovery {
  readonly #client: Client;
  readonly #known = new Map<string, Resource[]>();

  constructor(client: Client) {
    this.#client = client;
  }

  /** Gives undefined if the cluster does not serve the kind. A miss is never remembered, since CRDs come late. */
  async find({ apiVersion, kind }: { apiVersion: string; kind: string }): Promise<Resource | undefined> {
    const pick = (resources: Resource[] = []): Resource | undefined => resources.find((each) => each.kind === kind);
    return pick(this.#known.get(apiVersion)) ?? pick(await this.#fetch(apiVersion));
  }

  async #fetch(apiVersion: string): Promise<Resource[]> {
    if (!/^([a-z0-9][a-z0-9.-]*\/)?[a-z0-9]+$/.test(apiVersion)) return [];
    const reply = await unlessStatus(this.#client.transport.json({ method: 'GET', path: apiPath(apiVersion) }), 404);
    if (!reply) return [];
    const resources = resourceListSchema
      .parse(reply)
      .resources.filter(({ name }) => !name.includes('/'))
      .map(({ name, kind, namespaced }) =>
        defineResource(apiVersion, kind, name, namespaced ? 'Namespaced' : 'Cluster'),
      );
    this.#known.set(apiVersion, resources);
    return resources;
  }
}

// The defaults of custom resources. They come from the server's OpenAPI documents, which, unlike CRDs, all users may read.
import type { Client } from '../../kube/client.ts';
import { unlessStatus } from '../../kube/errors.ts';
import { isJsonObject, valueAt } from '../../kube/json.ts';
import type { Manifest } from '../../kube/objects.ts';

export class CrdDefaults {
  readonly #client: Client;
  /** By API version. */
  readonly #documents = new Map<string, unknown>();

  constructor(client: Client) {
    this.#client = client;
  }

  /** The object as the server would store it. One whose schema is not published stays as it is. */
  async fillIn(object: Manifest): Promise<Manifest> {
    const { apiVersion, kind } = object;
    if (!this.#documents.has(apiVersion)) {
      const path = `/openapi/v3/apis/${apiVersion.split('/').map(encodeURIComponent).join('/')}`;
      const reply = this.#client.transport.json({ method: 'GET', path });
      this.#documents.set(apiVersion, await unlessStatus(reply, 403, 404, 503));
    }
    const [group = '', version] = apiVersion.split('/');
    const name = [...group.split('.').reverse(), version, kind].join('.');
    const schema = valueAt(this.#documents.get(apiVersion), ['components', 'schemas', name, 'properties', 'spec']);
    return { ...object, spec: withDefaults(object.spec, schema) };
  }
}

function withDefaults(given: unknown, schema: unknown): unknown {
  const value = given ?? valueAt(schema, ['default']);
  if (Array.isArray(value)) return value.map((item) => withDefaults(item, valueAt(schema, ['items'])));
  if (!isJsonObject(value) || !isJsonObject(schema)) return value;
  const properties = isJsonObject(schema.properties) ? schema.properties : {};
  const fields = Object.keys({ ...value, ...properties }).map((name) => {
    const below = valueAt(properties, [name]) ?? schema.additionalProperties;
    return [name, withDefaults(valueAt(value, [name]), below)] as const;
  });
  return Object.fromEntries(fields.filter(([, below]) => below !== undefined));
}

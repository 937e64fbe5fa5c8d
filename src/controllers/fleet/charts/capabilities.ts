import * as z from 'zod';
import { BundleError } from '../../../bundles/errors.ts';
import type { Client } from '../../../kube/client.ts';

/** What a chart sees as `.Capabilities`. */
export interface Capabilities {
  version: string;
  /** `GROUP/VERSION` and `GROUP/VERSION/Kind`, sorted. */
  apiVersions: string[];
}

/** Asks for all groups with their kinds in one reply, which Kubernetes gives from 1.30, and in beta from 1.27. */
const AGGREGATED = ['v2', 'v2beta1']
  .map((version) => `application/json;g=apidiscovery.k8s.io;v=${version};as=APIGroupDiscoveryList`)
  .join();

const name = z.string().regex(/^[\w.-]*$/);
const versionSchema = z.object({ gitVersion: z.string().regex(/^v?\d[\w.+-]{0,99}$/) });
const resourcesSchema = z.array(z.object({ responseKind: z.object({ kind: name }).nullish() })).nullish();
const groupsSchema = z.object({
  items: z.array(
    z.object({
      metadata: z.object({ name: name.optional() }),
      versions: z.array(z.object({ version: name, resources: resourcesSchema })).default([]),
    }),
  ),
});

export async function capabilitiesOf({ transport }: Client): Promise<Capabilities> {
  const version = versionSchema.safeParse(await transport.json({ method: 'GET', path: '/version' })).data?.gitVersion;
  const apiVersions = new Set<string>();
  for (const path of ['/api', '/apis']) {
    const reply = await transport.json({ method: 'GET', path, accept: `${AGGREGATED},application/json` });
    for (const { metadata, versions } of groupsSchema.safeParse(reply).data?.items ?? refuse()) {
      for (const { version, resources } of versions) {
        const groupVersion = metadata.name ? `${metadata.name}/${version}` : version;
        apiVersions.add(groupVersion);
        for (const { responseKind } of resources ?? [])
          if (responseKind?.kind) apiVersions.add(`${groupVersion}/${responseKind.kind}`);
      }
    }
  }
  return { version: version ?? refuse(), apiVersions: [...apiVersions].sort() };
}

function refuse(): never {
  throw new BundleError(
    'Refused',
    'the cluster does not tell its version and its APIs; a chart needs Kubernetes 1.27 or newer',
  );
}

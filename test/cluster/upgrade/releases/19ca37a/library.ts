import { configMaps, createOperator, defineKind, Stalled, z } from 'knockon/engine';

const Greeting = defineKind({
  group: 'example.com',
  version: 'v1',
  kind: 'Greeting',
  plural: 'greetings',
  scope: 'Namespaced',
  spec: z.object({ who: z.string().default('world') }),
  status: z.object({ length: z.int() }),
});

const operator = createOperator({ name: 'greeter' });

operator.controller({
  for: Greeting,
  owns: [configMaps],
  async reconcile({ metadata, spec }, ctx) {
    if (spec.who === 'nobody') throw new Stalled('NobodyToGreet', 'spec.who must name someone');
    const text = `Hello, ${spec.who}`;
    await ctx.apply(configMaps, { metadata: { name: metadata.name }, data: { text } });
    return { status: { length: text.length } };
  },
});

if (process.argv[2] === 'manifests') {
  console.log(JSON.stringify({ apiVersion: 'v1', kind: 'List', items: operator.manifests() }));
} else {
  const stop = new AbortController();
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => stop.abort());
  await operator.run(stop.signal);
}

import { randomBytes } from 'node:crypto';
import { type ReconcileContext, secrets } from 'knockon/engine';

export async function ensurePassword(ctx: ReconcileContext, name: string): Promise<void> {
  const existing = await ctx.getOwned(secrets, { name });
  // Values in `data` are base64.
  const password = existing?.data?.password ?? btoa(randomBytes(24).toString('base64url'));
  await ctx.apply(secrets, { metadata: { name }, data: { password } });
}

import { startCluster } from 'knockon/testing';

const cluster = await startCluster();
await cluster.apply(...operator.manifests());
// This kubeconfig has only the rights that the manifests grant, so a missing rule fails the test.
const kubeconfig = await cluster.kubeconfigFor({ namespace: 'default', name: 'greeter' });

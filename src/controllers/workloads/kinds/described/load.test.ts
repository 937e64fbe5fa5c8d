import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import { formatLeaseFlags, parseLeaseFlags } from '../../../lease-flags.ts';
import { loadDescribedKinds } from './load.ts';

const example = readFileSync('examples/kinds/worker-pool.yaml', 'utf8');
const load = (change) => loadDescribedKinds([JSON.stringify({ ...parse(example), ...change })]);

test.for([
  [{ plural: undefined }, 'plural: is required'],
  [{ template: 'spec.template' }, 'template: there is no such field'],
  [{ templates: ['spec.sets[0].template'] }, 'templates[0]: must be a path of fields'],
  [{ rollout: { done: 'status.ready' } }, 'rollout.done: is not a CEL expression about self'],
  [{ rollout: { done: '1 + 1' } }, 'rollout.done: must give bool'],
  [{ pods: {} }, 'pods: needs a selector or labels'],
  [{ modes: ['notify'] }, 'modes: must have restart'],
  [{ apiVersion: 'apps/v1', kind: 'Deployment' }, 'Deployment.apps is built in'],
])('%j is refused by its field', async ([change, message]) => {
  await expect(load(change)).rejects.toThrow(message);
});

test('a name that is no preset is refused with those that are', async () => {
  await expect(loadDescribedKinds(['kruize'])).rejects.toThrow(/neither a file nor one of .*kruise/);
});

test.for(['utf8', 'utf16le'])('a file in %s with CRLF and a BOM reads like a clean one', async (encoding) => {
  const folder = mkdtempSync(join(tmpdir(), 'knockon-kinds-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, 'kinds.yaml'), `\ufeff${example.replaceAll('\n', '\r\n')}`, encoding);
  expect((await loadDescribedKinds([join(folder, 'kinds.yaml')])).asArgument).toBe((await load({})).asArgument);
});

test('the commands get a kind from the Lease, even if it has a link in a message', async () => {
  const { asArgument } = await load({
    restart: { refuse: [{ when: 'true', because: 'see https://example.com/pools' }] },
  });
  const { settings } = parseLeaseFlags(formatLeaseFlags([`--workload-kinds=${asArgument}`]), 'knockon');
  const [kind] = (await loadDescribedKinds(settings.workloads.workloadKinds)).kinds;
  expect(kind.partsOf({ metadata: { name: 'a' } }).rollout.refusesBecause).toBe('see https://example.com/pools');
});

test('docs/kinds.md shows the example as it is', () => {
  expect(readFileSync('docs/kinds.md', 'utf8')).toContain(example);
});

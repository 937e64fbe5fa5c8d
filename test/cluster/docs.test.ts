import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { afterAll, describe, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { deployment } from '../../src/controllers/workloads/kinds/deployment.ts';
import { policyOf } from '../../src/controllers/workloads/policy/annotations.ts';
import { defaultWorkloadSettings } from '../../src/controllers/workloads/settings.ts';
import { mutate } from '../support/admission.ts';
import { startCluster } from '../support/cluster.ts';
import { knockonCommand } from '../support/command.ts';
import { startOperator } from '../support/operator.ts';
import { root } from '../support/programs.ts';
import { until } from '../support/wait.ts';
import { configMap, Playground, secret, uses, workload } from '../support/workloads.ts';

const pages = [
  'README.md',
  'CONTRIBUTING.md',
  'SECURITY.md',
  ...readdirSync(join(root, 'docs'), { recursive: true })
    .filter((file) => file.endsWith('.md'))
    .map((file) => `docs/${file}`),
];
const read = (page) => readFileSync(join(root, page), 'utf8');
const blocks = (page, language) =>
  [...read(page).matchAll(new RegExp(`\`\`\`${language}\\n([^]*?)\`\`\``, 'g'))].map(([, text]) => text);

const recipe = (text) => blocks('docs/recipes.md', 'yaml').find((block) => block.includes(text));

describe.concurrent('the docs', () => {
  test.for(pages)('%s links only to files and headings that exist', (page, { expect }) => {
    for (const [, path, anchor] of read(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]+))?\)/g)) {
      const target = path ? join(dirname(page), path) : page;
      expect(existsSync(join(root, target)), target).toBe(true);
      if (!anchor) continue;
      const headings = read(target)
        .match(/^#+ .*/gm)
        .map((line) =>
          line
            .replace(/^#+ |[^\w -]/g, '')
            .replaceAll(' ', '-')
            .toLowerCase(),
        );
      expect(headings).toContain(anchor);
    }
  });

  test('show only commands and flags that knockon has', async ({ expect }) => {
    const lines = pages.flatMap((page) =>
      blocks(page, 'sh').flatMap((block) => block.match(/(?<=^\s*|\| )knockon [^#>|\n]*/gm) ?? []),
    );
    expect(lines.length).toBeGreaterThan(10);
    const helps = new Map();
    for (const [, command, ...words] of lines.map((line) => line.trim().split(/ +/))) {
      helps.set(command, helps.get(command) ?? (await knockonCommand(undefined, [command, '--help'])).stdout);
      expect(helps.get(command)).toContain(`Usage: knockon ${command}`);
      for (const flag of words.filter((word) => /^-./.test(word)))
        expect(helps.get(command)).toMatch(new RegExp(` ${flag.split('=')[0]}[ ,]`));
    }
  });

  test.for(['docs/workloads.md', 'docs/hot-reload.md', 'docs/pacing.md', 'docs/rollback.md'])(
    '%s has annotations that knockon takes',
    (page, { expect }) => {
      const examples = blocks(page, 'yaml').flatMap((block) => parse(block).metadata?.annotations ?? []);
      expect(examples).not.toEqual([]);
      for (const own of examples)
        expect(
          policyOf({ kind: deployment, namespace: 'shop', own, template: {} }, defaultWorkloadSettings),
        ).toMatchObject({ problems: [], warnings: [] });
    },
  );

  test.for([
    ['nginx', 'signal'],
    ['prometheus', 'http'],
  ])('the recipe for %s is valid, and reloads by %s', async ([name, action], { expect, onTestFinished }) => {
    const folder = mkdtempSync(join(tmpdir(), 'knockon-recipe-'));
    onTestFinished(() => rmSync(folder, { recursive: true }));
    const manifests = (value) => `${recipe(`name: ${name}`)}---\n${stringify(configMap(name, { value }))}`;
    writeFileSync(join(folder, 'before.yaml'), manifests('old'));
    const args = ['plan', '--from', folder, '-f', '-', '-o', 'json', '--operator-flags=--pinning=configmaps'];
    const { stdout } = await knockonCommand(undefined, args, { input: manifests('new') });
    expect(JSON.parse(stdout)).toMatchObject({ deliveries: [{ name, action }], invalid: [], breaks: [] });
  });

  describe('on a real API server', async () => {
    const cluster = await startCluster();
    afterAll(() => cluster.stop());

    test('the example of docs/workloads.md does what it says', async ({ expect }) => {
      const play = await Playground.open(cluster);
      await startOperator(cluster, { namespaces: [play.namespace], args: ['--quiet-period=0s'] });
      await play.adopt(
        configMap('shop', { banner: 'a' }),
        secret('vault-token', { token: 'a' }),
        parse(blocks('docs/workloads.md', 'yaml')[0]),
      );
      await play.setKeys('shop', { banner: 'b' });
      await play.setSecret('vault-token', { token: 'b' });
      await until(() => play.rollouts('web') === 1);
      await play.setKeys('shop', { 'log-level': 'debug' });
      await expect
        .poll(async () => (await play.events('web')).map(({ note }) => note))
        .toEqual([
          'secret/vault-token (key token) changed: restarting',
          'configmap/shop (key log-level) changed: restarting',
        ]);
    });

    test('a webhook that edits templates rolls nothing on opting in, and the recipe keeps it out of a restart', async ({
      expect,
    }) => {
      const [exposed, exempted] = await Promise.all([Playground.open(cluster), Playground.open(cluster)]);
      const operator = await startOperator(cluster, { namespaces: [exposed.namespace, exempted.namespace] });
      await operator.stop();
      const exemption = recipe('matchConditions').replace(':knockon:', `:${operator.namespace}:`);
      const addLabel = () => [{ op: 'add', path: '/spec/template/metadata/labels/policy', value: 'applied' }];
      for (const play of [exposed, exempted]) await play.apply(configMap('app'), workload('web', uses.all('app')));
      await mutate(exposed, 'web', addLabel);
      await mutate(exempted, 'web', addLabel, parse(exemption));

      await operator.start();
      await until(() => exposed.record('web') && exempted.record('web'));
      expect([exposed.rollouts('web'), exempted.rollouts('web')]).toEqual([0, 0]);
      for (const play of [exposed, exempted]) await play.setKeys('app', { a: '1' });
      await until(() => exposed.restarts('web') && exempted.restarts('web'));
      const labels = [exposed, exempted].map((play) => play.get('web').spec.template.metadata.labels.policy);
      expect(labels).toEqual(['applied', undefined]);
    });
  });
});

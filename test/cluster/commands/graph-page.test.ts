// The page in a real Chromium, on graphs that are made up here. inspect.test.ts opens the page of a real cluster.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { bundle } from '../../../scripts/bundle.js';
import { launchChromium } from '../../support/chromium.ts';
import { findProgram, root } from '../../support/programs.ts';

const program = await findProgram('chromium');
const origin = { cluster: '<b>prod</b>', scope: 'all namespaces', readAt: '2026-01-02T03:04:05Z' };
const range = (length) => Array.from({ length }, (_, index) => index);

/** Each workload is `[namespace, name, the names of its ConfigMaps, state]`. The ConfigMap `absent` is missing. */
function graphOf(workloads) {
  const sources = new Map();
  const graph = { dependents: [], edges: [], notes: [] };
  for (const [namespace, name, used, state = 'Current', reason] of workloads) {
    const to = `deployment/${namespace}/${name}`;
    graph.dependents.push({ id: to, kind: 'Deployment', namespace, name, state, reason });
    for (const name of used) {
      const id = `configmap/${namespace}/${name}`;
      sources.set(id, { id, kind: 'ConfigMap', namespace, name, missing: name === 'absent' });
      graph.edges.push({ from: id, to });
    }
  }
  return { ...graph, sources: [...sources.values()] };
}

describe.skipIf(!program)('the graph page', () => {
  const folder = mkdtempSync(join(tmpdir(), 'knockon-page-'));
  let browser, asHtml;
  beforeAll(async () => {
    // Only the build can import the page and its style sheet.
    await bundle(folder, { entryPoints: [join(root, 'src/commands/graph-formats.ts')] });
    ({ asHtml } = await import(join(folder, 'graph-formats.js')));
    browser = await launchChromium(program);
  });
  afterAll(async () => {
    await browser?.close();
    rmSync(folder, { recursive: true });
  });

  async function open(workloads) {
    const page = await browser.newPage({ offline: true });
    await page.setContent(asHtml(graphOf(workloads), origin));
    return { page, names: (selector) => page.locator(`${selector} b`).allTextContents() };
  }

  test("folds a workload's private sources, but none that is shared, missing or searched for", async () => {
    const dashboards = range(34).map((index) => `dashboard-${index}`);
    const { page, names } = await open([
      ['shop', 'grafana', ['db', 'absent', ...dashboards]],
      ['shop', 'web', ['db', 'storefront']],
    ]);
    const folded = ['34 ConfigMaps', 'grafana', 'absent', 'db', 'web', 'storefront'];
    expect(await names('.node')).toEqual(folded);
    const rowOf = async (title) => (await page.getByTitle(title).last().boundingBox()).y;
    expect(await rowOf('configmap/shop/storefront')).toBe(await rowOf('deployment/shop/web'));

    await page.getByTitle('deployment/shop/grafana', { exact: true }).click();
    expect(await names('.node.lit')).toEqual(['34 ConfigMaps', 'grafana', 'absent', 'db']);
    await page.click('.fold');
    expect(await names('.node.lit')).toEqual(['34 ConfigMaps', 'grafana', ...dashboards, 'absent', 'db']);
    await page.keyboard.press('Enter');
    expect(await names('.node')).toEqual(folded);

    await page.fill('#search', 'Dashboard-17');
    expect(await names('.node')).toEqual(['33 ConfigMaps', 'grafana', 'absent', 'dashboard-17', 'db']);
  });

  test('says which cluster it shows and when, and cuts a long state before the name', async () => {
    const { page } = await open([['shop', 'checkout-payments-api', ['db'], 'Waiting', 'OtherRolloutFailed']]);
    await page.setViewportSize({ width: 700, height: 400 });
    expect(await page.textContent('#origin')).toBe(
      'Cluster <b>prod</b>, all namespaces, as of 2026-01-02 03:04:05 UTC',
    );
    const isCut = (selector) => page.$eval(selector, (each) => each.scrollWidth > each.clientWidth);
    expect([await isCut('.dependent b'), await isCut('.dependent i')]).toEqual([false, true]);
    await page.click('.dependent');
    expect(await page.textContent('#detail')).toContain('is Waiting (OtherRolloutFailed)');
  });

  test('starts with one line for each namespace when there are 2,000 workloads', async () => {
    const { page, names } = await open(
      range(2000).map((index) => [
        `team-${index % 20}`,
        `app-${index}`,
        ['ca', `own-${index}`],
        index === 1234 ? 'Stale' : 'Current',
      ]),
    );
    expect([await page.locator('summary').count(), await names('.node')]).toEqual([20, []]);
    expect(await page.locator('#summary i').allTextContents()).toEqual(['1999 Current', '1 Stale']);

    await page.locator('summary', { hasText: '1 Stale' }).click();
    await page.getByTitle('configmap/team-14/ca').click();
    expect([await page.locator('.dependent.lit').count(), await page.locator('.trunk.lit').count()]).toEqual([
      100, 100,
    ]);

    await page.selectOption('#state', 'Stale');
    expect(await names('.node')).toEqual(['app-1234', 'own-1234', 'ca']);
  });
});

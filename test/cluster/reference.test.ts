// The manual keeps up with the source. These need no cluster.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { referencePages } from '../../scripts/reference/pages.ts';
import { CONTROLLER_NAMES } from '../../src/controllers/names.ts';
import { STATES } from '../../src/delivery/workload-state/reasons.ts';
import { root } from '../support/programs.ts';
import { reasonsInSource } from '../support/reasons.ts';

const read = (path) => readFileSync(join(root, path), 'utf8');
const troubleshooting = read('docs/troubleshooting.md');

test('the reference pages hold what the source declares (if not: npm run generate)', async () => {
  for (const [path, text] of await referencePages()) expect(read(path), path).toBe(text);
});

test("each of a workload's reasons has an entry under its state in docs/troubleshooting.md", () => {
  const sections = troubleshooting.split('\n## ');
  const hasEntry = ([reason, state]) => sections.find((text) => text.startsWith(state)).includes(`\n| \`${reason}\``);
  expect(Object.entries(STATES).filter((entry) => !hasEntry(entry))).toEqual([]);
});

test("every other reason is in docs/troubleshooting.md, or on its controller's page", () => {
  const controllerPages = CONTROLLER_NAMES.filter((name) => name !== 'workloads').map((name) => `controllers/${name}`);
  const pagesFor = (file) => {
    if (/^(controllers\/workloads|inspect)\//.test(file)) return ['troubleshooting'];
    const own = controllerPages.filter((page) => file.startsWith(`${page}/`));
    return own.length > 0 ? own : ['troubleshooting', 'library', ...controllerPages];
  };
  // A container's two reasons, the API server's, and one for an action that never begins a delivery.
  const neverShown = ['Error', 'CrashLoopBackOff', 'NotFound', 'Delivered'];
  const found = reasonsInSource().filter(({ reason }) => !neverShown.includes(reason));
  const hasEntry = ({ reason, file }) =>
    pagesFor(file).some((page) => read(`docs/${page}.md`).includes(`\`${reason}\``));

  expect(found.map(({ reason }) => reason)).toEqual(expect.arrayContaining(['NotOurs', 'Restarted', 'Unchecked']));
  expect(found.filter((each) => !hasEntry(each))).toEqual([]);
});

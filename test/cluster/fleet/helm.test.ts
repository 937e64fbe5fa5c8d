import { dirname } from 'node:path';
import { describe, expect, test } from 'vitest';
import { helmTemplate } from '../../../src/controllers/fleet/charts/helm.ts';
import { installable } from '../../../src/controllers/fleet/charts/output.ts';
import { helm, packageChart } from './test-chart.ts';

const request = { releaseName: 'shop', namespace: 'shop', values: { password: 'hunter2' } };
const capabilities = { version: 'v1.31.4-eks-2d5f260', apiVersions: [] };
const limits = { seconds: 30, memoryMiB: 256, outputMiB: 16 };

function render(template, { files = {}, skipHooks = false, searchPath = dirname(helm), ...limit } = {}) {
  const chart = packageChart('shop', '1.0.0', { 'templates/a.yaml': template, ...files });
  return installable(
    () => helmTemplate(chart, request, capabilities, { searchPath, limits: { ...limits, ...limit } }),
    skipHooks,
  );
}

const job = (hook, name = 'name: migrate') =>
  `apiVersion: batch/v1\nkind: Job\nmetadata: { ${name}, annotations: { helm.sh/hook: "${hook}" } }`;
const secret = (value) =>
  `apiVersion: v1\nkind: Secret\nmetadata: { name: db }\nstringData: { a: {{ ${value} | quote }} }`;
const schema = { properties: { password: { type: 'string', pattern: '^x' } } };
const tooNew = { apiVersion: 'v2', name: 'shop', version: '1.0.0', kubeVersion: '>=9.0.0' };
const loop = (body) => `{{ range until 100000 }}{{ range until 100000 }}${body}{{ end }}{{ end }}`;

describe.skipIf(!helm)('a chart', () => {
  test.for([
    ['an install hook', job('pre-install'), {}, /hooks, which knockon does not run: Job migrate; .*skipHooks/],
    ['a hook with a generated name', job('post-upgrade', 'generateName: once-'), {}, /Job once-;/],
    ['a random Secret', secret('randAlpha 9'), {}, /generates Secret db anew each time.*supply those/],
    [
      'a missing value',
      '{{ required "set the region" .Values.region }}',
      {},
      /^templates\/a.yaml:1 says: set the region$/,
    ],
    ['a failure that quotes a value', '{{ fail (print "bad " .Values.password) }}', {}, /^templates\/a.yaml:1 fails/],
    ['a value that breaks the YAML', 'a: {{ .Values.password }}: b: c', {}, /^templates\/a.yaml fails/],
    ['a value that its schema refuses', '', { files: { 'values.schema.json': schema } }, /its schema at password;/],
    ['a kubeVersion', '', { files: { 'Chart.yaml': tooNew } }, /kubeVersion excludes/],
    ['no end', loop(''), { seconds: 1 }, /takes over 1 s/],
    ['a hunger for memory', loop('{{ repeat 1000 "x" }}'), { memoryMiB: 64 }, /takes over 64 MiB of memory/],
    ['too much output', `${secret('"a"')}\n# {{ repeat 2000000 "x" }}`, { outputMiB: 1 }, /renders to over 1 MiB/],
    ['no Helm', '', { searchPath: '/nonexistent' }, /helm is not on the PATH/],
  ])('with %s is refused, in words that quote no value', async ([, template, options, message]) => {
    const error = await render(template, options).catch((thrown) => thrown);
    expect(error.message).toMatch(message);
    expect(error.message).not.toContain('hunter2');
  });

  test('goes without its hooks, and with a Secret that it is given', async () => {
    const template = [job('pre-install'), job('pre-delete', 'name: wipe'), secret('.Values.password')].join('\n---\n');
    expect(await render(template, { skipHooks: true })).toMatchObject({
      objects: [{ kind: 'Secret' }],
      hooks: ['Job wipe'],
    });
  });
});

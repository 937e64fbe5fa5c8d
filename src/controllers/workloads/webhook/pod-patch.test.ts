import { expect, test } from 'vitest';
import { patchForCopies } from './pod-patch.ts';

const env = (name, key) => ({ name, valueFrom: { configMapKeyRef: { name: 'app', key } } });
const mount = (subPath) => ({ name: 'config', mountPath: '/config', subPath });
const app = { name: 'app', env: [env('A', 'a')], volumeMounts: [mount('file')] };
const template = { containers: [app], volumes: [{ name: 'config', configMap: { name: 'app' } }] };
const [ENV, VOLUME] = ['env/0/valueFrom/configMapKeyRef/name', '/spec/volumes/0/configMap/name'];

function redirected(spec) {
  const patch = patchForCopies(
    { metadata: {}, spec: { ...template, ...spec } },
    template,
    new Map([['configmap/app', 'copy']]),
  );
  return patch.filter(({ op }) => op === 'replace').map(({ path }) => path);
}

test.for([
  ['nothing', {}, [`/spec/containers/0/${ENV}`, VOLUME]],
  [
    'a container with a key of its own',
    { containers: [{ name: 'agent', env: [env('A', 'new')] }, app] },
    [`/spec/containers/1/${ENV}`, VOLUME],
  ],
  [
    'a variable',
    { containers: [{ ...app, env: [env('A', 'a'), env('B', 'new')] }] },
    [`/spec/containers/0/${ENV}`, VOLUME],
  ],
  ['another key in a variable', { containers: [{ ...app, env: [env('A', 'new')] }] }, [VOLUME]],
  [
    'a mount of the same file',
    { containers: [app, { name: 'agent', volumeMounts: [mount('file')] }] },
    [`/spec/containers/0/${ENV}`, VOLUME],
  ],
  [
    'a mount of the whole volume',
    { containers: [app, { name: 'agent', volumeMounts: [mount()] }] },
    [`/spec/containers/0/${ENV}`],
  ],
])("after another webhook has added %s, only the template's own references are redirected", ([, spec, paths]) => {
  expect(redirected(spec)).toEqual(paths);
});

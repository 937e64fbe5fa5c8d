import { BY_HTTP, standInApp } from '../../support/stand-in-app.ts';
import { uses } from '../../support/workloads.ts';

export const PINNED = {
  namespace: 'pinned',
  operatorNamespace: 'knockon-pinning',
  args: ['--quiet-period=100ms', '--kubelet-refresh-period=1s'],
};

const app = (name, mode, settings = {}, rest = {}) =>
  standInApp(name, mode, { settings: { pin: 'configmaps', ...settings }, spec: { replicas: 2 }, ...rest });
const rollback = { 'on-failure': 'rollback' };
const set = { kind: 'StatefulSet' };

/**
 * The pinned workloads that a release leaves behind. Each starts on the value `old`, and its source is then set to each
 * of `values` in turn. `holds` is what its pods have in the end, and `shows` is what `knockon status` says of it.
 */
export const PINNED_CASES = [
  { manifest: app('untouched', 'restart'), values: [], holds: 'old' },
  { manifest: app('delivered', 'restart') },
  { manifest: app('hot', BY_HTTP) },
  { manifest: app('evicted', 'evict') },
  { manifest: app('set', 'restart', {}, set) },
  {
    manifest: app(
      'secret',
      'restart',
      { pin: 'configmaps,secrets' },
      uses.volume({ secret: { secretName: 'secret' } }),
    ),
    readsSecret: true,
  },
  { manifest: app('waiting', 'restart', { window: '0 0 29 2 * 1m' }), holds: 'old', shows: 'Window' },
  ...[
    app('back', 'restart', rollback),
    app('back-hot', BY_HTTP, rollback),
    app('back-evicted', 'evict', rollback),
    app('back-set', 'restart', rollback, set),
  ].map((manifest) => ({ manifest, values: ['new', 'bad'], shows: 'RolledBack' })),
].map((each) => ({
  name: each.manifest.metadata.name,
  mode: each.manifest.metadata.annotations['knockon.dev/on-change'],
  values: ['new'],
  holds: 'new',
  shows: 'Current',
  ...each,
}));

export const setValue = (play, { name, readsSecret }, value: string) =>
  readsSecret ? play.setSecret(name, { value }) : play.setKeys(name, { value });

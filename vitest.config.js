import { defineConfig } from 'vitest/config';

const againstServers = {
  globalSetup: ['test/support/global-setup.ts'],
  testTimeout: 180_000,
  hookTimeout: 240_000,
  expect: { poll: { timeout: 60_000, interval: 100 } },
};

/** What `npm test` runs against a real API server: the engine, and the main file of each controller. */
const quick = [
  'engine/engine',
  'library/library',
  'commands/run',
  'workloads/restart',
  'oauth2-proxy/oauth2-proxy',
  'proxy-groups/proxy-groups',
  'providers/providers',
  'fleet/fleet',
  'gateways/kong-and-gateway-api',
].map((name) => `test/cluster/${name}.test.ts`);

export default defineConfig({
  test: {
    maxWorkers: 3,
    maxConcurrency: 8,
    projects: [
      { test: { name: 'unit', include: ['src/**/*.test.ts'], testTimeout: 30_000 } },
      { test: { name: 'model', include: ['test/model/*.test.ts'], testTimeout: 120_000 } },
      { test: { name: 'quick', include: quick, ...againstServers } },
      { test: { name: 'slow', include: ['test/cluster/**/*.test.ts'], exclude: quick, ...againstServers } },
      { test: { name: 'faults', include: ['test/faults/**/*.test.ts'], ...againstServers } },
      { test: { name: 'pods', include: ['test/pods/**/*.test.ts'], fileParallelism: false, ...againstServers } },
    ],
  },
});

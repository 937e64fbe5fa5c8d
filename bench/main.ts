import { spawnSync } from 'node:child_process';
import { cpus, totalmem } from 'node:os';
import { dirname } from 'node:path';
import { parseArgs } from 'node:util';

const SUITES = ['reference', 'growth', 'pinning', 'pods', 'fleet', 'gateways', 'plan', 'status', 'scale', 'churn'];

const { values } = parseArgs({
  options: {
    suite: { type: 'string', default: 'reference' },
    operator: { type: 'string' },
    release: { type: 'string' },
    runs: { type: 'string', default: '5' },
    only: { type: 'string' },
  },
});
const chosen = values.suite === 'all' ? SUITES : values.suite.split(',');
if (chosen.some((name) => !SUITES.includes(name))) {
  console.error(`--suite takes all, or any of ${SUITES.join(', ')}`);
  process.exit(1);
}

for (const name of chosen) {
  if (name === 'pods' && !process.env.ONE_NODE_DIR) {
    // The test image cannot be made from conda-forge's Node, so this suite gets the one that ran npm.
    const PATH = `${dirname(process.env.npm_node_execpath ?? process.execPath)}:${process.env.PATH}`;
    const { status } = spawnSync('test/pods/one-node', ['with', 'npx', 'tsx', 'bench/main.ts', '--suite', 'pods'], {
      stdio: 'inherit',
      env: { ...process.env, PATH },
    });
    if (status !== 0) process.exitCode = 1;
    continue;
  }
  console.log(
    `\n## ${name} (${cpus().length} × ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GiB, Node ${process.version})\n`,
  );
  await (await import(`./suites/${name}.ts`)).run({ ...values, runs: Number(values.runs) });
}
process.exit();

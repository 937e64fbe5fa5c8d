import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { formatYaml } from '../../src/kube/manifests.ts';
import { knockonCommand } from '../../test/support/command.ts';
import { configMap, uses, workload } from '../../test/support/workloads.ts';
import { report } from '../report.ts';

/** `knockon plan --from`, on two YAML files in which every tenth workload's ConfigMap differs. */
export async function run(): Promise<void> {
  const cwd = mkdtempSync(join(tmpdir(), 'knockon-bench-'));
  const time = async (count: number) => {
    for (const [file, value] of [
      ['old.yaml', 'old'],
      ['new.yaml', 'new'],
    ]) {
      const pair = (index) => [
        configMap(`app-${index}`, { value: index % 10 ? 'same' : value }),
        workload(`app-${index}`, uses.all(`app-${index}`)),
      ];
      writeFileSync(
        join(cwd, file),
        Array.from({ length: count }, (_, index) => pair(index))
          .flat()
          .map(formatYaml)
          .join('---\n'),
      );
    }
    const startedAt = performance.now();
    const { stdout } = await knockonCommand(undefined, ['plan', '--from=old.yaml', '-f', 'new.yaml', '-o', 'json'], {
      cwd,
    });
    if (JSON.parse(stdout).deliveries.length !== count / 10) throw new Error('the plan is wrong');
    return (performance.now() - startedAt) / 1000;
  };
  const [small, large] = [await time(1000), await time(10_000)];
  rmSync(cwd, { recursive: true });
  report([
    ['1,000 workloads (s)', small],
    ['10,000 workloads (s)', large],
    ['Ten times the input takes, in time', large / small, 10],
  ]);
}

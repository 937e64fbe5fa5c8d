import type { ControllerName } from '../controllers/names.ts';
import { loadController } from '../controllers/registry.ts';
import { crdOf } from '../engine/crd.ts';
import { formatYaml } from '../kube/manifests.ts';

export async function printCrds(names: readonly ControllerName[]): Promise<void> {
  for (const name of names) {
    for (const kind of (await loadController(name)).kinds) process.stdout.write(`---\n${formatYaml(crdOf(kind))}`);
  }
}

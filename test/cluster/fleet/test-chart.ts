import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { findProgram } from '../../support/programs.ts';

export const helm = await findProgram('helm', 'kubernetes-helm');

/** What `helm package` makes of these files. */
export function packageChart(name: string, version: string, files: Record<string, string | object>): Buffer {
  const folder = mkdtempSync(join(tmpdir(), 'knockon-test-chart-'));
  try {
    for (const [path, content] of Object.entries({ 'Chart.yaml': { apiVersion: 'v2', name, version }, ...files })) {
      mkdirSync(dirname(join(folder, name, path)), { recursive: true });
      writeFileSync(join(folder, name, path), typeof content === 'string' ? content : JSON.stringify(content));
    }
    execFileSync(helm, ['package', name], { cwd: folder, stdio: 'pipe' });
    return readFileSync(join(folder, `${name}-${version}.tgz`));
  } finally {
    rmSync(folder, { recursive: true });
  }
}

/** It shows what it was rendered with, and has a value that differs each time. */
export const SHOP = {
  'values.yaml': 'value: default\nreplicas: 1\nimage: app\nnested: { kept: kept, dropped: dropped }',
  'templates/settings.yaml': `
apiVersion: v1
kind: ConfigMap
metadata: { name: settings }
data:
  value: {{ .Values.value | quote }}
  nested: {{ toJson .Values.nested | quote }}
  replicas: {{ kindOf .Values.replicas }}
  about: {{ .Release.Name }} {{ .Release.Namespace }} {{ .Chart.Version }}
  cluster: {{ .Capabilities.KubeVersion.Version }} {{ .Capabilities.APIVersions.Has "knockon.dev/v1alpha1/FleetCluster" }}
  script: echo \${HOME} $\${HOME}
  random: r{{ randAlpha 20 }}`,
};

export const inConfigMap = (name: string, chart: Buffer) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name },
  binaryData: { 'chart.tgz': chart.toString('base64') },
});

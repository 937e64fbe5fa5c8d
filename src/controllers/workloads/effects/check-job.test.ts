import { expect, test } from 'vitest';
import { checkJobSpec } from './check-job.ts';

const check = { command: ['nginx', '-t'], container: undefined };
const mounts = ['config', 'data', 'logs', 'claimed'].map((name) => ({ name, mountPath: `/${name}` }));
const template = {
  metadata: { labels: { app: 'web' }, annotations: { 'linkerd.io/inject': 'enabled' } },
  spec: {
    hostNetwork: true,
    hostPID: true,
    subdomain: 'web',
    priorityClassName: 'critical',
    serviceAccountName: 'web',
    affinity: { podAntiAffinity: {}, nodeAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [] } },
    initContainers: [{ name: 'migrate', image: 'db', restartPolicy: 'Always' }],
    containers: [
      {
        name: 'nginx',
        image: 'nginx',
        args: ['-g', 'daemon off;'],
        envFrom: [{ configMapRef: { name: 'env' } }],
        ports: [{ containerPort: 80, hostPort: 80 }],
        readinessProbe: {},
        lifecycle: { preStop: {} },
        resources: { limits: { memory: '1Gi', 'nvidia.com/gpu': '1' } },
        volumeDevices: [{ name: 'disk' }],
        volumeMounts: mounts,
      },
      { name: 'sidecar', image: 'envoy' },
    ],
    volumes: [
      { name: 'config', configMap: { name: 'nginx' } },
      { name: 'data', persistentVolumeClaim: { claimName: 'data' } },
      { name: 'logs', hostPath: { path: '/var/log' } },
      { name: 'unused', secret: { secretName: 'other' } },
    ],
  },
};

test('the Job has the image, env and mounts of one container, and nothing else', () => {
  const { metadata, spec } = checkJobSpec(template, check, new Map([['configmap/env', 'env-copy']])).template;
  expect([metadata.labels.app, metadata.annotations['linkerd.io/inject']]).toEqual([undefined, 'disabled']);
  expect(spec).toEqual({
    serviceAccountName: 'web',
    affinity: { nodeAffinity: template.spec.affinity.nodeAffinity },
    restartPolicy: 'Never',
    terminationGracePeriodSeconds: 1,
    containers: [
      {
        name: 'nginx',
        image: 'nginx',
        command: ['nginx', '-t'],
        envFrom: [{ configMapRef: { name: 'env-copy' } }],
        resources: { requests: {}, limits: { memory: '1Gi' } },
        volumeMounts: mounts,
      },
    ],
    volumes: [template.spec.volumes[0], ...['data', 'logs', 'claimed'].map((name) => ({ name, emptyDir: {} }))],
  });
});

test('another container can be chosen, and a wrong name lists the right ones', () => {
  const containerFor = (container) =>
    checkJobSpec(template, { ...check, container }, new Map()).template.spec.containers;
  expect(containerFor('migrate')).toMatchObject([{ image: 'db' }]);
  expect(containerFor('migrate')[0].restartPolicy).toBeUndefined();
  expect(() => containerFor('ngnix')).toThrow('one of nginx, sidecar, migrate');
});

import type { Deployment } from 'kubernetes-types/apps/v1.js';
import type {
  ConfigMap,
  Container,
  EnvVar,
  KeyToPath,
  PodSpec,
  PodTemplateSpec,
  Secret,
  Service,
  Volume,
} from 'kubernetes-types/core/v1.js';
import { FINGERPRINT, formatRecord, RECORD } from '../../delivery/record.ts';
import type { Desired } from '../../engine/index.ts';
import type { ObjectName } from '../../kube/objects.ts';
import type { SourceId } from '../../sources/reference.ts';
import { COOKIE_SECRET_VARIABLE } from './cookie-secret.ts';
import { namesNobody } from './hot-files.ts';
import { fileText, type Inputs } from './inputs.ts';
import {
  ALPHA_CONFIG_KEY,
  CONFIG_KEY,
  CONFIG_VOLUME,
  CONTAINER,
  FILE_NAMES,
  folderOf,
  labelsOf,
  pathOf,
  PORT,
} from './layout.ts';
import type { Revision } from './plan.ts';
import { generatedCookieOf, knownUsersOf, type SourceKey } from './references.ts';

// A release that changes the pod template made here restarts every proxy on upgrade. A test pins it.

/** On the pod template, once a removed user has caused a logout: how many there have been. */
const LOGOUTS = 'knockon.dev/logouts';

function metadataOf(proxy: ObjectName): Desired<object>['metadata'] {
  return { name: proxy.name, namespace: proxy.namespace, labels: labelsOf(proxy) };
}

/** Earlier releases kept the config here. Such a proxy moves to a Secret at its next rollout. */
export function configMapOf(proxy: ObjectName, config: string): Desired<ConfigMap> {
  return { metadata: metadataOf(proxy), data: { [CONFIG_KEY]: config } };
}

export function secretOf(proxy: ObjectName, name: string, files: Record<string, string | Buffer>): Desired<Secret> {
  const data = Object.entries(files).map(([key, value]) => [key, Buffer.from(value).toString('base64')] as const);
  return { metadata: { ...metadataOf(proxy), name }, data: Object.fromEntries(data) };
}

export function serviceOf(proxy: ObjectName): Desired<Service> {
  const ports = [{ name: 'http', port: PORT, targetPort: 'http', protocol: 'TCP' }];
  return { metadata: metadataOf(proxy), spec: { type: 'ClusterIP', selector: labelsOf(proxy), ports } };
}

export function deploymentOf(proxy: ObjectName, inputs: Inputs, revision: Revision, logouts = 0): Desired<Deployment> {
  const { record, fingerprint, config } = revision;
  const labels = labelsOf(proxy);
  const { podLabels, podAnnotations } = inputs.spec;
  const all = {
    ...podAnnotations,
    ...(fingerprint && { [FINGERPRINT]: fingerprint }),
    ...(logouts > 0 && { [LOGOUTS]: `${logouts}` }),
  };
  const annotations = Object.keys(all).length > 0 ? all : undefined;
  return {
    metadata: { ...metadataOf(proxy), annotations: { [RECORD]: formatRecord(record) } },
    spec: {
      replicas: inputs.spec.size,
      selector: { matchLabels: labels },
      // A revision's config is deleted with its last pod, so there is none to go back to.
      revisionHistoryLimit: config.kind === 'Secret' ? 0 : undefined,
      // No old pod goes until a new one is ready, so a config that crashes the proxy takes nothing down.
      strategy: { type: 'RollingUpdate', rollingUpdate: { maxUnavailable: 0, maxSurge: '25%' } },
      template: {
        metadata: { labels: { ...podLabels, ...labels }, annotations },
        spec: podSpecOf(proxy, inputs, config),
      },
    },
  };
}

export function logoutsOf(template: Pick<PodTemplateSpec, 'metadata'> | undefined): number {
  const count = Number(template?.metadata?.annotations?.[LOGOUTS]);
  return Number.isSafeInteger(count) && count > 0 ? count : 0;
}

/** A merge patch for a live template, which moves it to the generated cookie secret and to knockon's list of users. */
export function loggedOutTemplate(proxy: ObjectName, { spec }: PodTemplateSpec, logouts: number): object {
  const name = FILE_NAMES.htpasswd;
  const env = [cookieVariable(generatedCookieOf(proxy))];
  return {
    metadata: { annotations: { [LOGOUTS]: `${logouts}` } },
    spec: {
      containers: spec?.containers.map((each) => (each.name === CONTAINER ? { ...each, env } : each)),
      volumes: spec?.volumes?.map((each) => (each.name === name ? fileVolume(name, knownUsersOf(proxy)) : each)),
    },
  };
}

function podSpecOf(proxy: ObjectName, inputs: Inputs, config: SourceId): PodSpec {
  const { imagePullSecrets, nodeSelector, affinity, tolerations, topologySpreadConstraints, priorityClassName } =
    inputs.spec;
  const { extraVolumes = [], serviceAccountName } = inputs.spec;
  const hasNoUser = namesNobody(fileText(inputs.origins, 'htpasswd', inputs.contentOf) ?? '');
  const files = inputs.origins.files.map((file) =>
    file.field === 'htpasswd' && hasNoUser ? { ...file, ...knownUsersOf(proxy) } : file,
  );
  const volumes = [
    volumeOf(
      CONFIG_VOLUME,
      config,
      Object.keys(inputs.configFiles).map((key) => ({ key, path: key })),
    ),
    ...files.map((file) => fileVolume(FILE_NAMES[file.field], file)),
  ];
  return {
    containers: [containerOf(inputs, volumes)],
    volumes: [...volumes, ...extraVolumes],
    // With a ServiceAccount of the user's, that decides whether the pods get a token. The server copies the name to the
    // older field, from which it would come back after being removed, unless that field is ours too.
    ...(serviceAccountName
      ? { serviceAccountName, serviceAccount: serviceAccountName }
      : { automountServiceAccountToken: false }),
    // A Service called oauth2-proxy-something would put variables among the proxy's settings.
    enableServiceLinks: false,
    securityContext: { runAsNonRoot: true, runAsUser: 65532, seccompProfile: { type: 'RuntimeDefault' } },
    imagePullSecrets,
    nodeSelector,
    affinity,
    tolerations,
    topologySpreadConstraints,
    priorityClassName,
  };
}

function fileVolume(name: string, { source, key }: SourceKey): Volume {
  return volumeOf(name, source, [{ key, path: name }]);
}

function volumeOf(name: string, source: SourceId, items: KeyToPath[]): Volume {
  return source.kind === 'Secret'
    ? { name, secret: { secretName: source.name, items } }
    : { name, configMap: { name: source.name, items } };
}

function containerOf(inputs: Inputs, volumes: readonly Volume[]): Container {
  const { spec, origins } = inputs;
  const { env } = origins;
  const cookie = origins.generatedCookie ?? origins.cookie;
  return {
    name: CONTAINER,
    image: spec.image,
    args: argumentsFor(inputs),
    envFrom: env && [{ secretRef: { name: env.name } }],
    env: cookie && [cookieVariable(cookie)],
    ports: [{ name: 'http', containerPort: PORT, protocol: 'TCP' }],
    // Whole volumes: the kubelet never refreshes a subPath.
    volumeMounts: [
      ...volumes.map(({ name }) => ({ name, mountPath: folderOf(name), readOnly: true })),
      ...(spec.extraVolumeMounts ?? []),
    ],
    readinessProbe: { httpGet: { path: '/ready', port: 'http' }, periodSeconds: 2, timeoutSeconds: 2 },
    livenessProbe: { httpGet: { path: '/ping', port: 'http' }, timeoutSeconds: 5, failureThreshold: 6 },
    // The proxy exits at once on SIGTERM, when a Service may still send it requests.
    lifecycle: { preStop: { sleep: { seconds: 5 } } },
    resources: spec.resources,
    securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: ['ALL'] } },
  };
}

function cookieVariable({ source, key }: SourceKey): EnvVar {
  return { name: COOKIE_SECRET_VARIABLE, valueFrom: { secretKeyRef: { name: source.name, key } } };
}

/** Flags beat the environment and the config file, so neither can move the port or the probes. */
function argumentsFor({ origins, configFiles }: Inputs): string[] {
  const folder = folderOf(CONFIG_VOLUME);
  // An alpha config has the address and the client secret in it, and the proxy then refuses those flags.
  const isAlpha = ALPHA_CONFIG_KEY in configFiles;
  const fields = origins.files.map(({ field }) => field).filter((field) => !isAlpha || field !== 'clientSecret');
  return [
    `--config=${folder}/${CONFIG_KEY}`,
    isAlpha ? `--alpha-config=${folder}/${ALPHA_CONFIG_KEY}` : `--http-address=:${PORT}`,
    '--ping-path=/ping',
    '--ready-path=/ready',
    '--silence-ping-logging',
    ...fields.map((field) => `--${FILE_NAMES[field]}-file=${pathOf(field)}`),
    // A client secret given by any other route would beat the file.
    ...(fields.includes('clientSecret') ? ['--client-secret='] : []),
  ];
}

import type { Deployment } from 'kubernetes-types/apps/v1.js';
import type {
  ConfigMap,
  Container,
  EnvVar,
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
import type { Revision } from './plan.ts';
import {
  CONFIG_KEY,
  CONFIG_VOLUME,
  generatedCookieOf,
  type HotField,
  knownUsersOf,
  type SourceKey,
} from './references.ts';

// A release that changes the pod template made here restarts every proxy on upgrade. A test pins it.

export const CONTROLLER = 'oauth2-proxy';
/** The engine puts it on what the controller owns. The pods have it too, so that only they are watched. */
export const PROXY_LABEL = { 'knockon.dev/controller': CONTROLLER };
export const CONTAINER = 'oauth2-proxy';
export const INSTANCE_LABEL = 'app.kubernetes.io/instance';

/** On the pod template, once a removed user has caused a logout: how many there have been. */
const LOGOUTS = 'knockon.dev/logouts';
const PORT = 4180;
const FOLDER = '/etc/oauth2-proxy';

/** Each is a volume, and a file that the flag `--NAME-file` names. */
const FILE_NAMES: Record<HotField, string> = {
  clientSecret: 'client-secret',
  authenticatedEmails: 'authenticated-emails',
  htpasswd: 'htpasswd',
};

/** Also the selector, which can never change. */
function labelsOf({ name }: ObjectName): Record<string, string> {
  return { 'app.kubernetes.io/name': 'oauth2-proxy', [INSTANCE_LABEL]: name, ...PROXY_LABEL };
}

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
  const ours = { ...(fingerprint && { [FINGERPRINT]: fingerprint }), ...(logouts > 0 && { [LOGOUTS]: `${logouts}` }) };
  const annotations = Object.keys(ours).length > 0 ? ours : undefined;
  return {
    metadata: { ...metadataOf(proxy), annotations: { [RECORD]: formatRecord(record) } },
    spec: {
      replicas: inputs.spec.size,
      selector: { matchLabels: labels },
      // A revision's config is deleted with its last pod, so there is none to go back to.
      revisionHistoryLimit: config.kind === 'Secret' ? 0 : undefined,
      // No old pod goes until a new one is ready, so a config that crashes the proxy takes nothing down.
      strategy: { type: 'RollingUpdate', rollingUpdate: { maxUnavailable: 0, maxSurge: '25%' } },
      template: { metadata: { labels, annotations }, spec: podSpecOf(proxy, inputs, config) },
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
      volumes: spec?.volumes?.map((each) => (each.name === name ? volumeOf(name, knownUsersOf(proxy), name) : each)),
    },
  };
}

function podSpecOf(proxy: ObjectName, inputs: Inputs, config: SourceId): PodSpec {
  const { imagePullSecrets, nodeSelector, affinity, tolerations, topologySpreadConstraints, priorityClassName } =
    inputs.spec;
  const hasNoUser = namesNobody(fileText(inputs.origins, 'htpasswd', inputs.contentOf) ?? '');
  const files = inputs.origins.files.map((file) =>
    file.field === 'htpasswd' && hasNoUser ? { ...file, ...knownUsersOf(proxy) } : file,
  );
  const volumes = [
    volumeOf(CONFIG_VOLUME, { source: config, key: CONFIG_KEY }, CONFIG_KEY),
    ...files.map((file) => volumeOf(FILE_NAMES[file.field], file, FILE_NAMES[file.field])),
  ];
  return {
    containers: [containerOf(inputs, volumes)],
    volumes,
    automountServiceAccountToken: false,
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

function volumeOf(name: string, { source, key }: SourceKey, path: string): Volume {
  const items = [{ key, path }];
  return source.kind === 'Secret'
    ? { name, secret: { secretName: source.name, items } }
    : { name, configMap: { name: source.name, items } };
}

function containerOf({ spec, origins }: Inputs, volumes: readonly Volume[]): Container {
  const { env, files } = origins;
  const cookie = origins.generatedCookie ?? origins.cookie;
  return {
    name: CONTAINER,
    image: spec.image,
    args: argumentsFor(files.map(({ field }) => field)),
    envFrom: env && [{ secretRef: { name: env.name } }],
    env: cookie && [cookieVariable(cookie)],
    ports: [{ name: 'http', containerPort: PORT, protocol: 'TCP' }],
    // Whole volumes: the kubelet never refreshes a subPath.
    volumeMounts: volumes.map(({ name }) => ({ name, mountPath: `${FOLDER}/${name}`, readOnly: true })),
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
function argumentsFor(fields: readonly HotField[]): string[] {
  return [
    `--config=${FOLDER}/config/${CONFIG_KEY}`,
    `--http-address=:${PORT}`,
    '--ping-path=/ping',
    '--ready-path=/ready',
    '--silence-ping-logging',
    ...fields.map((field) => FILE_NAMES[field]).map((name) => `--${name}-file=${FOLDER}/${name}/${name}`),
    // A client secret given by any other route would beat the file.
    ...(fields.includes('clientSecret') ? ['--client-secret='] : []),
  ];
}

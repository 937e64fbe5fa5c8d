import { generateKeyPairSync } from 'node:crypto';
import { expect } from 'vitest';
import { proxyGroups } from '../../../src/controllers/proxy-groups/group-schema.ts';
import { configMaps, controllerRevisions, pods, secrets, services, statefulSets } from '../../../src/kube/resources.ts';
import type { ControlServer } from '../../stand-ins/control-server.ts';
import type { TestOperator } from '../../support/operator.ts';
import { until } from '../../support/wait.ts';

const mapValues = (object, change) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value)]));

export function newMachineKey() {
  const { d, x } = generateKeyPairSync('x25519').privateKey.export({ format: 'jwk' });
  const hex = (text) => Buffer.from(text, 'base64url').toString('hex');
  return { private: `privkey:${hex(d)}`, public: `mkey:${hex(x)}` };
}

/** One ProxyGroup on a stand-in's tailnet. Where no kubelet runs, `boot` plays a pod's part. */
export class TestGroup<Server extends ControlServer = ControlServer> {
  readonly name: string;
  readonly server: Server;
  readonly operator: TestOperator;
  readonly namespace: string;
  /** The public half of each machine key that its pods have made. */
  readonly #machineKeys = new Map<string, string>();

  constructor(operator: TestOperator, name: string, server: Server) {
    this.operator = operator;
    this.name = name;
    this.server = server;
    this.namespace = operator.options.proxyNamespace ?? 'knockon-proxies';
  }

  get client() {
    return this.operator.cluster.client;
  }

  /** The URL is always the stand-in's, so that no test can call Tailscale. */
  manifest(spec = {}) {
    const controlServer = { type: this.server.type, url: this.server.url, credentialsSecret: this.name };
    return {
      apiVersion: 'knockon.dev/v1alpha1',
      kind: 'ProxyGroup',
      metadata: { name: this.name },
      spec: { type: 'ingress', ...spec, controlServer },
    };
  }

  async create(spec = {}): Promise<this> {
    await this.storeCredentials();
    await this.operator.cluster.apply(this.manifest(spec));
    return this;
  }

  async storeCredentials(values = this.server.credentials): Promise<void> {
    const data = mapValues(values, (value) => Buffer.from(value).toString('base64'));
    const secret = { apiVersion: 'v1', kind: 'Secret', metadata: { name: this.name }, data };
    await this.operator.cluster.apply(secret, this.operator.namespace);
  }

  /** A ProxyClass with the group's name. */
  async storeClass(spec): Promise<void> {
    const metadata = { name: this.name };
    await this.operator.cluster.apply({ apiVersion: 'knockon.dev/v1alpha1', kind: 'ProxyClass', metadata, spec });
  }

  edit(spec) {
    return this.client.patch(proxyGroups.resource, this, { spec });
  }

  read() {
    return this.client.get(proxyGroups.resource, this);
  }

  delete() {
    return this.client.delete(proxyGroups.resource, this);
  }

  get(resource, suffix = '') {
    return this.client.get(resource, { namespace: this.namespace, name: this.name + suffix });
  }

  list(resource) {
    const labels = { matchLabels: { 'knockon.dev/proxy-group': this.name } };
    return this.client.list(resource, { namespace: this.namespace, labels });
  }

  async names(resource): Promise<string[]> {
    return (await this.list(resource)).map(({ metadata }) => metadata.name).sort();
  }

  async podUids(): Promise<string[]> {
    return (await this.list(pods)).map(({ metadata }) => metadata.uid);
  }

  async template() {
    return (await this.get(statefulSets)).spec.template;
  }

  /** How many templates the StatefulSet has had since its first. */
  async rollouts(): Promise<number> {
    return (await this.list(controllerRevisions)).length - 1;
  }

  async config(ordinal: number) {
    const secret = await this.get(secrets, `-${ordinal}-config`);
    return secret && JSON.parse(atob(secret.data['cap-106.hujson']));
  }

  async condition(type = 'Ready') {
    const { metadata, status } = await this.read();
    return status.conditions?.find((each) => each.type === type && each.observedGeneration === metadata.generation);
  }

  /** Waits until Ready has this reason for the present spec, and gives its message. */
  async reaches(reason: string): Promise<string> {
    const found = await until(async () => {
      const condition = await this.condition();
      expect(condition?.reason, `${this.name}: ${condition?.message}`).toBe(reason);
      return condition;
    });
    return found.message;
  }

  events() {
    return this.operator.cluster.events('default', this.name);
  }

  /** knockon's writes to the group and its objects. */
  get writes() {
    return this.operator.writes.filter(({ path }) => new RegExp(`/${this.name}($|[-/])`).test(path));
  }

  writeState(ordinal: number, values: Record<string, string | null>) {
    const data = mapValues(values, (value) => (value === null ? null : btoa(value)));
    return this.client.patch(secrets, { namespace: this.namespace, name: `${this.name}-${ordinal}` }, { data });
  }

  /** Does what an egress pod does when it has read its ConfigMap. A name that starts with `gone` does not resolve. */
  async reportEgress(ordinal: number, podIPv4 = `10.0.0.${ordinal + 1}`): Promise<void> {
    const file = (await this.get(configMaps, '-egress-config'))?.data['egress-services'];
    if (!file) return;
    const services = mapValues(JSON.parse(file), ({ ports, tailnetTarget }) => ({
      ports: ports.toReversed(),
      tailnetTarget,
      tailnetTargetIPs: tailnetTarget.fqdn.startsWith('gone') ? null : [tailnetTarget.ip || '100.64.9.9'],
    }));
    await this.writeState(ordinal, { 'egress-services': JSON.stringify({ podIPv4, services }) });
  }

  /** The pods that one of its egress Services selects. */
  async routed(target: string): Promise<string[]> {
    const labels = { matchLabels: (await this.get(services, `-${target}`)).spec.selector };
    return (await this.client.list(pods, { namespace: this.namespace, labels })).map(({ metadata }) => metadata.name);
  }

  /** Waits for a pod that has not run yet, and does what it would. With `capver: null` it gives no version. */
  async boot(
    ordinal: number,
    { capver = 142 as number | null, startedAt = new Date(), reports = true } = {},
  ): Promise<void> {
    const pod = await until(async () => {
      const found = await this.get(pods, `-${ordinal}`);
      return found?.status.phase === 'Pending' && found;
    });
    const { AuthKey: key, Hostname: hostname } = await this.config(ordinal);
    const { data } = await this.get(secrets, `-${ordinal}`);
    const made = newMachineKey();
    this.#machineKeys.set(made.private, made.public);
    const privateKey = data?._machinekey ? atob(data._machinekey) : made.private;
    this.server.secrets.add(privateKey);
    const machineKey = this.#machineKeys.get(privateKey);
    const device = this.server.login({ id: atob(data?.device_id ?? ''), key, hostname, machineKey });
    expect(device, `${pod.metadata.name} logs in`).toBeDefined();
    await this.writeState(ordinal, {
      ...(capver !== null && { tailscale_capver: String(capver), pod_uid: pod.metadata.uid }),
      'egress-services': null,
      _machinekey: privateKey,
      device_id: device.id,
      device_fqdn: device.fqdn,
      device_ips: JSON.stringify(device.addresses),
    });
    const container = { name: 'tailscale', image: 'x', imageID: '', ready: true, restartCount: 0 };
    const status = {
      phase: 'Running',
      podIP: `10.0.0.${ordinal + 1}`,
      conditions: [{ type: 'Ready', status: 'True' }],
      containerStatuses: [{ ...container, state: { running: { startedAt } } }],
    };
    await this.client.patch(pods, pod.metadata, { status }, { subresource: 'status' });
    if (reports) await this.reportEgress(ordinal);
  }

  /** Creates the group, boots its replicas and waits until it is ready. */
  async run(spec = {}, options = {}): Promise<this> {
    await this.create(spec);
    for (let ordinal = 0; ordinal < (spec.replicas ?? 2); ordinal++) await this.boot(ordinal, options);
    await this.reaches('ProxyGroupReady');
    return this;
  }
}

// How a controller's pod comes to exist: through other webhooks, knockon's webhook and the ServiceAccount check.
import { applyPatch } from 'rfc6902';
import { clone, controlledBy, NAMESPACE, type Store } from './store.ts';

export const hasEnded = ({ status }) => status?.phase === 'Succeeded' || status?.phase === 'Failed';
export const isActive = (pod) => !pod.metadata.deletionTimestamp && !hasEnded(pod);
export const isReady = (pod) =>
  isActive(pod) && pod.status.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True') === true;

export class PodAdmission {
  /** Gives knockon's response to an AdmissionReview, or undefined if none came in time. */
  webhook = async (_request: object): Promise<{ allowed: boolean; patch?: string } | undefined> => undefined;
  /** The API server cannot reach the webhook, and fails open. */
  missesWebhook = false;
  /** Another project's webhook, which runs before knockon's. */
  inject = (_pod): void => undefined;
  /** Told of each pod that is stored, with the spec that it had before knockon's webhook. */
  onCreated = (_pod, _template, _ownSpec): void => undefined;
  onRefused = (_why: string): void => undefined;
  readonly #store: Store;
  /** The uids of the controllers that wait for a pod to be admitted. */
  readonly #waiting = new Set<string>();

  constructor(store: Store) {
    this.#store = store;
  }

  /** Makes one pod, unless the owner's last one is still on its way. An owner whose pod was refused makes no more. */
  async create(owner, template, { name = undefined, labels = {} } = {}): Promise<void> {
    if (this.#waiting.has(owner.metadata.uid)) return;
    this.#waiting.add(owner.metadata.uid);
    const metadata = {
      name,
      generateName: `${owner.metadata.name}-`,
      namespace: NAMESPACE,
      labels: { ...template.metadata.labels, ...labels },
      annotations: template.metadata.annotations,
      ownerReferences: controlledBy(owner),
    };
    const pod = clone({ apiVersion: 'v1', kind: 'Pod', metadata, spec: template.spec });
    this.inject(pod);
    const ownSpec = clone(pod.spec);
    const request = { uid: 'review', namespace: NAMESPACE, operation: 'CREATE', dryRun: false, object: pod };
    const response = await (this.missesWebhook ? undefined : this.webhook(request));

    const patch = response?.patch ? JSON.parse(Buffer.from(response.patch, 'base64').toString()) : [];
    if (response?.allowed === false) return this.onRefused('the webhook denied it');
    if (applyPatch(pod, patch).some(Boolean)) return this.onRefused("the webhook's patch does not apply");
    const forbidden = this.#unmountableSecretOf(pod);
    if (forbidden) return this.onRefused(`its ServiceAccount may not mount secret/${forbidden}`);
    this.#waiting.delete(owner.metadata.uid);
    if (name && this.#store.get('pods', name)) return;
    const scheduled = { ...pod, spec: { ...pod.spec, nodeName: 'node' }, status: { phase: 'Pending' } };
    this.onCreated(this.#store.create(scheduled), template, ownSpec);
  }

  #unmountableSecretOf({ spec }): string | undefined {
    const account = this.#store.get('serviceaccounts', spec.serviceAccountName);
    if (account?.metadata.annotations?.['kubernetes.io/enforce-mountable-secrets'] !== 'true') return undefined;
    const mounted = spec.volumes.flatMap(({ secret }) => secret?.secretName ?? []);
    return mounted.find((name) => !account.secrets.some((allowed) => allowed.name === name));
  }
}

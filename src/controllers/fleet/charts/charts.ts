// Gives a chart's objects for a cluster, with as few downloads and renderings as it can.
import { Web } from '../../../bundles/download/web.ts';
import { BundleError } from '../../../bundles/errors.ts';
import { RenderError } from '../../../bundles/render.ts';
import { KeyedMutex } from '../../../engine/keyed-mutex.ts';
import type { LoopContext } from '../../../engine/loop.ts';
import { isNotReady } from '../../../engine/not-ready.ts';
import { backOff, MINUTE, SECOND } from '../../../kube/clock.ts';
import { canonicalJson } from '../../../kube/json.ts';
import type { Runtime } from '../../controller.ts';
import type { RenderedChart } from '../content.ts';
import { HubError } from '../installation-status.ts';
import type { Registration } from '../schema.ts';
import type { Store } from '../store.ts';
import type { Capabilities } from './capabilities.ts';
import { type ChartRequest, inputDigest, originDigest, type RemoteChart, sha256 } from './chart.ts';
import { downloadChart, type Login, loginIn } from './download.ts';
import { helmTemplate } from './helm.ts';
import { installable } from './output.ts';

/** Each installation also keeps its own, so these serve only to share a rendering between clusters. */
const RENDERINGS_KEPT = 8;
const FAILURES_KEPT = 100;
/** A rendering can fail for lack of time or memory, so it is tried again, but not by every cluster. */
const RETRY_RENDERING_AFTER = MINUTE;

interface Setback {
  error: Error;
  count: number;
  /** By `clock.elapsed()`. */
  notBefore: number;
}

/** The Secret that keeps a download. */
export function packageName({ metadata }: Registration, chart: RemoteChart): string {
  return `knockon-chart-${sha256(metadata.uid + originDigest(chart)).slice(0, 16)}`;
}

export class Charts {
  readonly #runtime: Runtime;
  readonly #store: Store;
  readonly #turns = new KeyedMutex();
  readonly #renderings = new Map<string, RenderedChart>();
  readonly #setbacks = new Map<string, Setback>();

  constructor(runtime: Runtime, store: Store) {
    this.#runtime = runtime;
    this.#store = store;
  }

  /**
   * A chart may give other random values each time, so one of `earlier` is used if it has the same inputs. Fails with a
   * `RenderError`, or a `BundleError` if the chart cannot be had.
   */
  render(
    ctx: LoopContext,
    registration: Registration,
    request: ChartRequest,
    capabilities: Capabilities,
    earlier: readonly RenderedChart[],
  ): Promise<RenderedChart> {
    const digests = { input: inputDigest(request), capabilities: sha256(canonicalJson(capabilities)) };
    const key = `${digests.input} ${digests.capabilities}`;
    const own = earlier.find((each) => each.input === digests.input && each.capabilities === digests.capabilities);
    return this.#turns.take(key, async () => {
      const known = own ?? this.#renderings.get(key);
      if (known) return known;
      this.#checkNoSetback(key);
      const { settings, stopping } = this.#runtime;
      const chart = await this.#packageOf(ctx, registration, request);
      const options = { searchPath: settings.searchPath, signal: stopping };
      // One at a time, so that the limit on one's memory is the limit on all.
      const template = (): Promise<string> =>
        this.#turns.take('helm', () => helmTemplate(chart, request, capabilities, options));
      const output = await installable(template, request.skipHooks).catch((error: unknown) => {
        if (!(error instanceof RenderError)) throw error;
        throw this.#setBack(key, new RenderError(`${request.field}: ${error.message}`), () => RETRY_RENDERING_AFTER);
      });
      const rendered = { ...digests, ...output };
      remember(this.#renderings, key, rendered, RENDERINGS_KEPT);
      return rendered;
    });
  }

  async #packageOf(ctx: LoopContext, registration: Registration, request: ChartRequest): Promise<Buffer> {
    const { origin, field } = request;
    if (Buffer.isBuffer(origin)) return origin;
    const { clock, settings, sources, stopping } = this.#runtime;
    const name = packageName(registration, origin);
    return this.#turns.take(name, async () => {
      const kept = await this.#store.read(ctx, name);
      if (kept) return kept;
      const login = await this.#loginFor(ctx, request, origin);
      const attempt = sources.key.digest(name, canonicalJson(login));
      this.#checkNoSetback(attempt);
      const fail = (message: string, wait = 0): Error =>
        this.#setBack(attempt, unavailable(`${field}: ${message}`), (count) =>
          Math.max(wait, backOff(count, SECOND, 5 * MINUTE)),
        );
      const chart = await downloadChart(new Web(clock, stopping, settings.proxyEnv), origin, login).catch(
        (error: unknown) => {
          if (!isNotReady(error)) throw error;
          throw fail(error.message, typeof error.requeueAfterMs === 'number' ? error.requeueAfterMs : 0);
        },
      );
      if (await this.#store.write(ctx, registration, name, chart)) return chart;
      throw fail('the package is over the 1 MiB that a Secret holds', Infinity);
    });
  }

  async #loginFor(
    { view }: LoopContext,
    request: ChartRequest,
    { repository }: RemoteChart,
  ): Promise<Login | undefined> {
    const { field, pullSecret: name } = request;
    if (!name) return undefined;
    const { sources, settings } = this.#runtime;
    const source = { kind: 'Secret' as const, namespace: settings.operatorNamespace, name };
    const secret = await sources.content(view, source).catch((cause: unknown) => {
      throw new HubError('could not read a pull Secret', { cause });
    });
    const login = secret && loginIn(secret.data, repository);
    if (login) return login;
    const fault = secret
      ? `needs username and password, or a .dockerconfigjson for ${new URL(repository).host}`
      : 'does not exist';
    throw unavailable(`${field}.pullSecret: Secret ${source.namespace}/${name} ${fault}`);
  }

  #checkNoSetback(key: string): void {
    const setback = this.#setbacks.get(key);
    if (setback && this.#runtime.clock.elapsed() < setback.notBefore) throw setback.error;
  }

  #setBack(key: string, error: Error, delayAfter: (count: number) => number): Error {
    const count = (this.#setbacks.get(key)?.count ?? 0) + 1;
    const notBefore = this.#runtime.clock.elapsed() + delayAfter(count);
    remember(this.#setbacks, key, { error, count, notBefore }, FAILURES_KEPT);
    return error;
  }
}

function unavailable(message: string): BundleError {
  return new BundleError('ChartUnavailable', message);
}

/** The oldest entry makes room. */
function remember<T>(entries: Map<string, T>, key: string, value: T, most: number): void {
  entries.set(key, value);
  const [oldest] = entries.keys();
  if (entries.size > most && oldest !== undefined) entries.delete(oldest);
}

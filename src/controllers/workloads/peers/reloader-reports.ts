import { Counter } from 'prom-client';
import { type Clock, SECOND } from '../../../kube/clock.ts';
import { ExplainedError } from '../../../kube/errors.ts';
import { sendHttp } from '../../../kube/http.ts';
import type { SourceId } from '../../../sources/reference.ts';
import type { Runtime } from '../../controller.ts';
import type { AlertSettings } from '../settings.ts';
import type { Workload } from '../workload.ts';

const DEADLINE = 10 * SECOND;
const LONGEST_BACKLOG = 1000;

/** Keeps Reloader's counter and webhook going, for the dashboards and channels that were built on them. */
export class ReloaderReports {
  readonly #runtime: Runtime;
  readonly #executed: Counter<'success'>;
  #sending = Promise.resolve();
  #backlog = 0;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
    this.#executed = new Counter({
      name: 'reloader_reload_executed_total',
      help: "Deliveries to workloads, under Reloader's name.",
      labelNames: ['success'],
      registers: runtime.settings.workloads.peers.includes('reloader') ? [runtime.registry] : [],
    });
    for (const success of ['true', 'false']) this.#executed.inc({ success }, 0);
  }

  failed(): void {
    this.#executed.inc({ success: 'false' });
  }

  /** Returns at once: the webhook is called in the background, once, with no retry. */
  delivered(workload: Workload, sources: readonly SourceId[]): void {
    const { clock, log, settings } = this.#runtime;
    const { alerts } = settings.workloads;
    this.#executed.inc({ success: 'true' });
    if (!alerts || this.#backlog >= LONGEST_BACKLOG) return;
    this.#backlog++;
    const alert = alertFor(alerts, { kind: workload.kind.resource.kind, metadata: workload.metadata }, sources);
    this.#sending = this.#sending
      .then(() => post(clock, alerts, alert))
      // The URL is a credential, and only our own messages are sure not to quote its path.
      .catch((error: unknown) =>
        log.warn({}, `the alert webhook failed${error instanceof ExplainedError ? `: ${error.message}` : ''}`),
      )
      .finally(() => this.#backlog--);
  }
}

interface Alert {
  type: string;
  body: string;
}

export function alertFor(
  { sink, prefix }: AlertSettings,
  { kind, metadata }: { kind: string; metadata: Workload['metadata'] },
  sources: readonly SourceId[],
): Alert {
  const changed = sources.map(
    (source) => `*${source.name}* of type *${source.kind.toUpperCase()}* in namespace *${source.namespace}*`,
  );
  const sentence = `knockon saw a change in ${changed.join(' and ')}, and delivered it to *${metadata.name}* of type *${kind}* in namespace *${metadata.namespace}*`;
  const text = prefix ? `${prefix} : ${sentence}` : sentence;
  const json = (value: object): Alert => ({ type: 'application/json', body: JSON.stringify(value) });
  if (sink === 'slack') return json({ attachments: [{ text, color: 'good', author_name: 'Reloader' }] });
  return sink === 'teams' || sink === 'gchat' ? json({ text }) : { type: 'text/plain', body: text.replaceAll('*', '') };
}

async function post(clock: Clock, { url, proxy }: AlertSettings, { type, body }: Alert): Promise<void> {
  const { status } = await sendHttp(clock, {
    method: 'POST',
    url,
    headers: { 'content-type': type },
    body,
    proxy: proxy ? new URL(proxy) : undefined,
    deadline: DEADLINE,
  });
  if (status >= 300) throw new ExplainedError(`it answered with HTTP status ${status}`);
}

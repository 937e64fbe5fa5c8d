// The alerts that Prometheus has. One request serves every workload, and is made only when one of them looks.
import { readFile } from 'node:fs/promises';
import * as z from 'zod';
import { type Clock, SECOND } from '../../../kube/clock.ts';
import { ExplainedError, messageOf } from '../../../kube/errors.ts';
import { sendHttp } from '../../../kube/http.ts';
import { parseJson } from '../../../kube/json.ts';
import type { PrometheusSettings } from '../settings.ts';
import type { Alerts } from './observed.ts';

const POLL_AT_MOST_EVERY = 5 * SECOND;
const LARGEST_REPLY = 16 * 1024 * 1024;

const alertSchema = z.object({
  labels: z.object({ namespace: z.string().optional() }),
  state: z.string(),
  activeAt: z.string().nullish(),
});
const ruleSchema = z.object({ name: z.string(), type: z.string(), alerts: z.array(alertSchema).nullish() });
const replySchema = z.object({ data: z.object({ groups: z.array(z.object({ rules: z.array(ruleSchema) })) }) });

export class AlertPoller {
  readonly #settings: PrometheusSettings;
  readonly #clock: Clock;
  #latest: Alerts = { askedAt: 0, byName: new Map() };
  #nextPollAt = 0;

  constructor(settings: PrometheusSettings, clock: Clock) {
    this.#settings = settings;
    this.#clock = clock;
  }

  /** Gives the last answer at once, and asks for a new one if that is old. A slow Prometheus holds up no reconcile. */
  readonly latest = (): Alerts => {
    if (this.#clock.now() >= this.#nextPollAt) void this.#poll();
    return this.#latest;
  };

  async #poll(): Promise<void> {
    const askedAt = this.#clock.now();
    this.#nextPollAt = Infinity;
    try {
      this.#latest = { askedAt, byName: await this.#fetch() };
    } catch (error) {
      this.#latest = { askedAt, byName: new Map(), problem: `Prometheus does not answer (${messageOf(error)})` };
    }
    this.#nextPollAt = this.#clock.now() + POLL_AT_MOST_EVERY;
  }

  /** The files are read each time, since a token or a CA may be rotated. */
  async #fetch(): Promise<Alerts['byName']> {
    const { url, tokenFile, caFile } = this.#settings;
    const token = tokenFile && (await readFile(tokenFile, 'utf8')).trim();
    const { status, body } = await sendHttp(this.#clock, {
      url: `${url.replace(/\/+$/, '')}/api/v1/rules?type=alert`,
      headers: { authorization: token ? `Bearer ${token}` : undefined },
      ca: caFile && (await readFile(caFile)),
      deadline: 10 * SECOND,
      largestReply: LARGEST_REPLY,
    });
    if (status !== 200) throw new ExplainedError(`HTTP ${status}`);
    const reply = replySchema.safeParse(parseJson(body.toString()));
    if (!reply.success) throw new ExplainedError('its reply is not a list of rules; check --prometheus-url');
    const byName: Alerts['byName'] = new Map();
    for (const { name, type, alerts } of reply.data.data.groups.flatMap(({ rules }) => rules)) {
      const active = (alerts ?? []).map(({ labels: { namespace }, state, activeAt }) => {
        return { namespace, isFiring: state === 'firing', activeAt: Date.parse(activeAt ?? '') || 0 };
      });
      if (type === 'alerting') byName.set(name, [...(byName.get(name) ?? []), ...active]);
    }
    return byName;
  }
}

import { Gauge } from 'prom-client';
import { pausesIn } from '../../delivery/pause.ts';
import { findCondition, readiness, writeStatus } from '../../engine/conditions.ts';
import type { Subject } from '../../engine/events.ts';
import type { Outcome, Pass, Reconciler } from '../../engine/loop.ts';
import { Turns } from '../../engine/turns.ts';
import type { View } from '../../engine/view.ts';
import { SECOND } from '../../kube/clock.ts';
import type { Runtime } from '../controller.ts';
import {
  type Authority,
  AUTHORITY_KEYS,
  type KeyPair,
  PAIR_KEYS,
  parseAuthority,
  parseKeyPair,
} from './certificates.ts';
import { connect, readCredentials } from './connect.ts';
import { endpointsOf } from './endpoints.ts';
import { LastGood } from './last-good.ts';
import { planOf } from './plan.ts';
import type { Desired } from './proxy.ts';
import { Pushing } from './pushing.ts';
import { demandOf } from './references.ts';
import { type CertificateTarget, certificateTargets, type TargetSpec } from './schema.ts';
import { blocked, type Summary, summarise, type Verdict, waiting } from './status.ts';
import { Warnings } from './warnings.ts';

const { resource } = certificateTargets;

/** What is kept in memory for one target. */
interface Memory {
  subject: Subject;
  pairs: LastGood<KeyPair>;
  authorities: LastGood<Authority>;
  pushing: Pushing;
  warnings: Warnings;
}

/** A pass decides what the proxies should hold and hands that to their keepers, which wake it with their reports. */
export class TargetReconciler implements Reconciler<CertificateTarget> {
  readonly watch = certificateTargets.watch;
  readonly #runtime: Runtime;
  readonly #wake: (name: string) => void;
  readonly #memories = new Map<string, Memory>();
  readonly #turns = new Turns();
  readonly #expiry: Gauge<'target'>;

  constructor(runtime: Runtime, wake: (name: string) => void) {
    this.#runtime = runtime;
    this.#wake = wake;
    this.#expiry = new Gauge({
      name: 'knockon_certificate_expiry_timestamp_seconds',
      help: "When the first of a target's certificates and CAs expires.",
      labelNames: ['target'],
      registers: [runtime.registry],
    });
  }

  async reconcile(target: CertificateTarget, pass: Pass): Promise<Outcome> {
    const { sources, clock } = this.#runtime;
    const { view } = pass;
    const memory = this.#memoryOf(target);
    const { spec, problem } = certificateTargets.parseSpec(target);
    if (!spec) {
      memory.pushing.stop();
      const status = { conditions: readiness('stalled', 'InvalidSpec', problem) };
      await this.#publish(target, pass, {
        verdict: blocked('InvalidSpec', problem),
        status,
        problems: [],
        soonestExpiry: undefined,
      });
      return undefined;
    }

    const demand = demandOf(spec, view);
    const claimed = demand.claims.map(({ secret }) => secret);
    const pairs = await memory.pairs.read(sources, view, claimed, clock.now());
    const authorities = await memory.authorities.read(sources, view, demand.authorities, clock.now());
    const plan = planOf(demand, pairs.bySecret, authorities.bySecret);
    const failures = [...pairs.failures, ...authorities.failures];
    const obstacle =
      (await this.#order(target, spec, plan.desired, view)) ??
      (failures.length > 0
        ? waiting('SecretUnreadable', 'the API server does not hand out a Secret; the log says why')
        : undefined);

    const reports = memory.pushing.reports();
    if (reports) await this.#publish(target, pass, summarise(memory.subject, plan, reports, obstacle));
    if (failures.length > 0) throw failures[0];
    return { againIn: Math.min(pairs.changesAt, authorities.changesAt) - clock.now() };
  }

  forget(name: string): void {
    this.#memories.get(name)?.pushing.stop();
    this.#memories.delete(name);
    this.#expiry.remove({ target: name });
    this.#runtime.deliveries.forget(resource.kind, name);
  }

  /** Gives each endpoint's keeper its order, or says why there is none to give. */
  async #order(
    target: CertificateTarget,
    spec: TargetSpec,
    desired: Desired,
    view: View,
  ): Promise<Verdict | undefined> {
    const { sources, clock } = this.#runtime;
    const { pushing } = this.#memoryOf(target);
    const credentials = await readCredentials(spec, sources, view);
    const { addresses, problem } = endpointsOf(spec, view);
    if (credentials.problem || !addresses) pushing.stop();
    if (credentials.problem) return blocked('CredentialsMissing', credentials.problem);
    if (!addresses) return waiting('NoEndpoints', problem);

    const signature = JSON.stringify([
      target.metadata.generation,
      credentials.digests,
      pausesIn(view),
      outlineOf(desired),
    ]);
    const connection = { target: target.metadata.name, spec, credentials, clock, turns: this.#turns };
    pushing.keep(
      new Map(addresses.map((address) => [address, { signature, desired, sync: connect(address, connection) }])),
    );
    return undefined;
  }

  async #publish(target: CertificateTarget, { client }: Pass, summary: Summary): Promise<void> {
    const { clock, deliveries, events } = this.#runtime;
    const { verdict, problems, soonestExpiry, status } = summary;
    const { subject, warnings } = this.#memoryOf(target);
    const { name } = target.metadata;
    warnings.tell(target, problems);
    const isFault = verdict.state === 'Blocked' || verdict.reason === 'EndpointUnreachable';
    if (isFault && findCondition(target, 'Ready')?.message !== verdict.message)
      events.warning(subject, verdict.reason, verdict.message);

    deliveries.setState(resource.kind, name, verdict.state, verdict.state === 'Current' ? '' : verdict.reason);
    if (soonestExpiry === undefined) this.#expiry.remove({ target: name });
    else this.#expiry.set({ target: name }, soonestExpiry / SECOND);
    await writeStatus(client, resource, target, status, clock.now());
  }

  #memoryOf({ metadata: { name, uid } }: CertificateTarget): Memory {
    const known = this.#memories.get(name);
    if (known?.subject.metadata.uid === uid) return known;
    known?.pushing.stop();
    const { quietPeriod } = this.#runtime.settings;
    const subject = { resource, metadata: { name, uid } };
    const memory: Memory = {
      subject,
      pairs: new LastGood({ keys: PAIR_KEYS, parse: parseKeyPair, quietPeriod }),
      authorities: new LastGood({ keys: AUTHORITY_KEYS, parse: parseAuthority, quietPeriod }),
      pushing: new Pushing(this.#runtime, subject, () => this.#wake(name)),
      warnings: new Warnings(this.#runtime.events),
    };
    this.#memories.set(name, memory);
    return memory;
  }
}

/** All that tells one desired state from another, without the PEM text. */
function outlineOf({ certificates, authorities }: Desired): unknown {
  return [
    certificates.map(({ secret, pair, hosts, keepsWithin }) => [secret, pair?.digest, hosts, keepsWithin]),
    authorities?.good.map(({ secret, authority }) => [secret, authority.digest, authority.id]),
    authorities?.broken,
  ];
}

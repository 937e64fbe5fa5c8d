import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import type { ObjectName } from '../../src/kube/objects.ts';
import type { Resource } from '../../src/kube/resources.ts';
import type { TestCluster } from '../support/cluster.ts';
import { allThatIsSaidBy, leaksIn, newMarker } from '../support/leaks.ts';
import { installOperator, type OperatorOptions, type TestOperator } from '../support/operator.ts';
import { until } from '../support/wait.ts';
import { dieAfterWrite, type Disturbance, disturbances, loseReplyToWrite, workOf } from './faults.ts';

export interface Step {
  /** What a user does. The operator may be down or deaf meanwhile, so it must not wait for the operator. */
  act(operator: TestOperator): Promise<unknown>;
  /** Whether the operator has finished answering it. It is polled, so it may also play a part that is absent, such as setting a Deployment's status. */
  settled(operator: TestOperator): Promise<unknown>;
}

/** One fresh instance of a scenario. */
export interface Run {
  operator: OperatorOptions;
  steps: Step[];
  /** The end state, the number of restarts included, with nothing in it that differs between runs (names, uids, times). */
  observe(operator: TestOperator): Promise<unknown>;
  /** Sources that can be deleted and re-created with the same content without that being a change. */
  recreatable: (ObjectName & { resource: Resource })[];
  /** Secret values beyond those that `marker` gave, such as a line of a private key. */
  secrets?: string[];
  /** Runs when the operator has stopped. Remove whatever the next run's operator would see. */
  cleanUp?(): Promise<unknown>;
}

export interface Scenario {
  /** Every Secret should hold values from `marker()`, none of which may show in anything that knockon says. */
  prepare(marker: () => string): Promise<Run>;
  /** What a clean run must observe, so that the comparison is not with something empty or wrong. */
  expected: object;
  /** Set it if each run's operator watches only that run's namespaces, so that runs can overlap. */
  isolated?: boolean;
  /** Set it if the machine lacks a program that the scenario needs. */
  skip?: boolean;
}

/** `sample` (the default), `crashes` or `all`. KNOCKON_SEED draws another sample, and other steps to strike at. */
const extent = process.env.KNOCKON_FAULTS ?? 'sample';
export const seed = Number(process.env.KNOCKON_SEED ?? 20261225);

/** Records a clean run, then repeats it with one fault at a time. Each must end alike, and then be silent. */
export function testUnderFaults(name: string, cluster: TestCluster, scenario: Scenario): void {
  let draws = [...name].reduce((sum, letter) => sum + letter.charCodeAt(0), seed);
  const pick = <T>(from: T[], count: number) =>
    fc.sample(
      fc.shuffledSubarray(from, { minLength: Math.min(count, from.length), maxLength: Math.min(count, from.length) }),
      { seed: draws++, numRuns: 1 },
    )[0];

  describe.skipIf(scenario.skip)(name, () => {
    let clean: Awaited<ReturnType<typeof play>>;
    const check = async (disturbance: Disturbance) => {
      const step = pick([...Array(clean.steps).keys()].slice(clean.steps > 1 ? 1 : 0), 1)[0];
      const { observed } = await play(cluster, scenario, disturbance, step).catch((cause) => {
        throw new Error(`when it ${disturbance.name} (step ${step})`, { cause });
      });
      expect(observed, disturbance.name).toEqual(clean.observed);
    };

    test('ends as expected with no fault', async () => {
      clean = await play(cluster, scenario, { name: 'no fault' }, 0);
      expect(clean.observed).toMatchObject(scenario.expected);
    });

    test.for([
      ['dying after a write', dieAfterWrite, { sample: 2, crashes: Infinity, all: Infinity }],
      ['losing the reply to a write', loseReplyToWrite, { sample: 1, crashes: 0, all: Infinity }],
    ] as const)('ends the same after %s', { timeout: 3_600_000 }, async ([, disturb, counts]) => {
      const due = pick(
        Array.from({ length: clean.writes }, (_, index) => disturb(index + 1)),
        counts[extent],
      );
      const work = async () => {
        while (due.length > 0) await check(due.shift());
      };
      await Promise.all(Array.from({ length: scenario.isolated ? 3 : 1 }, work));
    });

    const chosen =
      extent === 'all'
        ? disturbances
        : pick(
            disturbances.filter(({ heavy }) => !heavy),
            extent === 'sample' ? 2 : 0,
          );
    for (const disturbance of chosen) test(`ends the same when ${disturbance.name}`, () => check(disturbance));
  });
}

async function play(cluster: TestCluster, scenario: Scenario, disturbance: Disturbance, atStep: number) {
  const markers: string[] = [];
  const run = await scenario.prepare(() => markers[markers.push(newMarker()) - 1]);
  const operator = await installOperator(cluster, {
    ...run.operator,
    args: [...(run.operator.args ?? []), ...(disturbance.args ?? [])],
  });
  // We are its kubelet: if it has ended, it is started again.
  const revive = async () => {
    if (operator.running) return;
    await operator.kill();
    await operator.launch();
  };
  const whileAlive = (check: () => Promise<unknown>) => until(async () => (await revive(), check()));
  const isIdle = async () =>
    operator.atWork && (await operator.metric('knockon_leader')) === 1 && (await operator.idle(), operator.running);

  try {
    disturbance.arm?.(operator);
    await operator.start().catch(() => undefined);
    for (const [index, step] of run.steps.entries()) {
      const act = () => step.act(operator);
      const afterwards =
        index === atStep && disturbance.around ? await disturbance.around(act, operator, run) : void (await act());
      await whileAlive(() => step.settled(operator));
      if (afterwards) await afterwards();
    }
    await whileAlive(isIdle);
    const writes = workOf(operator).length;
    const said = await allThatIsSaidBy(operator);

    const observed = await run.observe(operator);

    operator.proxy.intercept = () => undefined;
    await operator.stop();
    const before = operator.writes.length;
    await operator.start();
    await operator.idle();
    expect(
      operator.writes.slice(before).map(({ method, path, body }) => `${method} ${path} ${body}`),
      'writes in a further pass',
    ).toEqual([]);
    expect(
      leaksIn(`${said}\n${await allThatIsSaidBy(operator)}`, [...markers, ...(run.secrets ?? [])]),
      'secrets that show',
    ).toEqual([]);
    return { observed, writes, steps: run.steps.length };
  } catch (error) {
    console.error(
      `knockon's last words when it ${disturbance.name}:\n${operator.log.split('\n').slice(-25).join('\n')}`,
    );
    throw error;
  } finally {
    await operator.kill();
    operator.proxy.stop();
    await run.cleanUp?.();
  }
}

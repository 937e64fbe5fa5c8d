import { describe, expect, test } from 'vitest';
import { HOUR, MINUTE, SECOND } from '../../kube/clock.ts';
import { deployments } from '../../kube/resources.ts';
import { OutcomeGroups } from './groups.ts';
import { formatFor, notificationOf } from './messages.ts';
import { Outbox, TEAMS_POSTS_PER_MINUTE } from './outbox.ts';
import { idOf } from './outcome.ts';
import { pickReceivers, receiversFrom } from './receivers.ts';

const db = [{ source: 'secret/db' }];
const outcomeOf = (name, outcome = 'delivered', extra = {}) => ({
  outcome,
  subject: { resource: deployments, metadata: { namespace: 'shop', name } },
  causes: db,
  ...extra,
});

describe('a source that reaches 200 workloads, which finish 10 s apart', () => {
  function summaries(outcomeAt) {
    const groups = new OutcomeGroups();
    const outcomes = Array.from({ length: 200 }, (_, index) => outcomeOf(`app-${index}`, outcomeAt(index)));
    for (const { subject } of outcomes) groups.setUnderWay(idOf(subject), 'shop', db);
    const told = [];
    for (let second = 0; second < 2100; second++) {
      const ending = second % 10 === 0 && outcomes[second / 10];
      if (ending) groups.setUnderWay(idOf(ending.subject), 'shop', []);
      const due = [...(ending ? groups.add(ending, second * SECOND) : []), ...groups.takeDue(second * SECOND)];
      for (const each of due)
        told.push([second, notificationOf(each.outcomes, each.underWay.get('shop') ?? 0).title.split(': ')[1]]);
    }
    expect(groups.isEmpty).toBe(true);
    return told;
  }

  test('makes one summary', () => {
    expect(summaries(() => 'delivered')).toEqual([[1995, '200 delivered']]);
  });

  test('tells of a failure within 30 s, and not only at the end', () => {
    expect(summaries((index) => (index === 1 ? 'failed' : 'delivered'))).toEqual([
      [40, '1 failed, 4 delivered, 195 still under way'],
      [1995, '1 failed, 199 delivered'],
    ]);
  });

  test('tells of further failures every 5 minutes at most', () => {
    expect(summaries(() => 'failed').map(([second]) => second)).toEqual([30, 340, 650, 960, 1270, 1580, 1890, 1995]);
  });
});

test('a workload that never finishes holds a summary back for an hour at most', () => {
  const groups = new OutcomeGroups();
  groups.setUnderWay('stuck', 'other', [{ source: 'secret/shop/db' }]);
  groups.add(outcomeOf('web'), 0);
  expect([groups.takeDue(HOUR - 1).length, groups.takeDue(HOUR).length, groups.takeAll().length]).toEqual([0, 1, 0]);
});

test('a quick recovery does not hide the failure, and a late failure replaces "delivered"', () => {
  const told = (...outcomes) => {
    const groups = new OutcomeGroups();
    const all = [...outcomes.flatMap((outcome) => groups.add(outcomeOf('web', outcome), 0)), ...groups.takeAll()];
    return all.flatMap((summary) => summary.outcomes.map(({ outcome }) => outcome));
  };
  expect([told('failed', 'delivered'), told('delivered', 'failed')]).toEqual([['failed', 'delivered'], ['failed']]);
});

test("users' text stays text, and the largest summary fits Slack's and Teams' limits", () => {
  const markup = '<!channel> [click](https://example.test)';
  const extra = { reason: 'RolloutFailed', message: markup.repeat(500), causes: [{ source: `secret/${markup}` }] };
  const outcomes = Array.from({ length: 2000 }, (_, index) => outcomeOf(`${'a'.repeat(240)}${index}`, 'failed', extra));
  const notification = notificationOf(outcomes, 0);
  const slack = formatFor('slack', notification);
  expect(slack.text).toContain('&lt;!channel&gt;');
  for (const { text } of slack.attachments[0].blocks)
    expect([text.type, text.text.length <= 3000]).toEqual(['plain_text', true]);
  expect(slack.attachments[0].blocks.at(-1).text.text).toMatch(/and 1990 more\nNext: knockon status -n shop$/);
  const teams = JSON.stringify(formatFor('teams', notification));
  expect([teams.includes('"TextBlock"'), teams.length < 28_000]).toEqual([false, true]);
  expect([notification.counts.failed, notification.dependents.length]).toEqual([2000, 500]);
});

describe('an outbox', () => {
  const message = (namespace, outcome, name) => ({
    namespace,
    outcome,
    dependents: new Set([`${namespace}/${name}`]),
    body: (lost) => `${namespace}/${name} ${outcome}${lost ? `, ${lost} lost` : ''}`,
  });
  const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

  /** On a clock that skips every wait. */
  function outboxWith(answer) {
    const [sent, waits, results] = [[], [], []];
    const clock = {
      now: () => 0,
      after: (delay, action) => (waits.push(delay), setImmediate(action), () => undefined),
    };
    const post = async (body) => ({ headers: {}, ...answer(sent.push(body), body) });
    const options = { clock, log: { warn() {} }, post, count: (result) => results.push(result) };
    return { outbox: new Outbox({ ...options, stopping: new AbortController().signal }), sent, waits, results };
  }

  test.for([
    [404, 1],
    [302, 1],
    [500, 15],
  ])('gives up on status %i after %i attempts', async ([status, attempts]) => {
    const { outbox, sent, results } = outboxWith(() => ({ status }));
    outbox.add(message('shop', 'failed', 'a'));
    await outbox.flush();
    expect([sent.length, results]).toEqual([attempts, ['failed']]);
  });

  /** Gives the time of each post, on a clock that jumps to the end of every wait. */
  async function flood(count, stopping) {
    let time = 0;
    const postedAt = [];
    const after = (delay, action) => (setImmediate(() => ((time += delay), action())), () => undefined);
    const outbox = new Outbox({
      clock: { elapsed: () => time, after },
      post: async () => (postedAt.push(time), { status: 202, headers: {} }),
      mostPerMinute: TEAMS_POSTS_PER_MINUTE,
      count() {},
      stopping,
    });
    for (let index = 0; index < count; index++) outbox.add(message('shop', 'delivered', index));
    await outbox.flush();
    return { postedAt, unsent: outbox.unsent };
  }

  test('sends Teams all of a flood, and never more than 25 posts in 5 minutes', async () => {
    const { postedAt } = await flood(100, new AbortController().signal);
    expect([postedAt.length, postedAt[3]]).toEqual([100, 3 * SECOND]);
    expect(postedAt.slice(25).filter((time, index) => time - postedAt[index] <= 5 * MINUTE)).toEqual([]);
  });

  test('keeps to that on a stop, and counts the rest as unsent', async () => {
    const { postedAt, unsent } = await flood(30, AbortSignal.abort());
    expect([postedAt.length, unsent]).toEqual([4, 26]);
  });

  test('waits as long as a 429 asks, up to a limit', async () => {
    const replies = [
      { status: 429, headers: { 'retry-after': '30' } },
      { status: 429, headers: { 'retry-after': '9999' } },
      { status: 200 },
    ];
    const { outbox, waits, results } = outboxWith((count) => replies[count - 1]);
    outbox.add(message('shop', 'failed', 'a'));
    await outbox.flush();
    expect([waits.slice(0, 2), results]).toEqual([[30 * SECOND, 5 * MINUTE], ['sent']]);
  });

  /** The first message is on its way by the time that the others are added. */
  async function send(messages, answer = () => ({ status: 200 })) {
    const { outbox, sent, results } = outboxWith(answer);
    for (const each of messages) outbox.add(each);
    await outbox.flush();
    return { sent, dropped: results.filter((result) => result === 'dropped').length };
  }

  test('is bounded, drops good news before bad, and tells the receiver what was lost', async () => {
    const { sent, dropped } = await send(times(300, (n) => message('shop', n === 1 ? 'blocked' : 'delivered', n)));
    expect([sent.slice(0, 3), sent.length, dropped]).toEqual([
      ['shop/0 delivered', 'shop/1 blocked, 100 lost', 'shop/102 delivered'],
      200,
      100,
    ]);
  });

  test.for([1, 170, 340])("sends a team's only alarm next, at place %i among another's 340", async (place) => {
    const flood = times(340, (n) => message('noisy', 'blocked', n));
    const { sent, dropped } = await send(flood.toSpliced(place, 0, message('shop', 'blocked', 'web')));
    expect([sent[1], sent[2], dropped]).toEqual(['shop/web blocked', 'noisy/141 blocked, 140 lost', 140]);
  });

  test("puts failures ahead of good news, and lets no flood of them hold up another's good news", async () => {
    const { sent } = await send([
      ...['a', 'b', 'c'].map((namespace) => message(namespace, 'delivered', 'web')),
      ...times(3, (n) => message('noisy', 'failed', n)),
      message('a', 'failed', 'api'),
    ]);
    expect(sent.join()).toBe(
      'a/web delivered,noisy/0 failed,a/api failed,b/web delivered,c/web delivered,noisy/1 failed,noisy/2 failed',
    );
  });

  test('keeps the news of one dependent in order', async () => {
    const { sent } = await send([
      message('shop', 'delivered', 'first'),
      message('shop', 'delivered', 'other'),
      message('shop', 'delivered', 'web'),
      message('shop', 'failed', 'web'),
    ]);
    expect(sent.slice(1)).toEqual(['shop/web delivered', 'shop/web failed', 'shop/other delivered']);
  });

  test('is bounded in all, at the cost of the namespaces that have most', async () => {
    const floods = times(2200, (n) => message(`noisy-${n % 20}`, 'failed', n));
    const { sent, dropped } = await send([floods[0], message('shop', 'delivered', 'web'), ...floods.slice(1)]);
    expect([sent.length, dropped, sent.indexOf('shop/web delivered')]).toEqual([2000, 201, 20]);
  });

  test('lets others pass a message that the receiver chokes on', async () => {
    const { sent } = await send(
      [message('noisy', 'failed', 'big'), message('shop', 'delivered', 'web')],
      (_, body) => ({
        status: body.includes('big') ? 500 : 200,
      }),
    );
    expect([sent.indexOf('shop/web delivered'), sent.length]).toEqual([1, 16]);
  });
});

describe('a source that two teams share', () => {
  const of = (namespace, name) => ({
    ...outcomeOf(name, 'failed', { causes: [{ source: 'secret/platform/ca' }] }),
    subject: { resource: deployments, metadata: { namespace, name } },
  });

  test("tells each team's first problem within 30 s", () => {
    const groups = new OutcomeGroups();
    groups.setUnderWay('slow', 'noisy', [{ source: 'secret/platform/ca' }]);
    groups.add(of('noisy', 'app'), 0);
    expect(groups.takeDue(30 * SECOND)).toHaveLength(1);
    groups.add(of('shop', 'web'), MINUTE);
    expect(groups.takeDue(MINUTE + 30 * SECOND)).toHaveLength(1);
  });

  test("shows one team's only failure among another's 600", () => {
    const outcomes = [...Array.from({ length: 600 }, (_, index) => of('noisy', `app-${index}`)), of('shop', 'web')];
    const slack = JSON.stringify(formatFor('slack', { ...notificationOf(outcomes, 0), lost: 3 }));
    expect(slack).toContain('knockon why deployment/web -n shop');
    expect(slack).toContain('3 other notifications were lost.');
  });
});

test.for([
  ['nonsense', /must be JSON/],
  ['[{"name":"ops","type":"discord"}]', /0\.type/],
  ['[{"name":"ops","type":"json","url":"https://chat.test/hidden"}]', /URLs in Secret knockon-receivers(?!.*hidden)/],
  ['[{"name":"none","type":"json"}]', /0\.name/],
  ['[{"name":"a","type":"json"},{"name":"a","type":"slack"}]', /two receivers named a/],
])('the receivers %s are refused', ([text, message]) => {
  expect(() => receiversFrom({ KNOCKON_RECEIVERS: text })).toThrow(message);
});

test.for([
  [' OPS ,\r\nshop', ['ops', 'shop'], undefined],
  ['none', [], undefined],
  ['', undefined, undefined],
  ['opps', undefined, expect.stringContaining('names opps')],
  ['ops, opps', ['ops'], expect.stringContaining('names opps')],
])('the annotation "%s" picks %j', ([annotation, names, warning]) => {
  const found = pickReceivers(annotation, [{ name: 'ops' }, { name: 'shop' }]);
  expect([found.picked?.map(({ name }) => name), found.warning]).toEqual([names, warning]);
});

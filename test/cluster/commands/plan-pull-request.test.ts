// plan on a git repository, with the examples of docs/pull-requests.md, real kustomize and Helm, and the GitHub Action.
import { cpSync, mkdtempSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'vitest';
import { parse } from 'yaml';
import { startComments } from '../../stand-ins/github-comments.ts';
import { knockonCommand } from '../../support/command.ts';
import { asYaml, ciphertext, helmRelease, outcomes, reads } from '../../support/producers.ts';
import { findProgram, root, sharedData } from '../../support/programs.ts';
import { folder, git, helm, json, plan, repository, shell, write } from '../../support/repositories.ts';
import { configMap, uses, workload } from '../../support/workloads.ts';

const actionlint = await findProgram('actionlint', 'actionlint');

const page = readFileSync(join(root, 'docs/pull-requests.md'), 'utf8');
const blocks = (language) =>
  [...page.matchAll(new RegExp(`\`\`\`${language}\\n([^]*?)\`\`\``, 'g'))].map(([, text]) => text);

const web = workload('web', uses.key('app', 'level'));
const app = (data) => ({ 'manifests/app.yaml': [configMap('app', data), web] });
const overlay = (level) =>
  `resources: [../../base]\nnamespace: prod\nconfigMapGenerator:\n- { name: app, literals: [level=${level}, other=1] }\n`;
const kustomized = {
  'base/kustomization.yaml': 'resources: [web.yaml]\n',
  'base/web.yaml': [workload('web', uses.all('app'))],
  'overlays/prod/kustomization.yaml': overlay('info'),
};

describe.concurrent('the example', () => {
  test('for kustomize names the key behind a generated name, and leaves the repository alone', async ({ expect }) => {
    const cwd = repository(kustomized, { 'overlays/prod/kustomization.yaml': overlay('debug') });
    git(cwd, 'add', '.');
    const { code, stdout, stderr } = await shell(cwd, blocks('sh')[0]);
    expect([code, stderr]).toEqual([0, '']);
    expect(stdout).toMatch(
      /^knockon found 1 rollout\.\n[^]*prod +deployment\/web +configmap\/app-\w{10} \(key level\)/,
    );
    expect(git(cwd, 'status', '--porcelain')).toBe('M  overlays/prod/kustomization.yaml');
    const whole = await json(cwd, '-f', '.');
    expect([outcomes(whole), whole.rollouts[0].causes[0].replaces]).toEqual([
      ['rollouts web'],
      expect.stringMatching(/^configmap\/app-/),
    ]);
  });

  test.skipIf(!helm)('for Helm finds the delivery, as a plan of the folder does', async ({ expect }) => {
    const chart = {
      'chart/Chart.yaml': 'apiVersion: v2\nname: shop\nversion: 1.0.0\n',
      'chart/values.yaml': 'level: info\n',
      'chart/templates/app.yaml': asYaml([configMap('app', { level: 'LEVEL' }), web]).replace(
        'LEVEL',
        '{{ .Values.level }}',
      ),
    };
    const cwd = repository(chart, { 'chart/values.yaml': 'level: debug\n' });
    expect((await shell(cwd, blocks('sh')[1])).stdout).toMatch(
      /knockon found 1 delivery\.\n[^]*configmap\/app \(key level\) +restart/,
    );
    expect(outcomes(await json(cwd, '-f', 'chart'))).toEqual(['will web']);
  });

  test.for([
    ['prod/db', 'prod/db-2', 0],
    ['secretKey: password', 'secretKey: pw', 1],
  ])('for External Secrets prints what the page says when %s becomes %s', async ([was, is, block], { expect }) => {
    const [manifest] = blocks('yaml');
    const reader = workload('web', { container: reads('password').spec.template.spec.containers[0] });
    const cwd = repository({ 'db.yaml': manifest, 'web.yaml': [reader] }, { 'db.yaml': manifest.replace(was, is) });
    expect((await plan(cwd, '-f', '.')).stdout).toBe(blocks('text')[block]);
  });

  test('for GitLab fails on a break, and keeps the plan', async ({ expect }) => {
    const cwd = repository(app({ level: 'info' }), app({}));
    const { script } = parse(blocks('yaml')[2]).plan;
    const { code } = await shell(cwd, script.join('\n'), {
      CI_MERGE_REQUEST_DIFF_BASE_SHA: git(cwd, 'rev-parse', 'HEAD'),
    });
    expect([code, readFileSync(join(cwd, 'plan.md'), 'utf8')]).toEqual([
      2,
      expect.stringMatching(/^knockon found 1 break\./),
    ]);
  });

  test.skipIf(!actionlint)('for GitHub passes actionlint, with the action itself', async ({ expect }) => {
    const workflow = blocks('yaml')[1].replace('OWNER/knockon/actions/plan@main', './actions/plan');
    const cwd = repository({ '.github/workflows/plan.yaml': workflow });
    cpSync(join(root, 'actions'), join(cwd, 'actions'), { recursive: true });
    expect(await shell(cwd, `'${actionlint}'`)).toMatchObject({ code: 0, stdout: '' });
    // actionlint does not read the steps of a composite action, so they are given to it as a workflow's.
    const { inputs, runs } = parse(readFileSync(join(cwd, 'actions/plan/action.yml'), 'utf8'));
    const typed = Object.fromEntries(Object.keys(inputs).map((name) => [name, { type: 'string' }]));
    const asWorkflow = {
      on: { workflow_call: { inputs: typed } },
      jobs: { plan: { 'runs-on': 'ubuntu-latest', steps: runs.steps } },
    };
    write(cwd, { '.github/workflows/plan.yaml': JSON.stringify(asWorkflow) });
    expect(await shell(cwd, `'${actionlint}'`)).toMatchObject({ code: 0, stdout: '' });
  });
});

describe.concurrent('plan', () => {
  const gitops = sharedData('gitops');
  test.skipIf(!gitops)(
    'finds one delivery and one break where one key is sealed again and one renamed',
    async ({ expect }) => {
      const { stdout } = await knockonCommand(
        undefined,
        ['plan', '--from', 'before.yaml', '-f', 'after.yaml', '-o', 'json'],
        { cwd: gitops },
      );
      expect(outcomes(JSON.parse(stdout))).toEqual(['breaks app', 'may app']);
      expect(JSON.parse(stdout)).toMatchObject({
        deliveries: [
          { action: 'restart', causes: [{ source: 'secret/tok', keys: ['token'], producer: 'sealedsecret/tok' }] },
        ],
        breaks: [{ message: 'secret/app-secret has no key password' }],
      });
    },
  );

  test('skips what is not a manifest in a folder, but refuses it by name, and a manifest with a fault', async ({
    expect,
  }) => {
    const others = {
      'manifests/ci.yaml': 'job:\n  script: !reference [a, b]\n',
      'manifests/kind.yaml': 'apiVersion: kind.x-k8s.io/v1alpha4\nkind: Cluster\nnodes: []\n',
      'manifests/tasks.yml': '- name: a\n',
      'manifests/tsconfig.json': '{ /* a: [ */ "a": 1 }}',
    };
    const cwd = repository({ ...app({ level: 'info' }), ...others }, app({ level: 'debug' }));
    const result = await json(cwd, '-f', 'manifests');
    expect([outcomes(result), result.notes]).toEqual([
      ['will web'],
      [`skipped, since they are not manifests: ${Object.keys(others).join(', ')}`],
    ]);
    expect((await plan(cwd, '-f', 'manifests/ci.yaml')).stderr).toContain(
      'HEAD:manifests/ci.yaml: line 1: not a Kubernetes object',
    );
    write(cwd, { 'manifests/b.yaml': 'apiVersion: v1\nKind: ConfigMap\nmetadata: { name: b }\n' });
    expect((await plan(cwd, '-f', 'manifests')).stderr).toContain('manifests/b.yaml: line 1: not a Kubernetes object');
  });

  test('cannot judge a changed file whose kind SOPS hides', async ({ expect }) => {
    const hidden = (text) => ({
      's.yaml': [
        {
          apiVersion: ciphertext('v1'),
          kind: ciphertext('Secret'),
          metadata: { name: ciphertext('db') },
          data: { a: ciphertext(text) },
        },
      ],
    });
    expect(outcomes(await json(repository(hidden('a'), hidden('b')), '-f', '.'))).toEqual(['unknown s.yaml']);
  });

  test('says how to render a kustomization with no kustomize, and quotes no value if it fails', async ({ expect }) => {
    const cwd = repository({ 'kustomization.yaml': 'secretGenerator: [{ name: a, literals: [hunter2] }]\n' });
    const without = await knockonCommand(undefined, ['plan', '--from', '.', '-f', '.'], { cwd, env: { PATH: cwd } });
    expect([without.code, without.stderr]).toEqual([0, expect.stringContaining('not rendered, and not changed: .')]);
    write(cwd, { 'kustomization.yaml': 'secretGenerator: [{ name: b, literals: [hunter2] }]\n' });
    const gitOnly = await shell(
      cwd,
      'mkdir .bin; ln -s "$(command -v git)" "$(command -v knockon)" .bin; PATH=.bin knockon plan --from-git HEAD -f .',
    );
    expect(gitOnly.stdout).toContain('put kustomize or kubectl on the PATH');
    expect((await json(cwd, '-f', '.')).unknown).toEqual([
      {
        kind: 'File',
        name: '.',
        message: expect.stringMatching(/^it changes, and \w+ cannot render it; run "[\w ]+" on it to see why$/),
      },
    ]);
  });

  test('takes a path that only one side of --from-git has, from any folder', async ({ expect }) => {
    const cwd = repository(
      { 'a/web.yaml': [web], 'b/app.yaml': [configMap('app', { level: 'info' })] },
      { b: undefined, 'c/new.yaml': [workload('new')] },
    );
    const result = await json(join(cwd, 'a'), '-f', '.', '-f', '../b', '-f', '../c');
    expect(outcomes(result)).toEqual(['breaks web']);
    expect(result.notes).toContain('../c is not in HEAD, so all of it counts as new');
  });

  test.for([
    [['-f', 'typo'], 'typo: no such file or folder'],
    [['-f', '-'], 'for standard input, use --from'],
    [['-f', '.', '-f', '..'], '.. is outside the git repository'],
    [['-f', '.', '--from', '.'], 'not both'],
    [['-f', '.', '--from-git=--all'], 'git does not know the revision "--all"'],
    [['-f', '.', '--fail-on', 'brakes'], 'is not one of: breaks, invalid, unknown, deliveries'],
  ])('refuses %s', async ([args, message], { expect }) => {
    const { code, stderr } = await plan(repository(app({})), ...args);
    expect([code, stderr]).toEqual([1, expect.stringContaining(message)]);
  });

  const GATES = {
    breaks: app({}),
    deliveries: app({ level: 'debug' }),
    invalid: { 'b.yaml': [workload('b', { annotations: { 'knockon.dev/on-change': 'restrat' } })] },
    unknown: { 'b.yaml': [helmRelease({})] },
  };
  test.for(Object.keys(GATES))('exits 2 for %s only if --fail-on names them', async (gate, { expect }) => {
    const cwd = repository(app({ level: 'info' }), GATES[gate]);
    const others = Object.keys(GATES).filter((each) => each !== gate);
    const runs = [
      plan(cwd, '-f', '.', '--fail-on', others.join(', ')),
      plan(cwd, '-f', '.', '--fail-on', gate.toUpperCase(), '--fail-on', others[0]),
    ];
    expect((await Promise.all(runs)).map(({ code }) => code)).toEqual([0, 2]);
  });
});

describe.concurrent('the action', () => {
  const { inputs, runs } = parse(readFileSync(join(root, 'actions/plan/action.yml'), 'utf8'));

  /** Runs the steps as the runner would, with the defaults of the inputs. */
  async function runAction(cwd, github, given = {}, pullRequest = {}) {
    const scratch = mkdtempSync(join(folder, 'run-'));
    write(scratch, { event: JSON.stringify({ pull_request: { number: 7, ...pullRequest } }), summary: '' });
    const values = { path: 'manifests', 'from-git': 'HEAD', token: 'workflow', ...given };
    const variables = runs.steps
      .flatMap((step) => Object.entries(step.env ?? {}))
      .map(([variable, expression]) => [variable, /inputs\.([\w-]+)/.exec(expression)[1]])
      .map(([variable, name]) => [variable, values[name] ?? inputs[name].default]);
    const result = await shell(cwd, runs.steps.map(({ run }) => `(\n${run}\n)`).join('\n'), {
      ...Object.fromEntries(variables),
      GITHUB_ACTION_PATH: join(root, 'actions/plan'),
      GITHUB_API_URL: github.url,
      GITHUB_REPOSITORY: 'shop/config',
      GITHUB_EVENT_PATH: join(scratch, 'event'),
      GITHUB_STEP_SUMMARY: join(scratch, 'summary'),
    });
    return { ...result, summary: readFileSync(join(scratch, 'summary'), 'utf8') };
  }

  test('keeps one comment current for each title, through a break and an error', async ({ expect, onTestFinished }) => {
    const github = await startComments();
    onTestFinished(github.stop);
    const ours = () => github.comments.filter(({ user }) => user.type === 'Bot').map(({ body }) => body);
    const cwd = repository(app({ level: 'info' }), app({ level: 'debug' }));
    const first = await runAction(cwd, github);
    expect([first.code, first.summary]).toEqual([
      0,
      expect.stringContaining('| deployment/web | configmap/app (key level) | restart |'),
    ]);
    expect(ours()).toEqual([expect.stringContaining(first.summary)]);

    // Others copy the comment, and push it off the first page.
    const copies = Array.from({ length: 120 }, (_, index) => ({
      id: 1000 + index,
      user: { login: 'a', type: 'User' },
      body: ours()[0],
    }));
    github.comments.unshift(...copies);
    write(cwd, app({}));
    expect((await runAction(cwd, github)).code).toBe(2);
    expect(ours()).toEqual([expect.stringContaining('knockon found 1 break.')]);

    write(cwd, { 'manifests/@a\n::x.yaml': 'apiVersion: v1\nkind: [' });
    const failed = await runAction(cwd, github);
    expect([failed.code, failed.stdout]).toEqual([1, expect.stringMatching(/^::error::.*%0A::x\.yaml.*\n$/)]);
    expect(ours()).toEqual([expect.stringContaining('The plan failed:\n\n    knockon: manifests/@a\n    ::x.yaml')]);
    await runAction(cwd, github, { title: 'staging' });
    expect(ours()).toHaveLength(2);
  });

  test('fetches the base, and only warns if it may not comment', async ({ expect, onTestFinished }) => {
    const github = await startComments();
    onTestFinished(github.stop);
    const cwd = repository(app({ level: 'info' }));
    const origin = join(cwd, '../origin');
    write(origin, app({ level: 'debug' }));
    git(origin, 'commit', '-am', 'later');
    const { code, stdout, summary } = await runAction(cwd, github, {
      'from-git': git(origin, 'rev-parse', 'HEAD'),
      token: 'fork',
    });
    expect([code, github.comments, summary]).toEqual([0, [], expect.stringContaining('knockon found 1 delivery.')]);
    expect(stdout).toMatch(/^::warning::.*pull-requests: write/m);
  });

  test.for(['merge', 'branch'])(
    'does not blame a pull request for what others merged since, in a checkout of its %s',
    async (ref, { expect, onTestFinished }) => {
      const github = await startComments();
      onTestFinished(github.stop);
      const other = (data) => ({
        'manifests/other.yaml': [configMap('other', data), workload('api', uses.key('other', 'a'))],
      });
      const origin = join(repository({ ...app({ level: 'info' }), ...other({ a: '1' }) }), '../origin');
      const commit = (files) => (
        write(origin, files),
        git(origin, 'commit', '-am', 'edit'),
        git(origin, 'rev-parse', 'HEAD')
      );
      const opened = git(origin, 'rev-parse', 'HEAD');
      git(origin, 'switch', '-c', 'branch');
      const head = commit(app({ level: 'debug' }));
      git(origin, 'switch', 'main');
      const latest = commit(other({ a: '2' }));
      git(origin, 'switch', '-c', 'merge');
      git(origin, 'merge', '--no-edit', 'branch');
      git(origin, 'clone', '--depth=1', `--branch=${ref}`, `file://${origin}`, '../checkout');

      const pullRequest = { head: { sha: head }, base: { sha: ref === 'merge' ? opened : latest } };
      const { summary } = await runAction(join(origin, '../checkout'), github, { 'from-git': '' }, pullRequest);
      expect(summary).toMatch(/knockon found 1 delivery\.[^]*deployment\/web/);
    },
  );

  test('keeps text from manifests as text, and cuts a long plan to fit', async ({ expect, onTestFinished }) => {
    const github = await startComments();
    onTestFinished(github.stop);
    const annotations = { 'knockon.dev/on-change': '@team #1 [a](https://a.test) www.a.test <img> :tada: $x$ |' };
    const many = Array.from({ length: 400 }, (_, index) => workload(`web-${index}`, { annotations }));
    const { summary } = await runAction(repository(app({}), { 'manifests/many.yaml': many }), github);
    expect(summary.match(/deployment\/web-/g)).toHaveLength(400);
    expect(summary).toContain(
      '"@\u200bteam \\#\u200b1 \\[a\\](https\\://a.test) www\\.a.test \\<img\\> :\u200btada: \\$x\\$ \\|"',
    );
    expect(github.comments).toMatchObject([
      { body: expect.stringMatching(/400 invalid annotations[^]*\|\n\nThe rest does not fit/) },
    ]);
  });
});

// Runs `knockon plan`, and writes its Markdown to the job summary and to the pull request. It exits as plan does.
import { spawnSync } from 'node:child_process';
import { appendFileSync, readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { keepComment } from './comment.js';

const KNOCKON = fileURLToPath(new URL('../../dist/cli.js', import.meta.url));
// GitHub refuses a comment of more than 65,536 characters, and a summary of more than 1 MiB.
const LONGEST_COMMENT = 60_000;
const LONGEST_SUMMARY = 1_000_000;

// The token is kept from kustomize, helm and git, which work on what the pull request's author wrote.
const { INPUT_TOKEN: token = '', ...env } = process.env;
const input = (name) => (env[`INPUT_${name}`] ?? '').trim();
const lines = (text) => text.split('\n').flatMap((line) => line.trim() || []);

const event = JSON.parse(readFileSync(env.GITHUB_EVENT_PATH, 'utf8'));

/** Gives what git printed, or undefined if it failed. */
function git(...args) {
  const { status, stdout } = spawnSync('git', args, { env, encoding: 'utf8' });
  return status === 0 ? stdout.trim() : undefined;
}

/** The revision from which the checkout differs by this pull request alone. The event's `base.sha` can be older or newer. */
function baseOfCheckout() {
  if (!event.pull_request) return event.merge_group?.base_sha;
  const { head, base } = event.pull_request;
  // In a shallow clone, only the commit's own text names its parents.
  const [header] = (git('cat-file', 'commit', 'HEAD') ?? '').split('\n\n');
  const [first, second] = header.match(/(?<=^parent )\w+$/gm) ?? [];
  if (second === head.sha) return first;

  // The workflow has checked out the branch itself.
  const deepen = git('rev-parse', '--is-shallow-repository') === 'true' ? ['--unshallow'] : [];
  git('fetch', '--no-tags', ...deepen, '--end-of-options', 'origin', base.sha, head.sha);
  return git('merge-base', '--end-of-options', base.sha, 'HEAD');
}

function comparisonFlags() {
  if (input('FROM')) return lines(input('FROM')).map((path) => `--from=${path}`);
  const revision = input('FROM_GIT') || baseOfCheckout();
  if (!revision) return undefined;
  if (git('rev-parse', '--verify', '--end-of-options', `${revision}^{tree}`)) return [`--from-git=${revision}`];
  // If the fetch fails too, plan says that it does not know the revision.
  const fetched = git('fetch', '--no-tags', '--depth=1', '--end-of-options', 'origin', revision);
  return [`--from-git=${fetched === undefined ? revision : 'FETCH_HEAD'}`];
}

function plan() {
  const comparison = comparisonFlags();
  if (!comparison)
    return { status: 1, stderr: 'there is no pull request whose base can be found; set the input from or from-git' };
  const options = { 'fail-on': 'FAIL_ON', namespace: 'NAMESPACE', 'operator-flags': 'OPERATOR_FLAGS' };
  const args = [
    ...lines(input('PATH')).map((path) => `--filename=${path}`),
    ...comparison,
    ...(/^true$/i.test(input('FETCH_CHARTS')) ? ['--fetch-charts'] : []),
    ...Object.entries(options).flatMap(([flag, name]) => (input(name) ? `--${flag}=${input(name)}` : [])),
  ];
  const spawned = { env, encoding: 'utf8', maxBuffer: Infinity };
  return spawnSync(process.execPath, [KNOCKON, 'plan', '--output=markdown', ...args], spawned);
}

/** Cuts between lines, so that no escape or row is left open. The first line, which sums up the plan, always stays. */
function cut(markdown, bytes, advice) {
  if (Buffer.byteLength(markdown) <= bytes) return markdown;
  const start = Buffer.from(markdown).toString('utf8', 0, bytes);
  return `${start.slice(0, start.lastIndexOf('\n'))}\n\nThe rest does not fit here. ${advice}\n`;
}

/** The runner takes a line that starts with `::` as a command, so a message is encoded to stay on its own line. */
function annotate(level, message) {
  console.log(`::${level}::${message.trim().replace(/[%\r\n]/g, encodeURIComponent)}`);
}

const { status, stdout, stderr } = plan();
const failed = status !== 0 && status !== 2;
const title = input('TITLE').replace(/\s+/g, ' ') || 'knockon plan';
// An indented block is shown as it is, whatever it holds.
const report = failed ? `The plan failed:\n\n${stderr.trim().replace(/^/gm, '    ')}\n` : stdout;
const markdown = `### ${title}\n\n${report}`;
appendFileSync(env.GITHUB_STEP_SUMMARY, cut(markdown, LONGEST_SUMMARY, 'Run `knockon plan` to see it all.'));
if (status === 0) console.log(stdout.split('\n')[0]);
else annotate('error', failed ? stderr : stdout.split('\n')[0]);
process.exitCode = failed ? 1 : status;

const number = event.pull_request?.number;
if (token && number) {
  const pullRequest = { api: env.GITHUB_API_URL, repository: env.GITHUB_REPOSITORY, number, token };
  await keepComment(pullRequest, title, cut(markdown, LONGEST_COMMENT, 'See the job summary.')).catch((error) =>
    annotate('warning', `The comment was not written (${error.message}). The plan is in the job summary.`),
  );
}

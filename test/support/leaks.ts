import { createHash, randomBytes } from 'node:crypto';
import type { TestOperator } from './operator.ts';

/** A value to plant in a Secret: 32 letters and digits, so that it also serves as a token or a cookie secret. */
export function newMarker(): string {
  return `mark${randomBytes(14).toString('hex')}`;
}

/** Plain, in hex, in base64 at each alignment, and the start of its unkeyed digests. */
function formsOf(marker: string): string[] {
  const base64 = ['', 'x', 'xx'].map((padding) =>
    Buffer.from(padding + marker)
      .toString('base64')
      .slice(4, -4),
  );
  const digests = ['md5', 'sha1', 'sha256'].flatMap((algorithm) =>
    (['hex', 'base64'] as const).map((encoding) => createHash(algorithm).update(marker).digest(encoding).slice(0, 12)),
  );
  return [marker, Buffer.from(marker).toString('hex'), ...base64, ...digests];
}

/** The lines of `text` in which a marker shows. */
export function leaksIn(text: string, markers: readonly string[]): string[] {
  const forms = markers.flatMap(formsOf);
  return text.split('\n').filter((line) => forms.some((form) => line.includes(form)));
}

/** Its log, its metrics, and every Event, status, annotation and label that it has sent. */
export async function allThatIsSaidBy(operator: TestOperator): Promise<string> {
  const said = [operator.log, operator.running ? await operator.metrics() : ''];
  for (const { path, body } of operator.proxy.requests.filter(({ isWrite }) => isWrite)) {
    if (/\/(events|status)$/.test(path)) said.push(body);
    else if (body)
      JSON.parse(
        body,
        (name, value) => (['annotations', 'labels'].includes(name) && said.push(JSON.stringify(value)), value),
      );
  }
  return said.join('\n');
}

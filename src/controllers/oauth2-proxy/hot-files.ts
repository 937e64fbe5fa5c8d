import type { HotField } from './layout.ts';

/**
 * Why the proxy would not use a file as meant, in words that follow its name and quote none of it. A running proxy
 * keeps its old list if it cannot read the new one, so someone who was removed would stay in unnoticed.
 */
export function hotFileFault(field: HotField, text: string): string | undefined {
  if (text.startsWith('\uFEFF')) return 'starts with a byte order mark, which the proxy takes for text; remove it';
  if (field === 'authenticatedEmails') return emailsFault(text);
  if (field === 'htpasswd') return htpasswdFault(text);
  return credentialFault(text);
}

/** For a client's id or secret, which the proxy uses byte for byte. */
export function credentialFault(text: string): string | undefined {
  return /[\r\n]$/.test(text)
    ? 'ends in a line break, which the proxy would send to the provider; remove it'
    : undefined;
}

/** The proxy reads it as CSV, so every line must have as many columns as the first. */
function emailsFault(text: string): string | undefined {
  const entries = entriesOf(text).map(({ line, number }) => ({ number, columns: columnsOf(line) }));
  const bad = entries.find(({ columns }) => columns === undefined || columns !== entries[0]?.columns);
  return bad && `cannot be read at line ${bad.number}; put one address on each line, with no commas or quotes`;
}

/** Undefined for a stray quote. */
function columnsOf(line: string): number | undefined {
  const unquoted = line.replace(/(^|,)\s*(?:"[^"]*")+(?=,|$)/g, '$1');
  return unquoted.includes('"') ? undefined : unquoted.split(',').length;
}

function htpasswdFault(text: string): string | undefined {
  const bad = entriesOf(text).find(({ line }) => !isHtpasswdEntry(line));
  return bad && `cannot be read at line ${bad.number}; make each line with "htpasswd -nB USER"`;
}

export function isHtpasswdEntry(line: string): boolean {
  return /^[^:"]*:\s*(\{SHA\}|\$2[abxy]\$)[^:"]*$/.test(line);
}

export function namesNobody(text: string): boolean {
  return entriesOf(text).every(({ line }) => line.trim() === '');
}

export function entriesOf(text: string): { line: string; number: number }[] {
  return text
    .split(/\r?\n/)
    .map((line, index) => ({ line, number: index + 1 }))
    .filter(({ line }) => line !== '' && !line.startsWith('#'));
}

/** HAProxy's replies have no status codes. Each parser gives undefined for text that is not the reply it knows. */

import { dnsNamesIn } from '../certificates.ts';

export interface StoreList {
  names: string[];
  /** The one on which a transaction is open. */
  transaction: string | undefined;
}

/** One line of a crt-list. */
export interface Binding {
  store: string;
  line: number;
  hosts: string[];
}

function linesOf(reply: string): string[] {
  return reply.split('\n').filter(Boolean);
}

/** From `show info`: text that differs after every restart and reload. */
export function parseProcess(reply: string): string | undefined {
  if (!/^Pid: \d+$/m.test(reply)) return undefined;
  return reply.match(/^(node|Pid|Start_time_sec): .*$/gm)?.join();
}

/** From `show ssl cert`. */
export function parseStores(reply: string): StoreList | undefined {
  const lines = linesOf(reply);
  const header = lines.indexOf('# filename');
  if (header < 0) return lines.length === 0 ? { names: [], transaction: undefined } : undefined;
  const open = lines.slice(0, header).find((line) => line.startsWith('*'));
  return { names: lines.slice(header + 1), transaction: open?.slice(1) };
}

/** From `show ssl ca-file`. */
export function parseCaFiles(reply: string): StoreList | undefined {
  return parseStores(reply.replace(/ - \d+ certificate\(s\)$/gm, ''));
}

/** From `show ssl crt-list -n LIST`. */
export function parseBindings(reply: string): Binding[] | undefined {
  const [header, ...lines] = linesOf(reply);
  if (!header?.startsWith('# ')) return undefined;
  return lines.flatMap((text) => {
    const [, store, line, hosts = ''] = /^(\S+):(\d+)(?: \[.*\])?( .*)?$/.exec(text) ?? [];
    return store ? { store, line: Number(line), hosts: hosts.split(' ').filter(Boolean) } : [];
  });
}

/** From `show ssl cert NAME` or `show ssl ca-file NAME`. */
export function parseFingerprints(reply: string): string[] {
  return reply.match(/(?<=^SHA1 FingerPrint: )[0-9A-F]{40}$/gm) ?? [];
}

/** From `show ssl cert NAME`: in hexadecimal, with no leading zeros. */
export function parseSerial(reply: string): string | undefined {
  return /^Serial: 0*([0-9A-F]*)\n/m.exec(reply)?.[1];
}

/** From `show ssl cert NAME`. */
export function parseExpiry(reply: string): number | undefined {
  const time = Date.parse(/^notAfter: (.*)$/m.exec(reply)?.[1] ?? '');
  return Number.isNaN(time) ? undefined : time;
}

/** From `show ssl cert NAME`: its DNS names. */
export function parseNames(reply: string): string[] {
  return dnsNamesIn(/^Subject Alternative Name: (.*)$/m.exec(reply)?.[1]);
}

/** A reply as it may be shown: short, on one line, and without our digests or anything that looks like PEM. */
export function quoteReply(reply: string): string {
  const text = reply
    .slice(0, 2000)
    .replace(/\/knockon\/\S+?\.pem/g, 'the certificate')
    .replace(/[A-Za-z0-9+/=]{24,}/g, '…')
    .replace(/[^!-~…]+/g, ' ');
  return `HAProxy says "${text.trim().slice(0, 300)}"`;
}

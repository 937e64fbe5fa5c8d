/** `a; b; c; and 4 more`, for phrases that may hold commas. */
export function listSome(phrases: readonly string[], most = 5): string {
  return phrases.slice(0, most).join('; ') + (phrases.length > most ? `; and ${phrases.length - most} more` : '');
}

/** `a, b, c and 4 more` */
export function nameSome(names: readonly string[], most = 5): string {
  return names.slice(0, most).join(', ') + (names.length > most ? ` and ${names.length - most} more` : '');
}

/** Cuts text to about this many bytes. */
export function shorten(text: string, bytes: number): string {
  return Buffer.byteLength(text) <= bytes ? text : `${Buffer.from(text).toString('utf8', 0, bytes - 6)}…`;
}

/** What we call an entry in HAProxy. No file has this path; the leading slash keeps `crt-base` from being put before it. */
export function entryName(target: string, secret: string, digest: string): string {
  return `/knockon/${target}/${secret}/${digest}.pem`;
}

/** Gives undefined for an entry that is not this target's. */
export function parseEntryName(target: string, name: string): { secret: string; digest: string } | undefined {
  const [, owner, secret, digest] = /^\/knockon\/([^/]+)\/([-a-z0-9]+\/[-.a-z0-9]+)\/(\w+)\.pem$/.exec(name) ?? [];
  return owner === target && secret && digest ? { secret, digest } : undefined;
}

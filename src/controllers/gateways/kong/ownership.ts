import { createHash } from 'node:crypto';
import * as z from 'zod';

export const entitySchema = z.object({ id: z.guid(), cert: z.string(), tags: z.array(z.string()).nullish() });

export type Entity = z.infer<typeof entitySchema>;

const SECRET_TAG = 'knockon-secret:';

/** Marks what one target owns. A tag cannot hold `/` or `,`. */
export function targetTag(target: string): string {
  return `knockon-target:${target}`;
}

export function tagsFor(target: string, secret: string): string[] {
  return [targetTag(target), SECRET_TAG + secret.replace('/', ':')];
}

/** The Secret behind an entity, or undefined if the entity is not this target's. */
export function secretOf(target: string, { tags }: Pick<Entity, 'tags'>): string | undefined {
  if (!tags?.includes(targetTag(target))) return undefined;
  return tags
    .find((tag) => tag.startsWith(SECRET_TAG))
    ?.slice(SECRET_TAG.length)
    .replace(':', '/');
}

/** A UUID made from names alone, so that it outlasts renewals, and a Secret that is deleted and made again. */
export function idFor(target: string, secret: string): string {
  const hex = createHash('sha256').update(`knockon ${target} ${secret}`).digest('hex');
  return `${hex.slice(0, 8)}-${hex.slice(8, 12)}-4${hex.slice(13, 16)}-8${hex.slice(17, 20)}-${hex.slice(20, 32)}`;
}

export function samePem(a: string, b: string): boolean {
  return a === b || a.replace(/\s/g, '') === b.replace(/\s/g, '');
}

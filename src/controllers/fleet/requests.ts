// What people ask of a registration by annotation.
import type { Registration, Revision } from './schema.ts';

/** Each new value makes a new revision of the same sources, which is rolled out like any change. */
export const DELIVER = 'knockon.dev/deliver';
/** Its value is the `status.revision` to take back, so it says nothing about later content. */
export const ROLLBACK = 'knockon.dev/rollback';

export function requestsOn({ metadata }: Pick<Registration, 'metadata'>): Record<string, string> {
  return Object.fromEntries(
    [DELIVER, ROLLBACK].flatMap((name) => {
      const value = metadata.annotations?.[name]?.trim();
      return value ? [[name, value]] : [];
    }),
  );
}

export const ROLLBACK_REQUESTED = {
  reason: 'RolledBack',
  message: `${ROLLBACK} holds this content back; change it, or try it again with "knockon deliver"`,
};

export function isRollbackRequested(
  registration: Registration,
  { registrationHash }: Pick<Revision, 'registrationHash'>,
): boolean {
  return requestsOn(registration)[ROLLBACK] === registrationHash;
}

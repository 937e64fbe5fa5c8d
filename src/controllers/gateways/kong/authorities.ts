import { changeOf, type Changes } from '../changes.ts';
import type { WantedAuthorities } from '../proxy.ts';
import type { AdminApi } from './admin-api.ts';
import { entitySchema, idFor, samePem, secretOf, tagsFor } from './ownership.ts';

/** Gives the id of the first of our CAs that Kong then holds. */
export async function syncAuthorities(
  api: AdminApi,
  target: string,
  { good, broken }: WantedAuthorities,
  changes: Changes,
): Promise<string | undefined> {
  const held = await api.list('/ca_certificates', entitySchema);
  const wanted = good.map(({ secret, authority: { id, pem } }) => ({
    secret,
    pem,
    id: id ?? idFor(target, secret),
  }));

  // First, since Kong will not hold one CA under two ids.
  for (const entity of held) {
    const secret = secretOf(target, entity);
    if (secret && !broken.includes(secret) && !wanted.some(({ id }) => id === entity.id))
      await changes.attempt(changeOf(secret, `remove the CA of Secret ${secret}`), () =>
        api.write('DELETE', `/ca_certificates/${entity.id}`),
      );
  }

  const foreign = held.filter((entity) => !secretOf(target, entity));
  const refills = foreign.length === held.length;
  let first: string | undefined;
  for (const { secret, pem, id } of wanted) {
    if (foreign.some((entity) => entity.id === id || samePem(entity.cert, pem))) {
      changes.refuse(
        secret,
        `Kong has the CA of Secret ${secret}, or its id, from someone else; remove one of the two`,
      );
      continue;
    }
    const isThere =
      held.some((entity) => entity.id === id && samePem(entity.cert, pem)) ||
      (await changes.attempt(changeOf(secret, `load the CA of Secret ${secret}`, { refills }), () =>
        api.write('PUT', `/ca_certificates/${id}`, { cert: pem, tags: tagsFor(target, secret) }),
      ));
    if (isThere) first ??= id;
  }
  return first;
}

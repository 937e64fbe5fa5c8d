import { configMaps, deployments, pods, secrets, services } from '../../engine/index.ts';
import { declareAccess } from '../declare.ts';
import { CONTROLLER, PROXY_LABEL } from './layout.ts';
import { oauth2Proxies } from './schema.ts';

export const access = declareAccess(oauth2Proxies, CONTROLLER, {
  owns: [configMaps, secrets, services, deployments],
  reads: [{ resource: pods, selector: { matchLabels: PROXY_LABEL } }],
  patches: [pods],
  deletes: [configMaps, secrets],
});

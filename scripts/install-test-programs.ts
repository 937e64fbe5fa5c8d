// The tests with real pods run where there is no network, so what they need is fetched first.
import { findProgram } from '../test/support/programs.ts';

await findProgram('helm', 'kubernetes-helm');
await findProgram('oauth2-proxy', 'oauth2-proxy=7.15.1');

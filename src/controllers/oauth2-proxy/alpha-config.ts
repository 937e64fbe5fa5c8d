import { type Document, isMap, isScalar, isSeq, parseDocument, YAMLMap } from 'yaml';
import { Stalled } from '../../engine/index.ts';
import { pathOf, PORT } from './layout.ts';

/**
 * The file for `--alpha-config`. With it the proxy has no flags for its address or its client secret, so those are
 * written into the file. Every other value keeps its spelling, since the proxy expands `${VARIABLES}` in the text.
 */
export function renderAlphaConfig(given: string, hasClientSecretFile: boolean): string {
  const document = parse(given);
  const top = document.contents;
  if (!isMap(top)) throw invalid('must be a map, with keys such as providers and upstreamConfig');

  const found = valueOf(top, 'server');
  const server = isMap(found) ? found : new YAMLMap();
  if (server !== found) replace(top, 'server', server);
  replace(server, 'bindAddress', `:${PORT}`);

  if (hasClientSecretFile) {
    const providers = valueOf(top, 'providers');
    const [provider] = isSeq(providers) ? providers.items : [];
    if (!isMap(provider)) throw invalid('has no entry in providers for spec.clientSecret to go in; add one');
    replace(provider, 'clientSecret', undefined);
    replace(provider, 'clientSecretFile', pathOf('clientSecret'));
  }
  try {
    return document.toString({ lineWidth: 0 });
  } catch {
    throw invalid('has an alias with no anchor, or is nested too deeply');
  }
}

function parse(text: string): Document {
  const document = parseDocument(text.replace(/^\uFEFF+/, '').replace(/\n---\s*$/, '\n'), {
    schema: 'failsafe',
    uniqueKeys: false,
  });
  const [error] = document.errors;
  if (!error) return document;
  // The parser's own message quotes the text.
  const { line = 1, col = 1 } = error.linePos?.[0] ?? {};
  throw invalid(`is not valid YAML at line ${line}, column ${col}: ${error.code.toLowerCase().replaceAll('_', ' ')}`);
}

function invalid(problem: string): Stalled {
  return new Stalled('InvalidConfig', `spec.alphaConfig ${problem}`);
}

/** The proxy ignores the case of a key. */
function isNamed(key: unknown, name: string): boolean {
  return String(isScalar(key) ? key.value : key).toLowerCase() === name.toLowerCase();
}

function valueOf(map: YAMLMap, name: string): unknown {
  return map.items.find(({ key }) => isNamed(key, name))?.value;
}

function replace(map: YAMLMap, name: string, value: unknown): void {
  map.items = map.items.filter(({ key }) => !isNamed(key, name));
  if (value !== undefined) map.set(name, value);
}

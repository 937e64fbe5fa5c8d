// A bundle holds only the library code that is used, which halves the memory that libraries cost, and its chunks keep
// each command and controller unloaded until it is asked for.
import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { build } from 'esbuild';

// An `import` of one of Node's modules reads all its exports, which loads whatever those would load only when used:
// for node:http that is a whole second HTTP client. `require` leaves them alone.
const requireBuiltIns = {
  name: 'require-built-ins',
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /^node:/ }, ({ path, kind }) =>
      kind === 'import-statement' ? { path, namespace: 'built-in', sideEffects: false } : undefined,
    );
    onLoad({ filter: /./, namespace: 'built-in' }, ({ path }) => ({ contents: `module.exports = require('${path}')` }));
  },
};

export async function bundle(outdir, options) {
  rmSync(outdir, { recursive: true, force: true });
  const { metafile } = await build({
    ...options,
    outdir,
    bundle: true,
    splitting: true,
    plugins: [requireBuiltIns],
    loader: { '.html': 'text', '.css': 'text' },
    format: 'esm',
    platform: 'node',
    target: 'node20.19',
    minifyWhitespace: true,
    minifySyntax: true,
    legalComments: 'none',
    metafile: true,
    logLevel: 'error',
    banner: {
      js: 'import { createRequire as makeRequire } from "node:module"; const require = makeRequire(import.meta.url);',
    },
  });
  writeFileSync(`${outdir}/package.json`, '{ "type": "module" }\n');

  const packages = new Set(
    Object.keys(metafile.inputs).flatMap((path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []),
  );
  const libraries = [...packages].sort().map((folder) => {
    const { name, version, license } = JSON.parse(readFileSync(`${folder}/package.json`, 'utf8'));
    return { folder, name, version, license };
  });
  writeFileSync(`${outdir}/THIRD-PARTY-NOTICES.txt`, libraries.map(noticeOf).join('\n\n'));
  writeFileSync(`${outdir}/sbom.cdx.json`, JSON.stringify(sbomOf(libraries), null, 2));
}

function noticeOf({ folder, name, version, license }) {
  const texts = readdirSync(folder).filter((file) => /^(licen[cs]e|notice)/i.test(file));
  return [`# ${name} ${version} (${license})`, ...texts.map((file) => readFileSync(`${folder}/${file}`, 'utf8'))].join(
    '\n\n',
  );
}

/** A scanner cannot tell which libraries a bundle holds, so this lists them for it, as CycloneDX. */
function sbomOf(libraries) {
  const components = new Map();
  for (const { name, version, license } of libraries) {
    const purl = `pkg:npm/${name.replace('@', '%40')}@${version}`;
    components.set(purl, { type: 'library', name, version, purl, licenses: license && [{ expression: license }] });
  }
  return { bomFormat: 'CycloneDX', specVersion: '1.5', version: 1, components: [...components.values()] };
}

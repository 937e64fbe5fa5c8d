import { readdirSync } from 'node:fs';
import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import { createNodeResolver, importX } from 'eslint-plugin-import-x';
import tseslint from 'typescript-eslint';

/** Imports point down this list only. */
const layers = [
  'commands',
  'demo',
  'inspect',
  'controllers',
  'delivery',
  'bundles',
  'sources',
  'engine',
  'local-cluster',
  'kube',
];

const controllers = readdirSync(new URL('src/controllers', import.meta.url), { withFileTypes: true })
  .filter((entry) => entry.isDirectory())
  .map((entry) => entry.name);

function forbidImports(folder, forbidden, message) {
  const regex = `^(\\.\\./)+(${forbidden.join('|')})(/|\\.ts$)`;
  return {
    files: [`src/${folder}/**/*.ts`],
    ignores: ['**/*.test.ts'],
    rules: {
      'no-restricted-imports': ['error', { patterns: [{ regex, message }] }],
      'no-restricted-syntax': [
        'error',
        { selector: `ImportExpression[source.value=/${regex.replaceAll('/', '\\u002F')}/]`, message },
      ],
    },
  };
}

export default defineConfig(
  { ignores: ['dist', 'lib', 'test/cluster/upgrade/releases'] },
  js.configs.recommended,
  {
    extends: [tseslint.configs.recommended],
    rules: {
      'no-undef': 'off',
      '@typescript-eslint/no-unused-vars': ['error', { ignoreRestSiblings: true, argsIgnorePattern: '^_' }],
    },
  },
  {
    files: ['src/**/*.ts'],
    ignores: ['**/*.test.ts'],
    extends: [tseslint.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname } },
    rules: {
      eqeqeq: 'error',
      '@typescript-eslint/only-throw-error': ['error', { allow: [{ from: 'file', name: 'Question' }] }],
      '@typescript-eslint/no-unused-vars': ['error', { ignoreRestSiblings: true, argsIgnorePattern: '^_' }],
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      '@typescript-eslint/no-non-null-assertion': 'error',
      '@typescript-eslint/switch-exhaustiveness-check': ['error', { considerDefaultExhaustiveForUnions: true }],
    },
  },
  {
    files: ['src/**/*.ts'],
    ignores: [
      'src/{cli,testing}.ts',
      'src/engine/{operator,stdout-logger}.ts',
      'src/commands/**',
      'src/demo/**',
      'src/local-cluster/**',
      '**/*.test.ts',
    ],
    rules: {
      'no-restricted-globals': [
        'error',
        { name: 'process', message: 'Only entry points touch the process. Pass the value in.' },
        { name: 'console', message: 'Use the logger that is passed in.' },
      ],
    },
  },
  {
    files: ['src/**/*.ts'],
    plugins: { 'import-x': importX },
    settings: {
      'import-x/extensions': ['.ts'],
      'import-x/parsers': { '@typescript-eslint/parser': ['.ts'] },
      'import-x/resolver-next': [createNodeResolver()],
    },
    rules: {
      'import-x/no-cycle': ['error', { ignoreExternal: true }],
      'no-restricted-properties': [
        'error',
        { object: 'z', property: 'core', message: "It bundles all of zod's translations. Import from zod/v4/core." },
      ],
    },
  },
  layers.map((layer, index) =>
    forbidImports(layer, ['cli', ...layers.slice(0, index)], `${layer}/ may import only the layers below it.`),
  ),
  controllers.map((name) =>
    forbidImports(
      `controllers/${name}`,
      [
        'cli',
        'commands',
        'demo',
        'inspect',
        'registry',
        ...controllers.filter((other) => other !== name),
        ...(name === 'oauth2-proxy' ? ['engine(?!/index)'] : []),
      ],
      'No controller imports another, or a command, and oauth2-proxy keeps to the public API of the engine.',
    ),
  ),
);

import { readdirSync } from 'node:fs';
import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import tseslint from 'typescript-eslint';

/** Imports point down this list only. */
const layers = ['commands', 'controllers', 'delivery', 'bundles', 'sources', 'engine', 'local-cluster', 'kube'];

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
  { ignores: ['dist'] },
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
      '@typescript-eslint/no-unused-vars': ['error', { ignoreRestSiblings: true, argsIgnorePattern: '^_' }],
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      '@typescript-eslint/no-non-null-assertion': 'error',
      '@typescript-eslint/switch-exhaustiveness-check': ['error', { considerDefaultExhaustiveForUnions: true }],
    },
  },
  {
    files: ['src/**/*.ts'],
    ignores: ['src/cli.ts', 'src/commands/**', 'src/local-cluster/**', '**/*.test.ts'],
    rules: {
      'no-restricted-globals': [
        'error',
        { name: 'process', message: 'Only commands/ and local-cluster/ touch the process. Pass the value in.' },
        { name: 'console', message: 'Use the logger that is passed in.' },
      ],
    },
  },
  layers.map((layer, index) =>
    forbidImports(layer, ['cli', ...layers.slice(0, index)], `${layer}/ may import only the layers below it.`),
  ),
  controllers.map((name) =>
    forbidImports(
      `controllers/${name}`,
      ['cli', 'commands', 'registry', ...controllers.filter((other) => other !== name)],
      'No controller imports another, or a command. Move what is shared below both.',
    ),
  ),
);

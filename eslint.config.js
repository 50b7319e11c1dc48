import { readdirSync } from 'node:fs';
import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import globals from 'globals';
import typescript from 'typescript-eslint';
import { noImportCircles } from './scripts/lint/no-import-circles.js';

// The folders of src/ and what each may import; docs/architecture.md says why.
const MAY_IMPORT = {
  model: [],
  system: ['model'],
  net: ['system', 'model'],
  dial: ['net', 'system', 'model'],
  legs: ['dial', 'net', 'system', 'model'],
  plugin: ['model'],
  settings: ['legs', 'net', 'system', 'model'],
  control: ['net', 'system', 'model'],
  provider: ['plugin', 'settings', 'control', 'legs', 'net', 'system', 'model'],
  sidecar: ['control', 'legs', 'dial', 'net', 'system', 'model'],
  cli: ['plugin', 'settings', 'control', 'provider', 'legs', 'dial', 'net', 'system', 'model'],
};

/** These hold what several legs share, and are no legs themselves. */
const SHARED_FOLDERS = ['aws', 'cloud'];
const LEG_FOLDERS = readdirSync(new URL('src/legs', import.meta.url)).filter((name) => !name.includes('.'));
const ONLY_BY_LOAD = "A leg's implementation is reached only through its kind's load().";
const NO_SSH2 = { regex: '^ssh2(/|$)', message: 'Only legs/ssh imports ssh2.' };

function restrict(files, patterns) {
  return { files: [files], rules: { 'no-restricted-imports': ['error', { patterns }] } };
}

function otherFolders(folder) {
  const forbidden = Object.keys(MAY_IMPORT).filter(
    (other) => ![folder, ...MAY_IMPORT[folder]].includes(other),
  );
  return { regex: `^(\\.\\./)+(${forbidden.join('|')})/`, message: `${folder}/ may not import this folder.` };
}

function rulesOfLeg(leg) {
  const others = LEG_FOLDERS.filter((other) => other !== leg && !SHARED_FOLDERS.includes(other));
  return restrict(`src/legs/${leg}/**`, [
    otherFolders('legs'),
    {
      regex: `^(\\.\\./)+(${others.join('|')})/(?!spec\\.ts$)`,
      message: 'Of another leg, import only its spec.',
    },
    { regex: '^\\./leg\\.ts$', message: ONLY_BY_LOAD, allowTypeImports: true },
    ...(leg === 'ssh' ? [] : [NO_SSH2]),
  ]);
}

const layers = [
  ...Object.keys(MAY_IMPORT).map((folder) =>
    restrict(`src/${folder}/**`, [
      otherFolders(folder),
      { regex: '/legs/[^/]+/leg\\.ts$', message: ONLY_BY_LOAD },
      NO_SSH2,
    ]),
  ),
  ...LEG_FOLDERS.map(rulesOfLeg),
  {
    files: ['src/**/*.ts', 'scripts/**/*.ts', 'test/**/*.ts'],
    plugins: { project: { rules: { 'no-import-circles': noImportCircles } } },
    rules: { 'project/no-import-circles': 'error' },
  },
];

export default defineConfig(
  { ignores: ['build', '.tools', 'src/plugin/generated'] },
  js.configs.recommended,
  { languageOptions: { globals: globals.node } },
  {
    files: ['src/**/*.ts', 'scripts/**/*.ts'],
    extends: [typescript.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      '@typescript-eslint/no-confusing-void-expression': ['error', { ignoreArrowShorthand: true }],
      '@typescript-eslint/restrict-template-expressions': ['error', { allowNumber: true }],
    },
  },
  {
    files: ['test/**'],
    extends: [typescript.configs.recommended],
    languageOptions: { globals: globals.jest },
  },
  layers,
);

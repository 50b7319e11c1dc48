import { writeFileSync } from 'node:fs';
import { basename } from 'node:path';
import { build, transform, type BuildOptions, type Metafile, type OutputFile, type Plugin } from 'esbuild';
import type { LegalTexts } from '../../src/cli/install-package.ts';
import { DEFAULT_SOURCE_ADDRESS } from '../../src/plugin/source-address.ts';
import { replaceFile } from './files.ts';
import { packScript } from './launcher/packing.ts';
import { asScriptFunction } from './launcher/run-scripts.ts';
import { generateMessages } from './messages.ts';
import { LEGAL_FUNCTION, legalFooter, legalTexts } from './notices.ts';
import { applyPatches } from './patches.ts';
import { ROOT } from './paths.ts';

const FOR_NODE_20 = {
  absWorkingDir: ROOT,
  bundle: true,
  platform: 'node',
  target: 'node20',
  write: false,
} as const satisfies BuildOptions;

/** Their importers can do without them. Left external, they would be looked for beside the user's files. */
const OPTIONAL_MODULES = [
  // Native code of ssh2 and ws.
  ...['cpu-features', 'bufferutil', 'utf-8-validate'],
  // protobufjs's 64-bit integers, and the loader of grpc-js's own diagnostic services.
  ...['long', '@grpc/proto-loader'],
  // Google's library is given our own transport.
  ...['node-fetch', 'https-proxy-agent'],
];

const leaveOutOptionalModules: Plugin = {
  name: 'leave-out',
  setup(bundler) {
    const filter = new RegExp(`\\.node$|^(${OPTIONAL_MODULES.join('|')})$`);
    bundler.onResolve({ filter }, () => ({ path: 'module', namespace: 'left-out' }));
    bundler.onLoad({ filter: /^/, namespace: 'left-out' }, () => ({
      contents: 'throw new Error("This module is not part of the bundle.");',
    }));
  },
};

/** Writes the whole program as one file for Node 20 and later, the same from any checkout. */
export async function buildBundle(
  output: string,
  sourceAddress: string = DEFAULT_SOURCE_ADDRESS,
): Promise<LegalTexts> {
  applyPatches();
  await generateMessages();
  const { outputFiles, metafile } = await splitProgram(sourceAddress);
  refuseLazyCommonJs(metafile);
  const legal = legalTexts(Object.keys(metafile.inputs));
  const scripts = await Promise.all(
    outputFiles.map(async ({ path, text }) => {
      const code = (await asCommonJs(text)) + (text.includes(LEGAL_FUNCTION) ? legalFooter(legal) : '');
      return packScript(basename(path), asAscii(asScriptFunction(code)));
    }),
  );
  const bundle = `#!/usr/bin/env node\n${await launcherScript('portable')}${scripts.sort().join('')}\n`;
  await replaceFile(output, (draft) => writeFileSync(draft, bundle, { mode: 0o755 }));
  return legal;
}

/** Cuts the program into ES modules at each `import()`. */
export function splitProgram(
  sourceAddress: string,
): Promise<{ outputFiles: OutputFile[]; metafile: Metafile }> {
  return build({
    ...FOR_NODE_20,
    entryPoints: ['src/main.ts'],
    // esbuild splits only ES modules.
    format: 'esm',
    splitting: true,
    outdir: 'scripts',
    define: { RELEASE_SOURCE_ADDRESS: JSON.stringify(sourceAddress) },
    mainFields: ['module', 'main'],
    // Names are kept, for readable stack traces.
    minifySyntax: true,
    legalComments: 'none',
    plugins: [leaveOutOptionalModules],
    metafile: true,
  });
}

/** The code that finds and runs a build's scripts. */
export async function launcherScript(kind: 'portable' | 'native'): Promise<string> {
  const entryPoints = [`scripts/build/launcher/${kind}.ts`];
  const { outputFiles } = await build({ ...FOR_NODE_20, entryPoints, format: 'cjs' });
  return outputFiles.map(({ text }) => text).join('');
}

/** Only a script that is no ES module, and calls no `import()`, can be run from a code cache. */
async function asCommonJs(module: string): Promise<string> {
  const supported = { 'dynamic-import': false };
  return (await transform(module, { format: 'cjs', target: 'node20', supported })).code;
}

/** Such a script would have only a default export, and its named ones would be undefined at run time. */
function refuseLazyCommonJs({ inputs }: Metafile): void {
  for (const [importer, { imports }] of Object.entries(inputs)) {
    const found = imports.find(
      ({ kind, path }) => kind === 'dynamic-import' && inputs[path]?.format === 'cjs',
    );
    if (found === undefined) continue;
    throw new Error(
      `${importer} calls import() on ${found.path}, which is CommonJS. ` +
        'Import that statically in a module of its own, and call import() on that module.',
    );
  }
}

/** One wide character doubles the memory that a script takes, and esbuild leaves them in regular expressions. */
function asAscii(script: string): string {
  return script.replace(
    /[\u0080-\uffff]/g,
    (wide) => `\\u${wide.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

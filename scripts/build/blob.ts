import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { NOTICES_ASSET } from '../../src/cli/install-package.ts';
import { launcherScript } from './bundle.ts';
import { ASSETS, type ScriptPlaces } from './launcher/assets.ts';
import { packedScripts } from './launcher/packing.ts';
import { CACHE } from './paths.ts';
import { runTool } from './run-tool.ts';

const CODE_CACHES = join(import.meta.dirname, 'code-caches.ts');

// The process holds keys: neither NODE_OPTIONS nor SIGUSR1 may open it to other code.
const NO_WAY_IN = { execArgvExtension: 'none', execArgv: ['--disable-sigusr1'] };

export interface BlobOptions {
  /** A code cache serves only the platform that made it. */
  readonly withCodeCaches: boolean;
  /** The licences of what the executable holds beside the bundle. */
  readonly notices: string;
}

/** The program in the form that Node takes for a single executable. It is the same from any folder. */
export async function makeBlob(bundle: string, { withCodeCaches, notices }: BlobOptions): Promise<Buffer> {
  mkdirSync(CACHE, { recursive: true });
  const folder = mkdtempSync(join(CACHE, 'blob-'));
  const write = (name: string, content: string | Buffer): void => writeFileSync(join(folder, name), content);
  // The blob records paths as they are given, and a cache made under other V8 flags would not fit.
  const node = (...args: string[]): string =>
    runTool(process.execPath, args, { cwd: folder, env: { NODE_OPTIONS: '' } });
  try {
    const scripts = packedScripts(readFileSync(bundle));
    for (const [name, source] of scripts) {
      write(name, source());
      write(`${name}.cache`, '');
    }
    if (withCodeCaches) {
      // The seed decides the order of V8's hash tables, and so the cache's bytes. It binds only this process.
      node('--random-seed=1', CODE_CACHES, 'write', '.');
      node(...NO_WAY_IN.execArgv, CODE_CACHES, 'check', '.');
    }
    write(NOTICES_ASSET, notices);
    const { bytes, places } = joinScripts(folder, [...scripts.keys()]);
    write(ASSETS.scripts, bytes);
    write(ASSETS.places, JSON.stringify(places));
    const names = [...Object.values(ASSETS), NOTICES_ASSET];
    const assets = Object.fromEntries(names.map((name) => [name, name]));
    const config = { main: 'launcher.cjs', output: 'blob', disableExperimentalSEAWarning: true, assets };
    write(config.main, await launcherScript('native'));
    write('config.json', JSON.stringify({ ...config, ...NO_WAY_IN }));
    node('--experimental-sea-config', 'config.json');
    return readFileSync(join(folder, config.output));
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

function joinScripts(folder: string, names: readonly string[]): { bytes: Buffer; places: ScriptPlaces } {
  const places: ScriptPlaces = {};
  let end = 0;
  const parts = names.flatMap((name) => {
    const [source, cache] = [readFileSync(join(folder, name)), readFileSync(join(folder, `${name}.cache`))];
    places[name] = [end, (end += source.length), (end += cache.length)];
    return [source, cache];
  });
  return { bytes: Buffer.concat(parts), places };
}

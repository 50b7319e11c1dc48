import { createHash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { basename, delimiter, join } from 'node:path';
import { condaPackage } from './conda.ts';
import { debianPackages } from './debian.ts';
import { execute, installOnce, toolsFolder } from './store.ts';

const GO_VERSION = '1.26.3';

/**
 * Builds the Go files of a folder, and returns the program's path. Its libraries are Debian's `golang-*-dev`
 * packages, each named with those that it imports.
 */
export async function goProgram(
  source: string,
  libraries: readonly string[],
  system = 'linux',
): Promise<string> {
  const files = readdirSync(source).filter((name) => name.endsWith('.go'));
  const digest = createHash('sha256').update([GO_VERSION, ...libraries].join());
  for (const name of files.sort()) digest.update(readFileSync(join(source, name)));

  const toolchain = await condaPackage('go-nocgo', GO_VERSION);
  const roots: string[] = [];
  for (const name of libraries) roots.push(join(await debianPackages([name]), 'usr/share/gocode'));

  const name = basename(source);
  const folder = await installOnce(`${name}-${digest.digest('hex').slice(0, 12)}`, async (target) => {
    const home = join(toolsFolder(), 'go-home');
    const env = {
      PATH: process.env.PATH,
      HOME: home,
      GOCACHE: join(home, 'cache'),
      // Without modules, Go downloads nothing.
      GO111MODULE: 'off',
      GOTOOLCHAIN: 'local',
      GOPATH: roots.join(delimiter),
      CGO_ENABLED: '0',
      GOOS: system,
    };
    await execute(join(toolchain, 'bin/go'), ['build', '-o', join(target, name), ...files], {
      cwd: source,
      env,
    });
  });
  return join(folder, name);
}

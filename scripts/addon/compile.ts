import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { ROOT } from '../build/paths.ts';
import type { Platform } from '../build/platforms.ts';
import { runTool } from '../build/run-tool.ts';
import { GCC_FLAGS, toolchain } from '../tools/gcc.ts';

export const COMPILED_ADDONS = join(ROOT, 'src/system/callers/diag-socket-addon.ts');

/** Keeps the file from being padded to whole pages. */
const LINKER_FLAGS = ['-shared', '-s', '--hash-style=gnu', '-z', 'noseparate-code', '-z', 'norelro'];

async function compileAddon(arch: Platform['arch']): Promise<Buffer> {
  const tools = await toolchain(arch);
  const folder = mkdtempSync(join(tmpdir(), 'jumphost-addon-'));
  try {
    const source = join(ROOT, 'scripts/addon/diag-socket.c');
    const lean = ['-fno-ident', '-fno-asynchronous-unwind-tables', '-fno-unwind-tables'];
    runTool(`${tools}gcc`, [...GCC_FLAGS, ...lean, '-c', '-fPIC', source, '-o', 'addon.o'], { cwd: folder });
    runTool(`${tools}ld`, [...LINKER_FLAGS, 'addon.o', '-o', 'addon.node'], { cwd: folder });
    return readFileSync(join(folder, 'addon.node'));
  } finally {
    rmSync(folder, { recursive: true });
  }
}

/** The text of `COMPILED_ADDONS`. */
export async function compileAddons(): Promise<string> {
  const entry = async (arch: Platform['arch']): Promise<string> =>
    `  ${arch}: '${(await compileAddon(arch)).toString('base64')}',`;
  return [
    '// Written by `npm run addon` from scripts/addon/diag-socket.c, so that a build needs no C compiler.',
    '// A test compiles it again, and compares.',
    '// prettier-ignore',
    'export const DIAG_SOCKET_ADDONS: Partial<Record<NodeJS.Architecture, string>> = {',
    await entry('x64'),
    await entry('arm64'),
    '};\n',
  ].join('\n');
}

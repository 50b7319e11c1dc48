import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Platform } from '../../build/platforms.ts';
import { runTool } from '../../build/run-tool.ts';
import { GCC_FLAGS, toolchain } from '../../tools/gcc.ts';

/** The machine code of entry.c. */
export async function compileEntry(arch: Platform['arch']): Promise<Buffer> {
  const tools = await toolchain(arch);
  const folder = mkdtempSync(join(tmpdir(), 'jumphost-entry-'));
  try {
    const [linked, code] = [join(folder, 'linked'), join(folder, 'code')];
    const flags = [...GCC_FLAGS, ...(arch === 'arm64' ? ['-mcmodel=tiny'] : [])];
    runTool(`${tools}gcc`, [...flags, '-c', '-fPIE', 'entry.c', '-o', `${linked}.o`], {
      cwd: import.meta.dirname,
    });
    runTool(`${tools}ld`, ['-T', 'entry.ld', `${linked}.o`, '-o', linked], { cwd: import.meta.dirname });
    runTool(`${tools}objcopy`, ['--output-target=binary', '--only-section=.text', linked, code]);
    return readFileSync(code);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

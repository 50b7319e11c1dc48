import { join } from 'node:path';
import type { Platform } from '../build/platforms.ts';
import { condaPackage } from './conda.ts';

// Pinned, since another compiler would give other bytes.
const GCC = '15.2.0';
const TARGETS = {
  x64: { conda: 'linux-64', prefix: 'x86_64-conda-linux-gnu', binutils: '2.46.1' },
  arm64: { conda: 'linux-aarch64', prefix: 'aarch64-conda-linux-gnu', binutils: '2.45.1' },
} as const;

/** For small code that links no library. */
export const GCC_FLAGS = [
  ...['-Os', '-Wall', '-Wextra', '-Werror'],
  ...['-ffreestanding', '-nostdlib', '-fno-stack-protector', '-fno-jump-tables'],
];

/** The path of a processor's compiler and binutils, up to the name of the tool. */
export async function toolchain(arch: Platform['arch']): Promise<string> {
  const { conda, prefix, binutils } = TARGETS[arch];
  const folder = await condaPackage(`gcc_impl_${conda}`, GCC, `binutils_impl_${conda}==${binutils}`);
  return join(folder, 'bin', `${prefix}-`);
}

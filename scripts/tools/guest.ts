// The programs of a virtual machine that runs a real kubelet.
import { mkdir, readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { withApt } from './debian-suite.ts';
import { execute, installOnce } from './store.ts';

/** Unpacks packages of Debian 13 with all that they depend on, and returns that folder. */
function withDependencies(name: string, packages: readonly string[]): Promise<string> {
  return installOnce(name, (folder) =>
    withApt({ suite: 'trixie', architecture: 'amd64', packages }, 'deb', async (aptGet, downloads) => {
      await mkdir(join(downloads, 'partial'));
      const flags = ['--yes', '--quiet=2', '--download-only', '--no-install-recommends'];
      await aptGet('-o', `Dir::Cache::Archives=${downloads}`, 'install', ...flags, ...packages);
      for (const file of (await readdir(downloads)).filter((one) => one.endsWith('.deb'))) {
        await execute('dpkg-deb', ['--extract', join(downloads, file), folder]);
      }
    }),
  );
}

/** Has qemu, nft and the guest's kernel. */
export function hostFiles(): Promise<string> {
  return withDependencies('guest-host-trixie', ['qemu-system-x86', 'nftables', 'linux-image-cloud-amd64']);
}

/** The guest's root, but for the kubelet and the kernel's modules. */
export function guestFiles(): Promise<string> {
  return withDependencies('guest-root-trixie', ['containerd', 'runc', 'busybox-static', 'nftables']);
}

/** The command for a program of `hostFiles`, which needs the libraries of its own Debian release. */
export async function hostProgram(path: string): Promise<[string, ...string[]]> {
  const folder = await hostFiles();
  const libraries = join(folder, 'usr/lib/x86_64-linux-gnu');
  return [join(libraries, 'ld-linux-x86-64.so.2'), '--library-path', libraries, join(folder, path)];
}

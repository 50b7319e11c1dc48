import { cpSync, existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { digestOf } from '../../build/files.ts';
import type { Platform } from '../../build/platforms.ts';
import { debianPackages, withApt, type DebianPackages } from '../../tools/debian-suite.ts';

// Debian 12's. Raise them when Debian mends a flaw: docs/releasing.md says how.
const GLIBC = '2.36-9+deb12u14';
const GCC = '12.2.0-14+deb12u1';

const DEBIAN = {
  x64: { architecture: 'amd64', multiarch: 'x86_64-linux-gnu' },
  arm64: { architecture: 'arm64', multiarch: 'aarch64-linux-gnu' },
} as const;

export interface CarriedLibraries {
  /** A library by the name under which Node asks for it. */
  readonly read: (name: string) => Buffer;
  readonly notice: string;
}

function packagesFor(arch: Platform['arch']): DebianPackages {
  const ofGcc = ['libstdc++6', 'libgcc-s1', 'gcc-12-base'].map((name) => `${name}=${GCC}`);
  // base-files has the texts of the GNU licences.
  const packages = [`libc6=${GLIBC}`, ...ofGcc, 'base-files'];
  return { suite: 'bookworm', architecture: DEBIAN[arch].architecture, packages };
}

/** What a Linux executable carries for hosts that lack it. */
export async function carriedLibraries(arch: Platform['arch']): Promise<CarriedLibraries> {
  const name = `carried-libraries-${arch}-${digestOf(GLIBC, GCC).slice(0, 8)}`;
  const root = await debianPackages(name, packagesFor(arch));
  const read = (library: string): Buffer => {
    const paths = ['lib', 'usr/lib'].map((folder) => join(root, folder, DEBIAN[arch].multiarch, library));
    const path = paths.find((candidate) => existsSync(candidate));
    if (path === undefined) throw new Error(`Node needs ${library}, which the pinned Debian packages lack.`);
    return readFileSync(path);
  };
  return { read, notice: noticeFrom((path) => readFileSync(join(root, 'usr/share', path), 'utf8')) };
}

/** Puts the libraries' source into a folder. Their licences ask for it wherever they themselves are offered. */
export function writeLibrarySources(folder: string): Promise<void> {
  return withApt(packagesFor('x64'), 'deb-src', async (aptGet, downloads) => {
    await aptGet('source', '--download-only', `glibc=${GLIBC}`, `gcc-12=${GCC}`);
    cpSync(downloads, folder, { recursive: true });
  });
}

function noticeFrom(read: (path: string) => string): string {
  return `===== GNU C Library (Debian's libc6 ${GLIBC}) =====

This executable carries unchanged copies of the GNU C Library's shared libraries and loader. They are under the
GNU Lesser General Public License, version 2.1 or later, which follows below.

Their complete source is published with each release of this provider, in the files named glibc_*. It is also
Debian's source package "glibc", version ${GLIBC}.

The copies are used only on a system that lacks a glibc and libstdc++ that can run this program. To run it with
another or a changed glibc, install that and a libstdc++ in the system's usual folders. You may also build the
executable anew with other libraries, from this provider's source. Nothing in this provider's licence restricts
changing it for your own use, or reverse engineering it to debug such changes.

${read('doc/libc6/copyright')}
${read('common-licenses/LGPL-2.1')}
===== libstdc++ and libgcc_s (Debian's gcc-12 ${GCC}) =====

This executable carries unchanged copies of these two libraries. They are under the GNU General Public License,
version 3 or later, with the GCC Runtime Library Exception. Both follow below.

Their complete source is published with each release of this provider, in the files named gcc-12_*. It is also
Debian's source package "gcc-12", version ${GCC}.

${read('doc/gcc-12-base/copyright')}
${read('common-licenses/GPL-3')}`;
}

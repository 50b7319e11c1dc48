import { mkdir, mkdtemp, readdir, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { execute, installOnce, onPath } from './store.ts';

/** Packages of one Debian release, which need not be this machine's. */
export interface DebianPackages {
  readonly suite: 'bookworm' | 'trixie';
  readonly architecture: 'amd64' | 'arm64';
  /** Each `NAME` or `NAME=VERSION`. Their dependencies are not fetched. */
  readonly packages: readonly string[];
}

const KEYRING = '/usr/share/keyrings/debian-archive-keyring.gpg';

function explainDroppedVersion(error: unknown): never {
  const [, version, name] = /Version '(.+)' for '(.+)' was not found/.exec(String(error)) ?? [];
  if (name === undefined) throw error;
  throw new Error(
    `Debian's mirror no longer has ${name} ${version}. Raise the pinned version, as docs/releasing.md says, ` +
      'or set DEBIAN_MIRROR to a snapshot of the archive that has it.',
    { cause: error },
  );
}

/** Unpacks packages into the folder `name` of .tools, lets `finish` adapt them, and returns that folder. */
export function debianPackages(
  name: string,
  wanted: DebianPackages,
  finish?: (folder: string) => Promise<void>,
): Promise<string> {
  return installOnce(name, async (folder) => {
    await withApt(wanted, 'deb', async (aptGet, downloads) => {
      await aptGet('download', ...wanted.packages).catch(explainDroppedVersion);
      for (const file of await readdir(downloads)) {
        await execute('dpkg-deb', ['--extract', join(downloads, file), folder]);
      }
    });
    await finish?.(folder);
  });
}

/** Runs apt-get with sources, lists and a status file of its own, so that the system's stay as they are. */
export async function withApt(
  { suite, architecture }: DebianPackages,
  type: 'deb' | 'deb-src',
  use: (aptGet: (...args: string[]) => Promise<unknown>, downloads: string) => Promise<void>,
): Promise<void> {
  const source = `${type} [signed-by=${KEYRING}] ${await debianMirror()} ${suite} main\n`;
  const state = await mkdtemp(join(tmpdir(), 'jumphost-apt-'));
  try {
    const downloads = join(state, 'downloads');
    for (const folder of [downloads, join(state, 'lists', 'partial')])
      await mkdir(folder, { recursive: true });
    await writeFile(join(state, 'sources.list'), source);
    await writeFile(join(state, 'status'), '');
    const options = Object.entries({
      'Dir::Cache': state,
      'Dir::Etc::SourceList': join(state, 'sources.list'),
      'Dir::Etc::SourceParts': '-',
      'Dir::State::Lists': join(state, 'lists'),
      'Dir::State::status': join(state, 'status'),
      'APT::Architecture': architecture,
      'APT::Architectures': architecture,
      'Acquire::Languages': 'none',
    }).flatMap(([name, value]) => ['-o', `${name}=${value}`]);
    const aptGet = (...args: string[]): Promise<unknown> =>
      execute('apt-get', [...options, ...args], { cwd: downloads });
    await aptGet('update', '--error-on=any');
    await use(aptGet, downloads);
  } finally {
    await rm(state, { recursive: true, force: true });
  }
}

/** DEBIAN_MIRROR, else the mirror from which this machine gets Debian itself. */
async function debianMirror(): Promise<string> {
  if (onPath('apt-get') === undefined) {
    throw new Error(
      "This needs Debian's packages, and apt-get is missing. Run it on Debian or in a Debian container.",
    );
  }
  if (process.env.DEBIAN_MIRROR) return process.env.DEBIAN_MIRROR;
  const { stdout } = await execute('apt-get', [
    'indextargets',
    '--no-release-info',
    '--format',
    '$(REPO_URI)',
  ]);
  const mirror = /^\S+\/debian\/$/m.exec(stdout)?.[0];
  if (mirror !== undefined) return mirror;
  throw new Error(
    "This needs Debian's packages, and apt's sources name no Debian mirror. " +
      'Set DEBIAN_MIRROR to the URL of one, and install debian-archive-keyring.',
  );
}

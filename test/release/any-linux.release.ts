import { appendFileSync, copyFileSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { carriedLibraries } from '../../scripts/release/linux-entry/libraries.ts';
import { VERSION } from '../../src/model/version.ts';
import {
  Child,
  holdAtPrompt,
  output,
  ROOT,
  scratchFolder,
  SOURCE,
  startSshd,
  systemProgram,
} from '../support/index.ts';
import { greetingModule, newUser, writeCliConfig } from '../support/installing.ts';
import { alpineLikeRoot, OtherRoot } from '../support/other-root.ts';

const SLOW = 900_000;
const LOADER = 'ld-linux-x86-64.so.2';
let release, executable;

const npmRun = (...args) => new Child([process.execPath, join(ROOT, 'scripts/bootstrap.js'), ...args]);
const asset = (suffix) => join(release, `terraform-provider-jumphost_${VERSION}_${suffix}`);

beforeAll(async () => {
  const unpacked = scratchFolder();
  release = scratchFolder();
  await npmRun('release', '--out', release, '--platforms', 'linux_amd64').succeeded();
  await output([systemProgram('unzip'), '-q', asset('linux_amd64.zip'), '-d', unpacked]);
  executable = join(unpacked, `terraform-provider-jumphost_v${VERSION}`);
}, SLOW);

/** A user who installs from the release's zip. This release of Terraform needs no libc itself. */
async function userIn(root, settings) {
  const user = await newUser(await greetingModule(settings), 'terraform-1.5.7');
  writeCliConfig(user, `filesystem_mirror { path = "${join(release, 'mirror')}" }`);
  copyFileSync(asset('lock.hcl'), join(user.root, '.terraform.lock.hcl'));
  user.env.PATH = '/usr/bin:/bin';
  user.wrapper = root?.wrapper(['/proc', '/dev', '/tmp', dirname(user.program)]);
  expect((await user.succeed(['init', '-lockfile=readonly'])).text).toContain(`Installed ${SOURCE}`);
  return user;
}

/** Applies, and returns the files that the sidecar had mapped. */
async function applyAndSeeLibraries(user) {
  const apply = await holdAtPrompt(user);
  const maps = readFileSync(`/proc/${user.sidecarPids()[0]}/maps`, 'utf8');
  await apply.approve();
  expect(user.outputs()).toEqual({ greeting: 'hello' });
  await user.nothingLeft();
  return maps;
}

const run = (root, shared, ...args) =>
  new Child([...root.wrapper([...shared, dirname(executable)]), executable, ...args], { cwd: '/' });

test('it applies in a root that has no libc, no shell and no /etc', async () => {
  expect(await applyAndSeeLibraries(await userIn(new OtherRoot()))).toContain('/memfd:libc.so.6');
});

test('it applies on musl with an imitation of glibc, and looks the bastion up by name', async () => {
  const root = (await alpineLikeRoot()).write('/etc/hosts', '127.0.0.1 bastion.test\n');
  const user = await userIn(root, { hostname: 'bastion.test' });
  expect(await applyAndSeeLibraries(user)).toContain('/memfd:libc.so.6');
});

test("on musl, the user's commands inherit none of the carried libraries", async () => {
  const { settings } = await startSshd();
  const seen = join(scratchFolder(), 'seen');
  const script = `busybox env > ${seen}; busybox ls -l /proc/$$/fd >> ${seen}; exec nc %h %p`;
  const options = {
    '--private-key-file': settings.private_key_file,
    '--host-key': settings.host_key,
    '--proxy-command': JSON.stringify(['/bin/sh', '-c', script]),
  };
  const bastion = `${settings.username}@127.0.0.1:${settings.port}`;
  const root = await alpineLikeRoot();
  const command = [...root.wrapper(['/proc', '/dev', '/tmp']), executable, 'check', bastion];
  await output([...command, ...Object.entries(options).flat()], { cwd: '/', env: { PATH: '/usr/bin:/bin' } });

  expect(readFileSync(seen, 'utf8')).toMatch(/PATH=.* 1 -> /s);
  expect(readFileSync(seen, 'utf8')).not.toMatch(/LD_|memfd/);
});

test('a host with a good glibc keeps using its own', async () => {
  const maps = await applyAndSeeLibraries(await userIn(undefined));
  expect(maps).toMatch(/ \/\S+\/libc\.so\.6$/m);
  expect(maps).not.toContain('memfd');
});

describe('a host with glibc but no /proc, which only the carried libraries need', () => {
  const ALL = ['libc.so.6', 'libdl.so.2', 'libm.so.6', 'libpthread.so.0', 'libgcc_s.so.1', 'libstdc++.so.6'];
  const withoutVersion = (name) => (bytes) =>
    Buffer.from(bytes.toString('latin1').replaceAll(name, name.replace(/\d/g, '0')), 'latin1');

  async function glibcRoot(changes) {
    const { read } = await carriedLibraries('x64');
    const root = new OtherRoot().write(`/lib64/${LOADER}`, read(LOADER));
    for (const name of ALL) {
      const bytes = name in changes ? changes[name](read(name)) : read(name);
      if (bytes) root.write(`/lib/x86_64-linux-gnu/${name}`, bytes);
    }
    return root;
  }

  test('runs it with its own libraries', async () => {
    expect((await run(await glibcRoot({}), [], '--version').succeeded()).stdout).toBe(`${VERSION}\n`);
  });

  test.each([
    ['no libstdc++', { 'libstdc++.so.6': () => undefined }],
    ['an old libstdc++', { 'libstdc++.so.6': withoutVersion('GLIBCXX_3.4.2') }],
    ["musl's libstdc++", { 'libstdc++.so.6': withoutVersion('libc.so.6') }],
    ['an old glibc', { 'libc.so.6': withoutVersion('GLIBC_2.28') }],
  ])('with %s is told to mount /proc, and then runs it', async (_, changes) => {
    const root = await glibcRoot(changes);
    expect((await run(root, [], '--version').succeeded([127])).stderr).toContain('it needs /proc');
    expect((await run(root, ['/proc'], '--version').succeeded()).stdout).toBe(`${VERSION}\n`);
  });
});

test('the notices have the licences of the carried libraries, and say where their source is', () => {
  const notices = readFileSync(join(dirname(executable), 'THIRD-PARTY-NOTICES.txt'), 'utf8');
  expect(notices).toMatch(/= GNU C Library .*files named glibc_\*.*GNU LESSER GENERAL PUBLIC LICENSE/s);
  expect(notices).toMatch(
    /= libstdc\+\+ .*gcc-12_\*.*GCC RUNTIME LIBRARY EXCEPTION.*Version 3, 29 June 2007/s,
  );
});

test(
  'a second release from another folder is the same bytes, and the command names a file that is not',
  async () => {
    appendFileSync(asset('portable.zip'), 'changed');
    const { stdout } = await npmRun('reproduce', '--against', release).succeeded([1]);

    expect(stdout.match(/^DIFFERENT.*/gm)).toEqual([expect.stringMatching(/ {2}terraform.*_portable\.zip$/)]);
    for (const name of ['_linux_amd64.zip', '.tgz', '_SHA256SUMS', '_lock.hcl']) {
      expect(stdout).toMatch(new RegExp(`^same +terraform.*${name}$`, 'm'));
    }
  },
  SLOW,
);

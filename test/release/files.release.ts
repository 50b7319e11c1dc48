import { createHash } from 'node:crypto';
import {
  copyFileSync,
  createReadStream,
  existsSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  writeFileSync,
} from 'node:fs';
import { createServer } from 'node:https';
import { basename, dirname, join } from 'node:path';
import { unzipSync } from 'fflate';
import { codeSignatureOf } from '../../scripts/build/mach-o.ts';
import { lockedNode, PLATFORMS as PLATFORM_LIST } from '../../scripts/build/platforms.ts';
import { officialNode } from '../../scripts/release/official-node.ts';
import { VERSION } from '../../src/model/version.ts';
import {
  Child,
  onCleanUp,
  output,
  pinnedProgram,
  PLATFORM,
  ROOT,
  scratchFolder,
  serve,
  SOURCE,
  startHttpTarget,
  systemProgram,
} from '../support/index.ts';
import { greetingModule, lockedHashes, newUser, writeCliConfig } from '../support/installing.ts';
import { tlsIdentity } from '../support/plugin-client.ts';
import { startRegistry } from '../support/registry.ts';

const PLATFORMS = ['darwin_amd64', 'darwin_arm64', 'linux_amd64', 'linux_arm64', 'windows_amd64'];
const CORES = ['terraform-1.15.5', 'opentofu-1.11.5'];
const PROGRAM = `terraform-provider-jumphost_v${VERSION}`;
let folder, gpgEnv, main;

const asset = (suffix, top = folder) => join(top, `terraform-provider-jumphost_${VERSION}_${suffix}`);
const gpg = (...args) => new Child([systemProgram('gpg'), '--batch', ...args], { env: gpgEnv }).succeeded();
const release = (args, env = process.env) =>
  new Child([process.execPath, join(ROOT, 'scripts/bootstrap.js'), 'release', ...args], { env });

/** A user with the release's lock entry, and one way to install. */
async function lockedUser(method, core) {
  const user = await newUser(main, core);
  writeCliConfig(user, method);
  copyFileSync(asset('lock.hcl'), join(user.root, '.terraform.lock.hcl'));
  return user;
}
const filesystemMirror = (name) => `filesystem_mirror { path = "${join(folder, name)}" }`;
const portableHash = () =>
  `zh:${createHash('sha256')
    .update(readFileSync(asset('portable.zip')))
    .digest('hex')}`;
const READ_ONLY_INIT = ['init', '-lockfile=readonly'];

/** A user with no CLI configuration, whose provider is in a registry that has the public key of `signer`. */
async function registryUser(signer, core) {
  const key_id = /^pub(?::[^:]*){3}:(\w+)/m.exec(
    (await gpg('--with-colons', '--list-keys', signer)).stdout,
  )[1];
  const ascii_armor = (await gpg('--armor', '--export', signer)).stdout;
  const registry = await startRegistry(folder, asset('SHA256SUMS', ''), { key_id, ascii_armor });
  const user = await newUser(main, core);
  Object.assign(user.env, registry.env);
  await user.write({ 'versions.tf': user.read('versions.tf').replace(SOURCE, registry.address) });
  return { user, key_id };
}

beforeAll(async () => {
  [folder, main] = [scratchFolder(), await greetingModule()];
  gpgEnv = { ...process.env, GNUPGHOME: scratchFolder() };
  onCleanUp(() => output([systemProgram('gpgconf'), '--kill', 'gpg-agent'], { env: gpgEnv }));
  const generate = ['--pinentry-mode=loopback', '--passphrase=open sesame', '--quick-generate-key'];
  await gpg(...generate, 'release@example.invalid', 'rsa2048');
  await gpg(...generate, 'other@example.invalid', 'ed25519');
  const env = { ...gpgEnv, GPG_PASSPHRASE: 'open sesame' };
  await release(['--out', folder, '--gpg-key', 'release@example.invalid'], env).succeeded();
}, 900_000);

test('the signed checksums cover every zip and the manifest', async () => {
  const { stderr } = await gpg('--verify', asset('SHA256SUMS.sig'), asset('SHA256SUMS'));
  expect(stderr).toContain('release@example.invalid');

  const checked = await output([systemProgram('sha256sum'), '--check', asset('SHA256SUMS')], { cwd: folder });
  const suffixes = [...PLATFORMS, 'portable'].map((name) => `${name}.zip`).concat('manifest.json');
  expect(checked.trim().split('\n')).toEqual(suffixes.sort().map((suffix) => `${asset(suffix, '')}: OK`));
  expect(JSON.parse(readFileSync(asset('manifest.json'), 'utf8')).metadata.protocol_versions).toEqual([
    '6.0',
  ]);
});

test('a second signed list covers the other files', async () => {
  const list = join(folder, 'other-files.sha256');
  await gpg('--verify', `${list}.sig`, list);
  const checked = await output([systemProgram('sha256sum'), '--check', list], { cwd: folder });
  expect(checked).toMatch(/^\S+\.tgz: OK\n\S+_lock\.hcl: OK\n$/);
});

test.each([
  ['darwin_amd64', 'cffaedfe07000001'],
  ['darwin_arm64', 'cffaedfe0c000001'],
  ['linux_amd64', '7f454c46.{28}3e00'],
  ['linux_arm64', '7f454c46.{28}b700'],
  ['windows_amd64', '4d5a'],
])("the %s zip holds that platform's program and the notices", async (platform, header) => {
  const unpacked = scratchFolder();
  await output([systemProgram('unzip'), '-q', asset(`${platform}.zip`), '-d', unpacked]);
  const read = (name) => readFileSync(join(unpacked, name));
  const executable = read(platform.startsWith('windows') ? `${PROGRAM}.exe` : PROGRAM);

  expect(lstatSync(asset(`${platform}.zip`)).size).toBeLessThanOrEqual(45_000_000);
  expect(executable.toString('hex', 0, 20)).toMatch(new RegExp(`^${header}`));
  expect(executable.includes('TF_PLUGIN_MAGIC_COOKIE')).toBe(true);
  if (platform.startsWith('darwin'))
    expect(codeSignatureOf(executable)).toEqual({ adHoc: true, coversFile: true });
  expect(read('LICENSE.txt').toString()).toContain('Mozilla Public License Version 2.0');
  expect(read('THIRD-PARTY-NOTICES.txt').toString()).toMatch(/= protobufjs .*= ssh2 .*Node\.js is licensed/s);
});

test('our hashes equal those of terraform providers lock, for all five platforms and the portable zip', async () => {
  const user = await newUser(main);
  const lock = (mirror, platforms) =>
    user.succeed([
      'providers',
      'lock',
      `-fs-mirror=${join(folder, mirror)}`,
      ...platforms.map((name) => `-platform=${name}`),
    ]);
  const theirs = [];
  for (const [mirror, platforms] of [
    ['mirror', PLATFORMS],
    ['mirror-portable', [PLATFORM]],
  ]) {
    await user.write({ '.terraform.lock.hcl': '' });
    await lock(mirror, platforms);
    theirs.push(...lockedHashes(join(user.root, '.terraform.lock.hcl')));
  }
  expect(theirs).toHaveLength(6);
  expect(lockedHashes(asset('lock.hcl'))).toEqual(theirs.sort());
});

describe.each(CORES)('%s', (core) => {
  test('installs from a registry, checks the signature, locks every platform, and applies', async () => {
    const { user, key_id } = await registryUser('release@example.invalid', core);
    expect((await user.init()).text).toMatch(
      new RegExp(`Installed \\S+ v${VERSION} \\(\\S*signed, key ID ${key_id}`),
    );
    expect(lockedHashes(join(user.root, '.terraform.lock.hcl'), 'zh')).toEqual(
      expect.arrayContaining(lockedHashes(asset('lock.hcl'), 'zh').filter((hash) => hash !== portableHash())),
    );
    await user.apply();
    expect(user.outputs()).toEqual({ greeting: 'hello' });
  });

  test("refuses a registry's release that another key signed", async () => {
    const { user } = await registryUser('other@example.invalid', core);
    expect((await user.fail(['init'])).text).toMatch(/unknown issuer|not signed with a valid signing key/);
  });

  test('initialises from the filesystem mirror into the plugin cache, and applies', async () => {
    const user = await lockedUser(filesystemMirror('mirror'), core);
    const TF_PLUGIN_CACHE_DIR = scratchFolder();
    await user.succeed(READ_ONLY_INIT, { env: { TF_PLUGIN_CACHE_DIR } });

    const second = await lockedUser(filesystemMirror('mirror'), core);
    const { text } = await second.succeed(READ_ONLY_INIT, { env: { TF_PLUGIN_CACHE_DIR } });
    expect(text).toContain('from the shared cache directory');
    expect(
      lstatSync(join(second.root, '.terraform/providers', SOURCE, VERSION, PLATFORM)).isSymbolicLink(),
    ).toBe(true);
    await second.apply();
    expect(second.outputs()).toEqual({ greeting: 'hello' });
  });

  test.each(['mirror', 'mirror-portable'])(
    'initialises from %s as a static network mirror',
    async (mirror) => {
      const { key, certificate } = await tlsIdentity();
      const files = createServer({ key, cert: certificate }, (request, response) => {
        const file = join(folder, request.url);
        response.setHeader('Content-Type', file.endsWith('.json') ? 'application/json' : 'application/zip');
        if (existsSync(file)) createReadStream(file).pipe(response);
        else response.writeHead(404).end();
      });
      const { port } = await serve(files);
      const user = await lockedUser(`network_mirror { url = "https://localhost:${port}/${mirror}/" }`, core);
      const SSL_CERT_FILE = join(user.folder, 'trusted.pem');
      writeFileSync(SSL_CERT_FILE, certificate);

      const { text } = await user.succeed(READ_ONLY_INIT, { env: { SSL_CERT_FILE } });
      expect(text).toContain(`Installed ${SOURCE} v${VERSION} (verified checksum)`);
    },
  );
});

test.each([
  ['v20', async () => dirname(await pinnedProgram('node'))],
  ['v24', async () => dirname(process.execPath)],
])('the portable zip applies on Node %s', async (major, nodeFolder) => {
  const user = await lockedUser(filesystemMirror('mirror-portable'));
  user.env.PATH = await nodeFolder();
  expect(await output(['/usr/bin/env', 'node', '--version'], { env: user.env })).toContain(`${major}.`);

  await user.succeed(READ_ONLY_INIT);
  await user.apply();
  expect(user.outputs()).toEqual({ greeting: 'hello' });
});

test.each([
  ['native zip', () => [systemProgram('unzip'), asset(`${PLATFORM}.zip`)], PROGRAM],
  [
    'npm package',
    () => [systemProgram('tar'), '-xf', join(folder, `terraform-provider-jumphost-${VERSION}.tgz`)],
    'package/bin/jumphost.js',
  ],
])("the lock entry accepts what the %s's install command writes", async (_, unpack, command) => {
  const user = await newUser(main);
  copyFileSync(asset('lock.hcl'), join(user.root, '.terraform.lock.hcl'));
  await output(unpack(), { cwd: user.temp });
  await output([join(user.temp, command), 'install'], { env: user.env });
  expect((await user.succeed(READ_ONLY_INIT)).text).toContain(`Installed ${SOURCE}`);
});

test('the portable zip is under 2 MB, and the same in another time zone', async () => {
  const again = scratchFolder();
  await release(['--out', again, '--platforms', 'none'], {
    ...process.env,
    TZ: 'Pacific/Auckland',
  }).succeeded();
  const zip = readFileSync(asset('portable.zip'));
  expect(zip.length).toBeLessThan(2_000_000);
  expect(zip.equals(readFileSync(asset('portable.zip', again)))).toBe(true);
});

test('another source address reaches the mirror, the lock entry and the install command', async () => {
  const [out, address] = [scratchFolder(), 'registry.example.invalid/team/jumphost'];
  await release(['--out', out, '--platforms', 'none', '--source', address]).succeeded();
  expect(readdirSync(join(out, 'mirror-portable', address))).toContain('index.json');
  expect(readFileSync(asset('lock.hcl', out), 'utf8')).toContain(`provider "${address}"`);

  const script = join(out, 'script.cjs');
  writeFileSync(script, unzipSync(readFileSync(asset('portable.zip', out)))[PROGRAM]);
  expect(await output([process.execPath, script, 'install'], { env: { HOME: out } })).toContain(
    `source = "${address}"`,
  );
});

test('darwin files that cannot be signed are left out, with a warning', async () => {
  const out = scratchFolder();
  const env = { ...process.env, CODESIGN_ALLOCATE: join(out, 'missing') };
  const { stderr } = await release(['--out', out, '--platforms', 'darwin_arm64'], env).succeeded();

  expect(stderr).toMatch(/darwin_arm64 is left out, as it cannot be signed.*CODESIGN_ALLOCATE/);
  expect(existsSync(asset('darwin_arm64.zip', out))).toBe(false);
  expect(lockedHashes(asset('lock.hcl', out))).toHaveLength(1);
});

test('a signing tool that does nothing fails the release', async () => {
  const tools = scratchFolder();
  writeFileSync(join(tools, 'codesign'), '#!/bin/sh\n', { mode: 0o755 });
  const env = { ...process.env, PATH: `${tools}:${process.env.PATH}`, CODESIGN_ALLOCATE: tools };
  const { stderr } = await release(['--out', scratchFolder(), '--platforms', 'darwin_arm64'], env).succeeded([
    1,
  ]);
  expect(stderr).toContain('left darwin_arm64 without a valid signature');
});

test("for the public registry, the checksums leave out the portable zip, which is no platform's", async () => {
  const out = scratchFolder();
  await release(['--out', out, '--platforms', 'none', '--source', 'example/jumphost']).succeeded();
  expect(readFileSync(asset('SHA256SUMS', out), 'utf8')).not.toContain('portable');
  expect(readFileSync(join(out, 'other-files.sha256'), 'utf8')).toContain('portable');
});

test("Node's own download is unpacked, and refused unless it has the published digest", async () => {
  const linux = PLATFORM_LIST.find(({ name }) => name === 'linux_amd64');
  const [stage, top] = [scratchFolder(), `node-v${lockedNode(linux).version}-linux-x64`];
  mkdirSync(join(stage, top, 'bin'), { recursive: true });
  writeFileSync(join(stage, top, 'bin/node'), 'the program');
  await output([systemProgram('tar'), '-czf', `${top}.tar.gz`, top], { cwd: stage });
  const digests = await output([systemProgram('sha256sum'), `${top}.tar.gz`], { cwd: stage });
  const { url } = await startHttpTarget((request, response) =>
    response.end(request.url.endsWith('.txt') ? digests : readFileSync(join(stage, basename(request.url)))),
  );

  expect(readFileSync(await officialNode(linux, scratchFolder(), url), 'utf8')).toBe('the program');
  writeFileSync(join(stage, `${top}.tar.gz`), 'another program');
  await expect(officialNode(linux, scratchFolder(), url)).rejects.toThrow('does not match its digest');
});

test.each([
  [
    () => ['--out', scratchFolder(), '--source', 'example/jumphost', '--gpg-key', 'other@example.invalid'],
    'only RSA and DSA',
  ],
  [() => ['--out', folder], 'is not empty'],
  [() => ['--out', scratchFolder(), '--platforms', 'plan9_amd64'], 'There is no platform "plan9_amd64"'],
  [() => ['--out', scratchFolder(), '--gpg-key', 'nobody@example.invalid'], 'No secret key'],
])('a release with bad options stops before it builds (%#)', async (args, reason) => {
  const { stdout, stderr } = await release(args(), { ...gpgEnv, LC_ALL: 'C' }).succeeded([1]);
  expect(stderr).toContain(reason);
  expect(stdout).toBe('');
});

import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { output, ROOT, scratchFolder, systemProgram } from '../support/index.ts';
import { freshClone, greetingModule, newUser } from '../support/installing.ts';

// These fetch packages from the npm registry, unless npm's cache has them.
const env = { ...process.env, npm_config_prefer_offline: 'true', npm_config_audit: 'false' };
const npm = (cwd, ...args) => output([systemProgram('npm'), ...args], { cwd, env });
const SLOW = 600_000;

/** Installs a package as a user would, and returns its folder and its command. */
async function installGlobally(spec, ...flags) {
  const prefix = scratchFolder();
  await npm(prefix, 'install', '--global', '--prefix', prefix, ...flags, spec);
  return {
    folder: join(prefix, 'lib/node_modules/terraform-provider-jumphost'),
    jumphost: join(prefix, 'bin/jumphost'),
  };
}

async function packed(checkout) {
  const folder = scratchFolder();
  await npm(checkout, 'pack', '--ignore-scripts', '--pack-destination', folder);
  return join(folder, readdirSync(folder)[0]);
}

async function appliedWith(jumphost) {
  const user = await newUser(await greetingModule());
  await user.write({ 'versions.tf': await output([jumphost, 'install'], { env: user.env }) });
  await user.init();
  await user.apply();
  return user.outputs();
}

test(
  'a tarball installs with no other package, and applies through a tunnel',
  async () => {
    const { folder, jumphost } = await installGlobally(await packed(ROOT), '--ignore-scripts');
    expect(existsSync(join(folder, 'node_modules'))).toBe(false);
    expect(await appliedWith(jumphost)).toEqual({ greeting: 'hello' });
  },
  SLOW,
);

test(
  'a git URL installs the same bundle as this checkout builds, and applies through a tunnel',
  async () => {
    const { folder, jumphost } = await installGlobally(
      `git+file://${await freshClone()}`,
      '--ignore-scripts=false',
    );
    const bundleOf = (root) => readFileSync(join(root, 'build/bundle.cjs'));
    expect(bundleOf(folder).equals(bundleOf(ROOT))).toBe(true);
    expect(await appliedWith(jumphost)).toEqual({ greeting: 'hello' });
  },
  SLOW,
);

test(
  'a package whose build npm skipped builds itself at first use',
  async () => {
    const { folder, jumphost } = await installGlobally(await packed(await freshClone()), '--ignore-scripts');
    expect(existsSync(join(folder, 'build'))).toBe(false);

    expect(await output([jumphost, '--version'], { env })).toMatch(/^\d+\.\d+\.\d+\S*\n$/);
    expect(await appliedWith(jumphost)).toEqual({ greeting: 'hello' });
  },
  SLOW,
);

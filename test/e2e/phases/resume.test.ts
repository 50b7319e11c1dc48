import { existsSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import {
  createWorkspace,
  expression,
  generateKey,
  providerBlock,
  startHttpTarget,
  startSshd,
} from '../../support/index.ts';
import { lateRequest } from '../../support/phases/late-request.ts';
import { tunnelBlock, tunnelReference } from '../../support/phases/story.ts';

const OLD_CORE = 'terraform-1.5.7';
const MAY_NOT_RESUME = 'Warning: A saved plan may not reopen this tunnel';

let sshd;
let target;
beforeAll(async () => {
  [sshd, target] = await Promise.all([startSshd(), startHttpTarget('private')]);
});

const withKey = (key) => ({ ...sshd.settings, private_key_file: undefined, ...key });

async function planned({ provider = sshd.settings, tunnel = {}, more = '', ...options }) {
  const workspace = await createWorkspace(
    providerBlock(provider) +
      tunnelBlock('data source', { port: target.port, ...tunnel }) +
      lateRequest('answer', 'data.jumphost_ssh.this') +
      more,
    options,
  );
  const plan = await workspace.plan('-out=saved.tfplan');
  await workspace.forget();
  return { workspace, plan };
}

test('the plan file is found however apply is given it', async () => {
  const { workspace } = await planned({});
  renameSync(join(workspace.root, 'saved.tfplan'), join(workspace.root, 'my plan'));
  const ways = [
    [['-chdir=root', 'apply', 'my plan'], { cwd: workspace.folder }],
    [['apply', '-lock-timeout', '5s', '-parallelism', '2', '-input=false', join(workspace.root, 'my plan')]],
    [['apply'], { env: { TF_CLI_ARGS_apply: '-lock-timeout 5s "my plan"' } }],
  ];
  for (const [args, options] of ways) {
    await workspace.succeed(args, options);
    expect(workspace.outputs()).toEqual({ answer: 'private' });
    rmSync(join(workspace.root, 'terraform.tfstate'));
    await workspace.forget();
  }
});

test('show and validate connect to nothing and start no sidecar', async () => {
  const { workspace } = await planned({
    more: tunnelBlock('resource', { port: target.port, name: 'other' }),
  });
  const connections = () => sshd.log().match(/^Connection from/gm).length;
  const before = connections();
  for (const args of [['show', 'saved.tfplan'], ['show', '-json', 'saved.tfplan'], ['validate']]) {
    await workspace.succeed(args);
  }
  expect(connections()).toBe(before);
  expect(existsSync(workspace.runtime)).toBe(false);
});

describe(`on ${OLD_CORE}, which does not configure an idle provider`, () => {
  test.each([
    [
      'key text',
      () => withKey({ private_key: sshd.key.privateKey }),
      /key file, the agent, ssh_config or an env/,
    ],
    ['a password', () => ({ ...sshd.settings, password: 'unused secret' }), /sets password/],
    ['a command', () => ({ ...sshd.settings, before_connect_command: ['/bin/true'] }), /before Terraform/],
  ])('the plan warns of %s in the provider block, with ways out that it has', async (_, settings, advice) => {
    const { plan } = await planned({ core: OLD_CORE, provider: settings() });
    expect(plan.text).toContain(MAY_NOT_RESUME);
    expect(plan.text).toMatch(advice);
    expect(plan.text).toMatch(/Terraform 1.5.7 does not pass.*`bastion`.*upgrade to Terraform 1.10/);
    expect(plan.text).not.toContain('ephemeral');
  });

  test.each([
    [
      'the environment',
      () => ({ provider: withKey({}), env: { JUMPHOST_PRIVATE_KEY: sshd.key.privateKey } }),
    ],
    [
      '`bastion`',
      () => ({
        provider: {},
        tunnel: { bastion: withKey({ private_key: sshd.key.privateKey }), store_secrets: true },
      }),
    ],
  ])('key text in %s resumes, with no warning', async (_, options) => {
    const { workspace, plan } = await planned({ core: OLD_CORE, ...options() });
    const apply = await workspace.apply('saved.tfplan');
    expect(workspace.outputs()).toEqual({ answer: 'private' });
    expect(plan.text + apply.text).not.toContain('Warning');
  });
});

describe("two aliases never get each other's secrets", () => {
  const alias = (name, bastion, key, port, form = 'data source') =>
    providerBlock({
      alias: name,
      ...bastion.settings,
      private_key_file: undefined,
      private_key: key.privateKey,
    }) +
    tunnelBlock(form, { provider: expression(`jumphost.${name}`), port }, name) +
    lateRequest(name, tunnelReference(form, name));

  test('with a bastion each', async () => {
    const [red, blue, blueTarget] = await Promise.all([startSshd(), startSshd(), startHttpTarget('blue')]);
    const workspace = await createWorkspace(
      alias('red', red, red.key, target.port) + alias('blue', blue, blue.key, blueTarget.port),
    );
    await workspace.applySavedPlan();

    expect(workspace.outputs()).toEqual({ red: 'private', blue: 'blue' });
    const keysOffered = (bastion) => new Set(bastion.log().match(/SHA256:\S+/g));
    expect(keysOffered(red)).toEqual(new Set([red.key.fingerprint]));
    expect(keysOffered(blue)).toEqual(new Set([blue.key.fingerprint]));
  });

  test.each(['data source', 'resource'])(
    'with nothing but the key to tell them apart, the second behind a new %s',
    async (form) => {
      const [red, blue, blueTarget] = await Promise.all([
        generateKey(),
        generateKey(),
        startHttpTarget('blue'),
      ]);
      const only = (port, key) => `permitopen="localhost:${port}" ${key.publicKey}`;
      const bastion = await startSshd({
        authorizedKeys: [only(target.port, red), only(blueTarget.port, blue)],
      });
      const workspace = await createWorkspace(
        alias('red', bastion, red, target.port) + alias('blue', bastion, blue, blueTarget.port, form),
      );
      await workspace.plan('-out=saved.tfplan');
      await workspace.forget();
      const apply = await workspace.run(['apply', 'saved.tfplan']);

      expect(bastion.log()).not.toContain('request was denied');
      expect(apply.text).toMatch(new RegExp(`${MAY_NOT_RESUME}.*differ in nothing but secrets`));
    },
  );
});

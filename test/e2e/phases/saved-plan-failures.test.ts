import { chmodSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { qemuAmd64 } from '../../../scripts/tools/other-systems.ts';
import { awsBlock, startAws } from '../../support/aws.ts';
import {
  createWorkspace,
  expression,
  freePort,
  generateKey,
  providerBlock,
  startHttpTarget,
  startSshd,
  WITH_PIPES,
} from '../../support/index.ts';
import { lateRequest } from '../../support/phases/late-request.ts';
import { tunnelBlock, tunnelReference } from '../../support/phases/story.ts';

const OLD_CORE = 'terraform-1.5.7';
const STOPPED = 'The apply was stopped before it changed anything.';
/** As in a CI job, Terraform's output goes into a pipe. */
const PIPED = { wrapper: WITH_PIPES };
const ENV = { TF_DISABLE_PLUGIN_TLS: '1' };

let target;
beforeAll(async () => {
  target = await startHttpTarget('private');
});

const other = (round) => `resource "terraform_data" "other" { input = ${round} }\n`;
const linked = (form, round) =>
  `resource "terraform_data" "linked" { input = "\${${tunnelReference(form)}.local_address} ${round}" }\n`;
const connections = (sshd) => sshd.log().match(/^Connection from/gm)?.length ?? 0;

/** A root with one tunnel, that has been applied. `replan` saves the plan of a change to it. */
async function existingRoot({ form = 'resource', core, settings = {}, tunnel = {}, rest, env, sshd }) {
  sshd ??= await startSshd();
  const text = (more, changed) =>
    providerBlock({ ...sshd.settings, ...settings, ...changed }) +
    tunnelBlock(form, { port: target.port, ...tunnel }) +
    more;
  const workspace = await createWorkspace(text(rest), { core, providers: ['http'], env: { ...ENV, ...env } });
  await workspace.apply();
  const replan = async (more, { args = [], changed } = {}) => {
    await workspace.write(text(more, changed));
    const plan = await workspace.plan('-out=plan', ...args);
    await workspace.forget();
    return plan;
  };
  return { sshd, workspace, replan };
}

describe('a failure that waiting cannot mend', () => {
  test('a changed host key stops the apply, and the same plan applies once it is back', async () => {
    const sshd = await startSshd();
    const settings = { host_key: undefined, known_hosts_file: 'known_hosts' };
    const workspace = await createWorkspace(
      providerBlock({ ...sshd.settings, ...settings }) +
        tunnelBlock('data source', { port: target.port }) +
        lateRequest('answer', 'data.jumphost_ssh.this'),
      { providers: ['http'], env: ENV },
    );
    const trust = ({ publicKey }) =>
      workspace.write({ known_hosts: `[127.0.0.1]:${sshd.port} ${publicKey}\n` });
    await trust(sshd.hostKey);
    await workspace.plan('-out=plan');
    await workspace.forget();

    await trust(await generateKey());
    const { text } = await workspace.fail(['apply', 'plan']);
    expect(text).toMatch(/The host key does not match: data.jumphost_ssh.this: /);
    expect(text).toContain(STOPPED);
    expect(text).not.toContain('Creating...');

    await trust(sshd.hostKey);
    await workspace.apply('plan');
    expect(workspace.outputs()).toEqual({ answer: 'private' });
  });

  test('a variable that names the bastion is missed, and a destroy is stopped too', async () => {
    const { workspace, replan } = await existingRoot({
      settings: { hostname: undefined },
      env: { JUMPHOST_HOSTNAME: '127.0.0.1' },
      rest: linked('resource', 1),
    });
    await replan(linked('resource', 1), { args: ['-destroy'] });

    const { text } = await workspace.fail(['apply', 'plan'], { env: { JUMPHOST_HOSTNAME: undefined } });
    expect(text).toMatch(/No bastion is named: jumphost_ssh.this: .*JUMPHOST_HOSTNAME/);
    expect(text).toContain(STOPPED);
    await workspace.apply('plan');
  });

  test('a route with no SSH is stopped by missing credentials, and by a denied session', async () => {
    const aws = await startAws();
    const workspace = await createWorkspace(
      `provider "jumphost" {\n${awsBlock('aws_ssm')}}
      data "jumphost_ssm" "this" { port = ${target.port} }
      ${lateRequest('answer', 'data.jumphost_ssm.this')}`,
      { providers: ['http'], env: { ...ENV, ...aws.env } },
    );
    await workspace.plan('-out=plan');
    await workspace.nothingLeft();

    const env = { AWS_ACCESS_KEY_ID: undefined, AWS_SECRET_ACCESS_KEY: undefined };
    const missing = await workspace.fail(['apply', 'plan'], { env });
    expect(missing.text).toMatch(/Cannot get credentials for AWS: data.jumphost_ssm.this: /);
    expect(missing.text).toContain(STOPPED);

    await aws.set({ Allowed: [] });
    const denied = await workspace.fail(['apply', 'plan']);
    expect(denied.text).toMatch(/data.jumphost_ssm.this: .*ssm:StartSession/);
    expect(denied.text).toContain(STOPPED);

    await aws.set({ Allowed: null });
    await workspace.apply('plan');
    expect(workspace.outputs()).toEqual({ answer: 'private' });
  });

  test('a refused key in the provider block is named before any dependent connects', async () => {
    const sshd = await startSshd();
    const { workspace, replan } = await existingRoot({
      sshd,
      settings: { private_key_file: undefined, private_key: sshd.key.privateKey },
      rest: '',
    });
    await replan(lateRequest('answer', 'jumphost_ssh.this'));
    sshd.authorize([]);

    const { text } = await workspace.fail(['apply', 'plan']);
    expect(text).toMatch(/Error: The bastion refused the login.*jumphost_ssh.this: /);
    expect(text).not.toContain('connection reset');
  });

  test('an ephemeral variable that is empty in the apply is named', async () => {
    const sshd = await startSshd();
    const variable = 'variable "key" { ephemeral = true }\n';
    const { workspace, replan } = await existingRoot({
      sshd,
      settings: { private_key_file: undefined, private_key: expression('var.key') },
      env: { TF_VAR_key: sshd.key.privateKey },
      rest: variable,
    });
    await replan(variable + lateRequest('answer', 'jumphost_ssh.this'));

    const { text } = await workspace.fail(['apply', 'plan'], { env: { TF_VAR_key: '' } });
    expect(text).toMatch(/jumphost_ssh.this: The provider block set private_key when the plan was made/);
  });
});

describe('a refused key only warns', () => {
  const REFUSED = /Warning: The bastion refused the login.*jumphost_ssh.this: .*"connection reset"/;

  test('where the plan may not need the tunnel, or may mend it; a plan with no change does not log in', async () => {
    const key = (round) => `resource "terraform_data" "key" { input = ${round} }\n`;
    const { sshd, workspace, replan } = await existingRoot({
      tunnel: { depends_on: expression('[terraform_data.key]') },
      rest: key(1) + other(1) + linked('resource', 1),
    });
    sshd.authorize([]);
    const applyAfter = async (...change) => {
      await replan(...change);
      const before = connections(sshd);
      const { text } = await workspace.run(['apply', 'plan']);
      return { text, connections: connections(sshd) - before };
    };

    const unchanged = await applyAfter(key(1) + other(1) + linked('resource', 1));
    expect(unchanged).toEqual({ text: expect.not.stringContaining('Warning'), connections: 0 });

    const unlinked = await applyAfter(key(1) + other(2) + linked('resource', 1));
    expect(unlinked.text).toMatch(REFUSED);
    expect(unlinked.text).toContain('Apply complete');
    expect(unlinked.connections).toBe(1);

    expect((await applyAfter(key(1) + other(2) + linked('resource', 2))).text).toContain(STOPPED);

    const mending = await applyAfter(key(2) + other(2) + linked('resource', 2));
    expect(mending.text).toMatch(REFUSED);
    expect(mending.text).toContain('Apply complete');

    const changed = { private_key_file: (await generateKey()).file };
    const rotating = await applyAfter(key(2) + other(2) + linked('resource', 3), { changed });
    expect(rotating.text).toMatch(REFUSED);
    expect(rotating.text).toContain('Apply complete');

    const fresh = 'resource "terraform_data" "fresh" {}\n';
    const targeted = await applyAfter(key(2) + other(2) + linked('resource', 3) + fresh, {
      args: ['-target=terraform_data.fresh'],
    });
    expect(targeted.text).toContain('Apply complete');
  });

  test('with retry_login', async () => {
    const form = 'data source';
    const { sshd, workspace, replan } = await existingRoot({
      form,
      settings: { retry_login: true },
      rest: '',
    });
    await replan(linked(form, 1));
    sshd.authorize([]);
    expect((await workspace.apply('plan')).text).toMatch(REFUSED);
  });
});

test.each(['terraform-1.15.5', OLD_CORE])(
  'on %s, a bastion that is away warns once, and the apply goes on',
  async (core) => {
    const form = 'data source';
    const { sshd, workspace, replan } = await existingRoot({ form, core, rest: '' });
    await replan(linked(form, 1));
    await sshd.stop();

    const { text } = await workspace.succeed(['apply', 'plan'], PIPED);
    expect(text).toMatch(
      /Warning: Cannot reach the bastion.*data.jumphost_ssh.this: .*127.0.0.1:\d+, the tunnel to/,
    );
    expect(text.match(/Warning: Cannot reach/g)).toHaveLength(1);
  },
);

describe(`on ${OLD_CORE}, with the bastion down and the output in a file that Terraform writes over`, () => {
  const LOGGED = { wrapper: ['/bin/sh', '-c', 'exec "$@" > log 2>&1', 'sh'] };

  test('an apply that needs the tunnel stops, and names the bastion', async () => {
    const { sshd, workspace, replan } = await existingRoot({ core: OLD_CORE, rest: linked('resource', 1) });
    await replan(linked('resource', 2));
    await sshd.stop();
    await workspace.fail(['apply', 'plan'], LOGGED);
    expect(workspace.read('log')).toMatch(
      /Cannot\s+reach\s+the\s+bastion.*before\s+it\s+changed\s+anything/s,
    );
  });

  test('any other apply goes on, and the warning follows its last line', async () => {
    const { sshd, workspace, replan } = await existingRoot({ core: OLD_CORE, rest: other(1) });
    await replan(other(2));
    await sshd.stop();
    await workspace.succeed(['apply', 'plan'], LOGGED);
    await workspace.nothingLeft();
    expect(workspace.read('log')).toMatch(/Apply complete!.*Warning: Cannot reach the bastion/s);
  });
});

test('a target that has gone is named beside the failure of its dependent', async () => {
  const web = await startHttpTarget();
  const { workspace, replan } = await existingRoot({ tunnel: { port: web.port }, rest: '' });
  await replan(lateRequest('answer', 'jumphost_ssh.this'));
  await web.stop();

  const { text } = await workspace.fail(['apply', 'plan']);
  expect(text).toMatch(/Warning: The bastion cannot reach the target.*jumphost_ssh.this: /);
});

test(`${OLD_CORE}, which asks for the schema at each launch, logs in once and asks for one passphrase`, async () => {
  const sshd = await startSshd({ password: 'the password' });
  const settings = { ...sshd.settings, private_key_file: undefined };
  const { workspace, replan } = await existingRoot({ sshd, core: OLD_CORE, rest: '' });
  const askpass = join(workspace.folder, 'askpass');
  writeFileSync(askpass, '#!/bin/sh\necho asked >> "$0.log"\necho "the password"\n');
  chmodSync(askpass, 0o755);
  workspace.env.SSH_ASKPASS = askpass;
  await replan(
    tunnelBlock('resource', { port: target.port, name: 'new' }, 'new') +
      lateRequest('answer', 'jumphost_ssh.this'),
    {
      changed: settings,
    },
  );
  rmSync(`${askpass}.log`);
  const before = sshd.logins();

  await workspace.apply('plan');
  expect(workspace.outputs()).toEqual({ answer: 'private' });
  expect([sshd.logins() - before, readFileSync(`${askpass}.log`, 'utf8')]).toEqual([1, 'asked\n']);
});

test(`${OLD_CORE} stops a linked change whose proxy_command it will not pass on, and warns of another`, async () => {
  const { workspace, replan } = await existingRoot({
    core: OLD_CORE,
    settings: { proxy_command: ['/bin/bash', '-c', 'exec 3<>/dev/tcp/%h/%p; cat <&3 & exec cat >&3'] },
    rest: other(1) + linked('resource', 1),
  });
  const advice = /sets proxy_command.*Terraform 1.5.7 does not pass the block on.*ProxyCommand/;
  const plan = await replan(other(1) + linked('resource', 2));
  expect(plan.text).toMatch(advice);
  expect(plan.text).not.toMatch(/ephemeral|JUMPHOST_PRIVATE_KEY/);
  const { text } = await workspace.fail(['apply', 'plan']);
  expect(text).toMatch(advice);
  expect(text).toContain(STOPPED);

  await replan(other(2) + linked('resource', 1));
  expect((await workspace.succeed(['apply', 'plan'], PIPED)).text).toMatch(advice);
});

describe("Terraform's command line", () => {
  let workspace;
  beforeAll(async () => {
    const sshd = await startSshd();
    workspace = await createWorkspace(
      providerBlock(sshd.settings) +
        tunnelBlock('data source', { port: target.port }) +
        lateRequest('answer', 'data.jumphost_ssh.this'),
      { providers: ['http'], env: ENV },
    );
    await workspace.plan('-out=plan');
  });
  beforeEach(async () => {
    rmSync(join(workspace.root, 'terraform.tfstate'), { force: true });
    await workspace.forget();
  });

  test.each([
    ['an emulator', qemuAmd64],
    ['the dynamic loader', () => '/lib64/ld-linux-x86-64.so.2'],
  ])('is read behind %s', async (_, prefix) => {
    await workspace.succeed(['apply', 'plan'], { wrapper: [await prefix()] });
    expect(workspace.outputs()).toEqual({ answer: 'private' });
  });

  test('is missed with a warning where the system does not show it', async () => {
    const hide = 'mount --bind /dev/null /proc/$$/cmdline && exec "$@"';
    const wrapper = ['unshare', '--map-root-user', '--mount', '/bin/sh', '-c', hide, 'sh'];
    const { text } = await workspace.fail(['apply', 'plan'], { wrapper });
    expect(text).toMatch(/Warning: Cannot tell what Terraform was asked to do.*"connection refused"/);
  });
});

describe('planning an existing resource', () => {
  test('says what dependents will see, at which address, and the way out', async () => {
    const read = 'data "http" "read" { url = "http://${jumphost_ssh.this.local_address}/" }\n';
    const address = 'output "address" { value = jumphost_ssh.this.local_address }\n';
    const { sshd, workspace } = await existingRoot({
      rest: read + address,
      settings: { connect_timeout: '3s' },
    });
    const seen = `dependents that connect to ${workspace.outputs().address}, the tunnel to localhost:${target.port}, fail with "connection reset"`;

    sshd.authorize([]);
    const refused = await workspace.fail(['plan']);
    expect(refused.text).toContain('Warning: The bastion refused the login');
    expect(refused.text).toContain(seen);

    await sshd.stop();
    const dead = await workspace.fail(['plan']);
    expect(dead.text).toMatch(/Warning: Cannot reach the bastion.*plan with `-refresh=false`/);
    expect(dead.text).toContain(seen);
  });

  test('connects to nothing once it is disabled', async () => {
    const sshd = await startSshd();
    const text = (enabled) =>
      providerBlock(sshd.settings) +
      tunnelBlock('resource', { port: target.port, enabled }) +
      `resource "jumphost_reverse" "this" {
        remote_port = ${remotePort}
        port        = ${target.port}
        enabled     = ${enabled}
      }
      ${other(enabled)}`;
    const remotePort = await freePort();
    const workspace = await createWorkspace(text(true), { providers: [], env: ENV });
    await workspace.apply();
    await workspace.forget();
    const before = connections(sshd);

    await workspace.write(text(false));
    await workspace.applySavedPlan();
    expect(connections(sshd)).toBe(before);
  });
});

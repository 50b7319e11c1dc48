// One login for many runs: `jumphost login` and `linger`.
import { dirname } from 'node:path';
import { program } from '../../../scripts/tools/programs.ts';
import { jumphost, routeTo } from '../../support/command-line.ts';
import { askpassWith, encrypt } from '../../support/credentials.ts';
import {
  createWorkspace,
  EXECUTABLE,
  freePort,
  generateKey,
  providerBlock,
  startHttpTarget,
  startSshd,
} from '../../support/index.ts';
import { writeFiles } from '../../support/machine.ts';
import { ONE_TIME_CODES, startPamSshd } from '../../support/other-servers.ts';
import { inTerminal, shellWords } from '../../support/terminal.ts';

const PASSPHRASE = 'open sesame';

let web;
beforeAll(async () => {
  web = await startHttpTarget();
});

async function startGuardedBastion() {
  const sshd = await startPamSshd(['code'], {
    config: ['AuthenticationMethods publickey,keyboard-interactive'],
  });
  return {
    sshd,
    settings: { ...sshd.settings, private_key_file: (await encrypt(sshd.key, PASSPHRASE)).file },
  };
}

/** Roots in folders of their own, of one user. Each fetches a page through its tunnel when it is applied. */
async function rootsOfOneUser(roots) {
  const workspaces = [];
  for (const { settings, core } of roots) {
    const { HOME, TMPDIR, JUMPHOST_RUNTIME_DIR } = workspaces[0]?.env ?? {};
    const files = `${providerBlock(settings)}
      resource "jumphost_ssh" "web" { url = "${web.url}" }
      data "jumphost_ssh" "needed" { url = "${web.url}" }
      resource "terraform_data" "page" {
        provisioner "local-exec" { command = "curl -fsS \${jumphost_ssh.web.local_url} -o page" }
      }`;
    workspaces.push(
      await createWorkspace(files, {
        core,
        providers: [],
        env: HOME && { HOME, TMPDIR, JUMPHOST_RUNTIME_DIR },
      }),
    );
  }
  return workspaces;
}

const statusOf = async (workspace) => JSON.parse((await jumphost(workspace, ['status', '--json'])).stdout);

test('three roots, each planned and applied behind a passphrase and a second factor, take one login', async () => {
  const { sshd, settings } = await startGuardedBastion();
  const roots = await rootsOfOneUser([
    { settings: { hostname: 'prod' } },
    { settings: { hostname: 'prod', connect_timeout: '2m', retry_login: true }, core: 'opentofu-1.11.5' },
    { settings: { hostname: 'prod' } },
  ]);
  const [first] = roots;
  writeFiles(first.home, {
    '.ssh/config': `Host prod\nHostName 127.0.0.1\nPort ${sshd.port}\nIdentityFile ${settings.private_key_file}\n`,
  });
  const terminal = inTerminal(first, `cd /; ${shellWords([EXECUTABLE, 'login', 'prod', '--for', '8h'])}`);
  await terminal.answer('Enter passphrase', PASSPHRASE);
  await terminal.answer('Type "yes"', 'yes');
  await terminal.answer('One-time password', ONE_TIME_CODES[0]);
  expect(await terminal.finished).toMatchObject({ code: 0, stdout: expect.stringContaining('Logged in to') });

  for (const [index, root] of roots.entries()) {
    const env = {
      TF_VAR_unused: String(index),
      PWD: root.root,
      ...(index === 2 && { SSH_ASKPASS: '/bin/false' }),
    };
    await root.succeed(['plan', '-input=false', '-out=plan'], { env });
    await root.succeed(['apply', '-input=false', 'plan'], { env });
    expect(root.read('page')).toBe('hello');
  }
  expect(await jumphost(first, ['exec', 'prod', web.url, '--', 'curl', '-s', '{url}'])).toMatchObject({
    code: 0,
    stdout: 'hello',
  });
  expect(sshd.logins()).toBe(1);

  const [{ pid, loginUntil }, ...others] = (await statusOf(first)).filter(({ route }) => route);
  expect(others).toEqual([]);
  expect((Date.parse(loginUntil) - Date.now()) / 3_600_000).toBeCloseTo(8, 0);
  expect((await jumphost(first, ['status'])).stdout).toMatch(/Login: +kept until \d{4}-/);

  // The sidecar outlasts the link, and still has the passphrase.
  sshd.dropSessions();
  const again = inTerminal(first, shellWords([first.program, 'plan']));
  await again.answer('One-time password', ONE_TIME_CODES[1]);
  expect(await again.finished).toMatchObject({ code: 0, stdout: expect.not.stringContaining('passphrase') });

  expect((await jumphost(first, ['close', String(pid), '--force'])).code).toBe(0);
  await first.nothingLeft();
});

test('linger holds across a cd and a new TF_VAR_, but not for a script with other answers', async () => {
  const { sshd, settings } = await startGuardedBastion();
  const [one, two] = await rootsOfOneUser([
    { settings: { ...settings, linger: '1h' } },
    { settings: { ...settings, linger: '5m' } },
  ]);
  const askpass = askpassWith(PASSPHRASE, ...ONE_TIME_CODES);
  const plan = (root, env) =>
    root.run(['plan'], { env: { SSH_ASKPASS: askpass.program, PWD: root.root, ...env } });

  const plans = [
    await plan(one),
    await plan(one, { TF_VAR_size: '2' }),
    await plan(two, { OLDPWD: one.root }),
  ];

  expect(plans.map(({ code }) => code)).toEqual([0, 0, 0]);
  expect([sshd.logins(), askpass.prompts().length, one.sidecarPids().length]).toEqual([1, 2, 1]);
  expect((await plan(two, { SSH_ASKPASS: askpassWith('wrong').program })).text).toContain(
    'passphrase that was entered is wrong',
  );
});

test('a login through a ProxyCommand is shared, but not with another key or another way there', async () => {
  const sshd = await startSshd();
  const line = (host) => `Host ${host}\nHostName 127.0.0.1\nProxyCommand`;
  const viaSsh = `ssh -F none -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o LogLevel=error -i ${sshd.key.file} -p %p -W %h:%p %h`;
  const settings = { ...sshd.settings, hostname: 'prod' };
  const [same, otherKey, otherWay] = await rootsOfOneUser([
    { settings },
    { settings: { ...settings, private_key_file: (await generateKey()).file } },
    { settings: { ...settings, proxy_url: `http://127.0.0.1:${await freePort()}`, connect_timeout: '1s' } },
  ]);
  const path = `${dirname(await program('ssh'))}:/usr/bin:/bin`;
  for (const root of [same, otherKey, otherWay]) root.env.PATH = path;
  writeFiles(same.home, { '.ssh/config': `${line('prod')} ${viaSsh}\n` });

  expect((await jumphost(otherKey, ['login', ...routeTo({ settings })], { _: EXECUTABLE })).code).toBe(0);
  await same.succeed(['plan'], { env: { TF_VAR_size: '2', _: same.program } });
  // One is the ProxyCommand's own.
  expect(sshd.logins()).toBe(2);
  expect((await otherKey.fail(['plan'])).text).toContain('refused the login');
  expect((await otherWay.fail(['plan'])).text).toContain('proxy');
});

test('check and login take the routes of a state, with the keys that it remembers, and a login ends in time', async () => {
  const [sshd, gone] = [await startSshd(), await freePort()];
  const workspace = await createWorkspace(
    `${providerBlock({ ...sshd.settings, host_key: undefined })}
     resource "jumphost_ssh" "web" { url = "${web.url}" }
     resource "jumphost_ssh" "later" {\nport = ${gone}\ncheck_target = false\n}`,
    { providers: [] },
  );
  await workspace.apply();
  await workspace.forget();
  const run = (...args) => jumphost(workspace, [...args, '--state', 'terraform.tfstate']);

  const { ok, routes } = JSON.parse((await run('check', '--json')).stdout);
  expect([ok, routes.length]).toEqual([true, 1]);
  expect(routes[0].steps.filter(({ stage }) => stage === 'forward')).toMatchObject([
    { note: `127.0.0.1:${web.port}` },
  ]);

  const before = sshd.logins();
  expect((await run('login')).code).toBe(0);
  expect((await workspace.plan()).empty).toBe(true);
  expect((await run('login', '--for', '1s')).code).toBe(0);
  expect(sshd.logins() - before).toBe(1);
  await workspace.nothingLeft();

  await workspace.forget();
  await sshd.stop();
  await startSshd({ port: sshd.port, key: sshd.key });
  for (const command of ['check', 'login'])
    expect(await run(command)).toMatchObject({ code: 1, stderr: expect.stringContaining('the state') });
  expect((await run('login', '--for', 'a day')).code).toBe(2);
  await workspace.nothingLeft();
});

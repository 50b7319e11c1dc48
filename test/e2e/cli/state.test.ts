import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { jumphost, routeTo, startOpen } from '../../support/command-line.ts';
import {
  acceptsConnections,
  createWorkspace,
  exchange,
  freePort,
  hcl,
  holdAtPrompt,
  providerBlock,
  requiredProviders,
  startHttpTarget,
  startSshd,
} from '../../support/index.ts';

let sshd, one, two;
beforeAll(async () => {
  [sshd, one, two] = await Promise.all([startSshd(), startHttpTarget('one'), startHttpTarget('two')]);
});

const get = async (port) => (await exchange(port, 'GET / HTTP/1.0\r\n\r\n')).split('\r\n\r\n')[1];
const STATE = ['--state', 'terraform.tfstate'];

describe('a state with every sort of tunnel', () => {
  let workspace, relay, remotePort;
  beforeAll(async () => {
    const script = `const s = require('net').connect(${sshd.port}, '127.0.0.1'); process.stdin.pipe(s).pipe(process.stdout)`;
    relay = [process.execPath, '-e', script];
    remotePort = await freePort();
    const keyless = { ...sshd.settings, private_key_file: null };
    workspace = await createWorkspace(
      {
        'main.tf': `
          ${providerBlock({ ...sshd.settings, linger: '10m' })}
          ${providerBlock({ ...keyless, alias: 'secret', private_key: sshd.key.privateKey })}
          ${providerBlock({ ...sshd.settings, alias: 'relayed', proxy_command: relay })}
          module "app" { source = "./app" }
          data "jumphost_ssh" "two" {
            url        = "${two.url}"
            local_host = "0.0.0.0"
          }
          resource "jumphost_socks" "network" { allow = ["127.0.0.1"] }
          resource "jumphost_ssh" "off" {
            port    = 1
            enabled = false
          }
          resource "jumphost_reverse" "back" {
            remote_port = ${remotePort}
            port        = ${one.port}
          }
          resource "jumphost_ssh" "own" {
            url     = "${one.url}"
            name    = "own"
            bastion = ${hcl({ ...sshd.settings, proxy_command: relay, command_env: { TOKEN: 'hunter2' } })}

            store_secrets = true
          }
          resource "jumphost_ssh" "secret" {
            provider = jumphost.secret
            url      = "${one.url}"
            name     = "secret"
          }
          resource "jumphost_ssh" "relayed" {
            provider = jumphost.relayed
            url      = "${one.url}"
            name     = "relayed"
          }`,
        'app/main.tf': `${requiredProviders()}
          resource "jumphost_ssh" "web" {
            for_each = { one = "${one.url}", two = "${two.url}" }
            url      = each.value
          }`,
      },
      { providers: [] },
    );
    await workspace.apply();
    await workspace.forget();
  });
  const curl = (address, ...more) => ['exec', ...STATE, address, ...more, '--', 'curl', '-s', '{url}'];

  test('all open but the reverse and disabled ones, on loopback, and no login lingers', async () => {
    const { child, tunnels } = await startOpen(
      workspace,
      ['--state', '-', '--proxy-command', JSON.stringify(relay)],
      {
        input: (await workspace.succeed(['state', 'pull'])).stdout,
        env: { JUMPHOST_PRIVATE_KEY: sshd.key.privateKey },
      },
    );
    const forwards = tunnels.filter(({ url }) => url.startsWith('http://127.0.0.1:3'));
    const answers = await Promise.all(forwards.map(async ({ name, port }) => [name, await get(port)]));
    expect(Object.fromEntries(answers)).toEqual({
      'data.jumphost_ssh.two': 'two',
      'jumphost_ssh.own': 'one',
      'jumphost_ssh.relayed': 'one',
      'jumphost_ssh.secret': 'one',
      'module.app.jumphost_ssh.web["one"]': 'one',
      'module.app.jumphost_ssh.web["two"]': 'two',
    });
    expect(tunnels.filter((tunnel) => !forwards.includes(tunnel))).toMatchObject([
      { name: 'jumphost_socks.network' },
    ]);
    expect(await acceptsConnections(remotePort)).toBe(false);
    expect((await jumphost(workspace, ['status'])).stdout).not.toContain('0.0.0.0');
    process.kill(child.pid, 'SIGTERM');
    await workspace.nothingLeft();
  });

  test('addresses narrow the choice, in their order, and a file may be as PowerShell wrote it', async () => {
    writeFileSync(
      join(workspace.root, 'pulled.json'),
      `\ufeff${workspace.state().replaceAll('\n', '\r\n')}`,
      'utf16le',
    );
    const port = await freePort();
    const addresses = [`${port}=data.jumphost_ssh.two`, 'module.app', 'jumphost_reverse.back'];
    const { tunnels } = await startOpen(workspace, ['--state', 'pulled.json', ...addresses]);
    expect(tunnels.map(({ name }) => name.slice(-8))).toEqual([
      '_ssh.two',
      'b["one"]',
      'b["two"]',
      'rse.back',
    ]);
    expect([await get(port), await get(remotePort)]).toEqual(['two', 'one']);
  });

  test("--socks uses the state's proxy, or adds one on the tunnel's route", async () => {
    const through = (address, url) =>
      jumphost(workspace, ['exec', ...STATE, address, '--socks', '--', 'curl', '-s', url]);
    const byName = `http://localhost:${two.port}`;
    expect(await through('jumphost_socks.network', two.url)).toMatchObject({ code: 0, stdout: 'two' });
    expect((await through('jumphost_socks.network', byName)).stderr).toContain('not in the allow list');
    expect(await through('module.app', byName)).toMatchObject({ code: 0, stdout: 'two' });
  });

  test('a recorded command is shown, without the values of its variables', async () => {
    const { stdout, stderr } = await jumphost(workspace, curl('jumphost_ssh.own'));
    expect(stdout).toBe('one');
    expect(stderr).toContain(`proxy_command = ${JSON.stringify(relay)}`);
    expect(stderr).toContain('command_env sets ["TOKEN"]');
    expect(stderr).not.toContain('hunter2');
  });

  test('a missing secret is named when the login fails', async () => {
    const { code, stderr } = await jumphost(workspace, curl('jumphost_ssh.secret'));
    expect(code).toBe(125);
    expect(stderr).toContain(
      'sets private_key, which the state does not hold. Give private_key in JUMPHOST_PRIVATE_KEY.',
    );
  });

  test.each([
    [curl('jumphost_ssh.relayed'), 'Give proxy_command with --proxy-command.'],
    [curl('module.app'), 'Give its address first'],
    [curl('jumphost_ssh.ow'), 'It has:\n  data.jumphost_ssh.two'],
    [curl('15000=module.app'), 'One local port cannot serve all'],
    [['exec', '--state', 'main.tf', '--', 'true'], 'is not a plain state'],
    [['exec', '--state', 'gone', '--', 'true'], 'there is no such file'],
  ])('%j is refused before any dial', async (args, message) => {
    const logins = sshd.logins();
    expect(await jumphost(workspace, args)).toMatchObject({
      code: 125,
      stderr: expect.stringContaining(message),
    });
    expect(sshd.logins()).toBe(logins);
  });
});

describe('beside a Terraform run', () => {
  const root = (url, port) => `
    ${providerBlock(sshd.settings)}
    variable "round" { default = 1 }
    resource "jumphost_ssh" "fixed" {
      url        = "${url}"
      local_port = ${port}
    }
    data "jumphost_ssh" "chosen" { url = "${two.url}" }
    data "http" "fixed" { url = jumphost_ssh.fixed.local_url }
    output "answer" { value = data.http.fixed.response_body }
    output "port" { value = data.jumphost_ssh.chosen.local_port }
    output "round" { value = var.round }`;

  test('no port of the run moves, and the run may lead its own elsewhere', async () => {
    const port = await freePort();
    const workspace = await createWorkspace(root(one.url, port));
    await workspace.apply();
    const before = workspace.outputs();
    const held = await startOpen(workspace, [...STATE, 'jumphost_ssh.fixed', 'data.jumphost_ssh.chosen']);
    await startOpen(workspace, [...routeTo(sshd), two.url]);

    expect(await workspace.plan()).toMatchObject({
      empty: true,
      text: expect.not.stringContaining('Warning'),
    });
    await workspace.write(root(two.url, port));
    await workspace.apply();
    expect(workspace.outputs()).toEqual({ ...before, answer: 'two' });
    expect(await get(held.port)).toBe('one');
  });

  test('recorded ports are shared, whichever comes or ends first, and are never diverted', async () => {
    const port = await freePort();
    const workspace = await createWorkspace(root(one.url, port));
    await workspace.apply();
    const before = workspace.outputs();
    writeFileSync(join(workspace.root, 'pulled.json'), workspace.state());
    const recorded = ['--state', 'pulled.json', '--recorded-ports'];

    const first = await startOpen(workspace, recorded);
    expect(first.tunnels.map((tunnel) => tunnel.port)).toEqual([before.port, port]);
    const apply = await holdAtPrompt(workspace, ['-var=round=2']);
    process.kill(first.child.pid, 'SIGINT');
    await first.child.finished;
    expect(await get(port)).toBe('one');
    await startOpen(workspace, recorded);
    await apply.approve();
    expect(workspace.outputs()).toEqual({ ...before, round: '2' });
    expect(await get(port)).toBe('one');

    const inside = await jumphost(workspace, [
      'exec',
      ...recorded,
      '--',
      workspace.program,
      'apply',
      '-auto-approve',
    ]);
    expect(inside).toMatchObject({ code: 0, text: expect.not.stringContaining('Warning') });
    expect(workspace.outputs()).toEqual(before);

    await workspace.write(root(two.url, port));
    await workspace.apply();
    expect(workspace.outputs().answer).toBe('two');
    expect(await get(port)).toBe('one');
  });
});
